"""Write a trained tracer as a bundle."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from cloudtracks.detect.bundle import WEIGHTS, Bundle, Manifest
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.runtime import NETWORK
from cloudtracks.detect.tracer.maps import SIDE_MULTIPLE
from cloudtracks.training.onnx_export import write_onnx
from cloudtracks.training.tracer.network import TracerNetwork


def write_tracer(network: TracerNetwork, out: Path) -> list[str]:
    """The ONNX file is what scans run. The safetensors file is for training further."""
    out.mkdir(parents=True, exist_ok=True)
    (out / WEIGHTS).write_bytes(
        save({key: value.contiguous() for key, value in network.state_dict().items()})
    )
    sides = {axis: SIDE_MULTIPLE * torch.export.Dim(name, min=1) for axis, name in ((1, "h"), (2, "w"))}
    write_onnx(network, out / NETWORK, torch.zeros(128, 160, 3, dtype=torch.uint8), sides)
    return [NETWORK, WEIGHTS]


def export_tracer(
    network: TracerNetwork, out: Path, name: str, recipe: str, trained_on: str, training: dict[str, Any]
) -> Bundle:
    manifest = Manifest(
        name=name,
        kind="tracer",
        recipe=recipe,
        trained_on=trained_on,
        parameters=asdict(Linking()),
        training=training,
    )
    return Bundle.seal(out, manifest, write_tracer(network, out))
