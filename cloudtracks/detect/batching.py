"""One copy of a network for all of a machine's worker processes, which runs their images in batches.

On a GPU this keeps one model in memory, not one for each core.
"""

import queue
import secrets
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

import numpy as np

from cloudtracks.detect.bundle import Bundle

GPU_BATCH = 4

# Short against a granule's time on its core, so waiting for company costs little.
_GATHER_S = 0.02

type _Request = tuple[np.ndarray, Future[np.ndarray]]


class Batcher:
    """Any thread may call `run`. Inputs of one shape that arrive together go through `session` together."""

    def __init__(self, session: Any, size: int) -> None:
        fixed = isinstance(session.get_inputs()[0].shape[0], int)
        self._session, self._size = session, 1 if fixed else size
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def run(self, image: np.ndarray) -> np.ndarray:
        answer: Future[np.ndarray] = Future()
        self._requests.put((image, answer))
        return answer.result()

    def close(self) -> None:
        self._requests.put(None)

    def _serve(self) -> None:
        while first := self._requests.get():
            gathered, deadline = [first], time.monotonic() + _GATHER_S
            with suppress(queue.Empty):
                while len(gathered) < self._size:
                    if not (request := self._requests.get(timeout=max(0, deadline - time.monotonic()))):
                        self.close()
                        break
                    gathered.append(request)
            # Padding to one shape would change the results at the edge.
            for shape in {image.shape for image, _ in gathered}:
                self._run([request for request in gathered if request[0].shape == shape])

    def _run(self, batch: list[_Request]) -> None:
        try:
            output = self._session.run(None, {"image": np.concatenate([image for image, _ in batch])})[0]
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
            self._size = max(1, len(batch) // 2)  # Most likely the card's memory is short.
            for request in batch:
                self._run([request])
        else:
            for (_, answer), part in zip(batch, np.split(output, len(batch)), strict=True):
                answer.set_result(part)


@contextmanager
def shared_network(bundle: Bundle, size: int | None) -> Iterator[dict[str, str]]:
    """Yield the environment with which worker processes use it. Without a `size`, only a GPU is shared."""
    size = size or (GPU_BATCH if any(distributions(name="onnxruntime-gpu")) else 1)
    if size == 1 or not any(name.endswith(".onnx") for name in bundle.manifest.files):
        yield {}
        return
    # Imported here, because a scan that shares no network needs ONNX Runtime only in its workers.
    from cloudtracks.detect.runtime import SHARED_ADDRESS, SHARED_KEY, open_network

    batcher, key, closed = Batcher(open_network(bundle, 0), size), secrets.token_hex(16), threading.Event()
    listener = Listener(backlog=512, authkey=key.encode())

    def accept() -> None:
        with listener:
            while not closed.is_set():
                with suppress(OSError, EOFError, AuthenticationError):
                    threading.Thread(target=_answer, args=(listener.accept(), batcher), daemon=True).start()

    address = listener.address
    (acceptor := threading.Thread(target=accept, daemon=True)).start()
    try:
        yield {SHARED_ADDRESS: str(address), SHARED_KEY: key}
    finally:
        closed.set()
        with suppress(OSError):
            Client(address).close()  # wakes `accept`
        acceptor.join()
        batcher.close()


def _answer(connection: Connection, batcher: Batcher) -> None:
    with connection, suppress(OSError, EOFError):
        while True:
            image = connection.recv()
            try:
                answer: object = batcher.run(image)
            except Exception as error:
                answer = f"{type(error).__name__}: {error}"
            connection.send(answer)
