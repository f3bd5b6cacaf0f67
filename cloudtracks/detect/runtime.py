"""Run a bundle's ONNX network."""

import os
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

import numpy as np

# ONNX Runtime reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError

NETWORK = "model.onnx"
CUDA = "CUDAExecutionProvider"
SHARED_ADDRESS, SHARED_KEY = "CLOUDTRACKS_NETWORK_ADDRESS", "CLOUDTRACKS_NETWORK_KEY"


class SharedNetwork:
    """In a worker process, it stands in for the session that `batching.shared_network` holds."""

    def __init__(self) -> None:
        self._connection = Client(os.environ[SHARED_ADDRESS], authkey=os.environ[SHARED_KEY].encode())

    @staticmethod
    def offered() -> bool:
        return SHARED_ADDRESS in os.environ

    def run(self, outputs: None, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        self._connection.send(inputs["image"])
        if isinstance(answer := self._connection.recv(), str):
            raise CloudtracksError(f"The network failed on this machine ({answer}).")
        return [answer]


def open_network(bundle: Bundle, threads: int) -> onnxruntime.InferenceSession | SharedNetwork:
    if SharedNetwork.offered():
        return SharedNetwork()
    return open_session(bundle.file(NETWORK), threads)


def input_size(network: onnxruntime.InferenceSession | SharedNetwork) -> tuple[int, ...]:
    """The rows and columns of a network that takes planes. A shared network does not say."""
    if not isinstance(network, onnxruntime.InferenceSession):
        return ()
    return tuple(network.get_inputs()[0].shape[2:])


def open_session(path: Path, threads: int, gpu: bool = True) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu and CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()  # CUDA may have come as wheels, which the loader does not search.
        # In full precision it finds the CPU's tracks. A search would be repeated for each size of picture.
        providers.insert(0, (CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}))
    return onnxruntime.InferenceSession(path, options, providers=providers)
