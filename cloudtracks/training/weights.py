"""Weights in and out: downloads of ImageNet's, and ONNX files that give probabilities."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch

from cloudtracks.errors import CloudtracksError
from cloudtracks.training.settings import ENCODERS


def write_onnx(network: torch.nn.Module, path: Path, example: torch.Tensor, sides: dict[int, Any]) -> None:
    """The input is a batch of any number of images like `example`, whose axes in `sides` may vary too."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            torch.nn.Sequential(network, torch.nn.Sigmoid()).eval(),
            (torch.stack([example, example]),),
            input_names=["image"],
            output_names=["maps"],
            dynamic_shapes=({0: torch.export.Dim("batch", min=1)} | sides,),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, which name the trainer's folders.
    del model.graph.metadata_props[:]  # Their order varies, and would change the checksum.
    onnx.save(model, path)


@contextmanager
def fetching_weights(encoder: str) -> Iterator[None]:
    """Wrap the download of ImageNet weights, whose failures come as many types from three libraries."""
    try:
        yield
    except Exception as error:
        raise CloudtracksError(
            f"The ImageNet weights timm/{ENCODERS[encoder]} were not fetched from huggingface.co "
            f"({type(error).__name__}). Check the network, or start at random with --no-pretrained."
        ) from error
