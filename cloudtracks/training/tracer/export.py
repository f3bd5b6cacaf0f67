"""Write a trained tracer as a bundle."""

import logging
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors.torch import save

from cloudtracks.detect.bundle import Bundle, Manifest
from cloudtracks.detect.linker import Linking
from cloudtracks.detect.maps import SIDE_MULTIPLE
from cloudtracks.detect.runtime import NETWORK
from cloudtracks.training.tracer.network import TracerNetwork

WEIGHTS = "weights.safetensors"


def export_tracer(
    network: TracerNetwork, out: Path, name: str, recipe: str, trained_on: str, training: dict[str, Any]
) -> Bundle:
    """The ONNX file is what scans run. The safetensors file is for training further."""
    out.mkdir(parents=True, exist_ok=True)
    (out / WEIGHTS).write_bytes(
        save({key: value.contiguous() for key, value in network.state_dict().items()})
    )
    sides = {axis: SIDE_MULTIPLE * torch.export.Dim(name, min=1) for axis, name in ((2, "h"), (3, "w"))}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            torch.nn.Sequential(network, torch.nn.Sigmoid()).eval(),
            (torch.zeros(1, 3, 128, 160),),
            input_names=["image"],
            output_names=["maps"],
            dynamic_shapes=(sides,),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, which name the trainer's folders.
    onnx.save(model, out / NETWORK)
    manifest = Manifest(
        name=name,
        kind="tracer",
        recipe=recipe,
        trained_on=trained_on,
        parameters=asdict(Linking()),
        training=training,
    )
    return Bundle.seal(out, manifest, [NETWORK, WEIGHTS])
