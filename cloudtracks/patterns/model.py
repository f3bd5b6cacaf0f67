"""A pattern bundle at work: its networks, its views and its cut-offs. It needs no torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.runtime import open_session
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.cutoffs import Cutoffs
from cloudtracks.patterns.maps import Maps, Network, view_maps
from cloudtracks.patterns.scenes import network_input, observed

KIND = "patterns"
RECIPE = "true-colour"


class Parameters(BaseModel, frozen=True):
    """The `parameters` of a pattern bundle. Each of its files is one network."""

    size: tuple[int, int]
    views: list[str]
    cutoffs: Cutoffs


@dataclass(frozen=True, eq=False)
class Patterns:
    """`masks` is (4, 350, 525) and `presence` four probabilities, in the order of PATTERNS.

    Outside `observed`, a mask says nothing.
    """

    masks: np.ndarray
    presence: np.ndarray
    observed: np.ndarray


class PatternModel:
    """Runs on `threads` threads, or on every core if that is 0. Several threads may share one."""

    def __init__(self, folder: Path | str, threads: int = 0) -> None:
        self.bundle = Bundle.open(folder)
        manifest = self.bundle.manifest
        if manifest.kind != KIND:
            raise CloudtracksError(
                f"{folder} finds ship tracks, not cloud patterns. Make a model with `patterns train`."
            )
        self.parameters = Parameters.model_validate(manifest.parameters)
        self._networks = [onnx_network(self.bundle.file(name), threads) for name in manifest.files]

    def predict(self, pixels: np.ndarray) -> Patterns:
        """Segment a uint8 RGB picture of any size, whose gaps are black."""
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise CloudtracksError(f"Give (rows, columns, 3) uint8 RGB, not {pixels.shape} {pixels.dtype}.")
        image, views = network_input(pixels, self.parameters.size), self.parameters.views
        maps = Maps.mean([maps for network in self._networks for maps in view_maps(network, image, views)])
        seen = observed(pixels)
        return Patterns(self.parameters.cutoffs.masks(maps, seen), maps.presence, seen)


def onnx_network(path: Path, threads: int) -> Network:
    session = open_session(path, threads)
    return lambda planes: session.run(None, {"image": planes})[0]
