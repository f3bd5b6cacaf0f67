"""Keep a GPU busy: make its batches ahead, and launch a step's thousands of kernels as one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

type Batch = Sequence[Any]

_THREADS = 6
_REMEMBERED_BATCHES = 256
_WARM_UP_PASSES = 2


def read_ahead[T](make: Callable[[int], T], steps: range) -> Iterator[T]:
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting = deque(pool.submit(make, step) for step in steps[:_THREADS])
        for step in steps:
            if step + _THREADS in steps:
                waiting.append(pool.submit(make, step + _THREADS))
            yield waiting.popleft().result()


class _Batches(Dataset[Batch]):
    def __init__(self, make: Callable[[int], Batch]) -> None:
        self._make = make

    def __getitem__(self, step: int) -> Batch:
        return self._make(step)


def from_processes(make: Callable[[int], Batch], steps: range, count: int) -> Iterator[Batch]:
    """For batches that are mostly Python's work. Steps that are `count` apart share a process."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # A forked process would inherit the pool without its threads.
    try:
        yield from DataLoader(
            _Batches(make),
            batch_size=None,
            sampler=steps,
            num_workers=min(count, len(steps)),
            multiprocessing_context="fork" if steps else None,
            pin_memory=torch.cuda.is_available(),
        )
    finally:
        cv2.setNumThreads(threads)


def with_repeats(batches: Iterable[Batch], repeats: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Join each batch to `repeats` recent ones, for a GPU that takes them faster than they can be made."""
    recent: deque[Batch] = deque(maxlen=_REMEMBERED_BATCHES)
    for batch in batches:
        recent.append(batch)
        again = (recent[index] for index in rng.integers(len(recent), size=repeats))
        yield [torch.cat(parts) for parts in zip(batch, *again, strict=True)]


class Replayed:
    """Records `backward` as a CUDA graph, and replays it for every batch of the same shapes and flags.

    `backward` computes the loss and the model's gradients, without waiting for any value from the GPU.
    """

    def __init__(self, model: nn.Module, backward: Callable[..., Tensor]) -> None:
        self._model, self._backward = model, backward
        self._form: list[Any] | None = None

    def __call__(self, *batch: Any) -> Tensor:
        form = [part.shape if isinstance(part, Tensor) else part for part in batch]
        if form != self._form:
            self._record(batch)
            self._form = form
        for slot, part in zip(self._inputs, batch, strict=True):
            if isinstance(part, Tensor):
                slot.copy_(part)
        self._graph.replay()
        return self._loss.clone()

    def _record(self, batch: Batch) -> None:
        self._inputs = [part.clone() if isinstance(part, Tensor) else part for part in batch]
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        # Warming up must leave no trace, or a resumed run would differ from one that was never stopped.
        statistics = [buffer.clone() for buffer in self._model.buffers()]
        with torch.random.fork_rng([torch.cuda.current_device()]):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UP_PASSES):
                    self._backward(*self._inputs)
            # Other threads are making batches meanwhile.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._loss = self._backward(*self._inputs)
        for buffer, saved in zip(self._model.buffers(), statistics, strict=True):
            buffer.copy_(saved)
