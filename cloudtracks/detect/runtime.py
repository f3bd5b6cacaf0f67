"""Run a bundle's ONNX network."""

import os
from pathlib import Path

# ONNX Runtime reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from cloudtracks.detect.batching import SharedNetwork
from cloudtracks.detect.bundle import Bundle

NETWORK = "model.onnx"


def open_network(bundle: Bundle, threads: int) -> onnxruntime.InferenceSession | SharedNetwork:
    if SharedNetwork.offered():
        return SharedNetwork()
    return open_session(bundle.file(NETWORK), threads)


def input_size(network: onnxruntime.InferenceSession | SharedNetwork) -> tuple[int, ...]:
    """The rows and columns of a network that takes planes. A shared network does not say."""
    if not isinstance(network, onnxruntime.InferenceSession):
        return ()
    return tuple(network.get_inputs()[0].shape[2:])


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [p for p in onnxruntime.get_available_providers() if p.startswith(("CUDA", "CPU"))]
    if "CUDAExecutionProvider" in providers:
        onnxruntime.preload_dlls()  # CUDA may have come as wheels, which the loader does not search.
    return onnxruntime.InferenceSession(path, options, providers=providers)
