"""Write a network that gives logits as an ONNX file that gives probabilities."""

import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch


def write_onnx(network: torch.nn.Module, path: Path, shape: tuple[int, int], sides: Any = None) -> None:
    """The input is one image of `shape`, or of any size that `sides` allows."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            torch.nn.Sequential(network, torch.nn.Sigmoid()).eval(),
            (torch.zeros(1, 3, *shape),),
            input_names=["image"],
            output_names=["maps"],
            dynamic_shapes=(sides,) if sides else None,
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, which name the trainer's folders.
    del model.graph.metadata_props[:]  # Their order varies, and would change the checksum.
    onnx.save(model, path)
