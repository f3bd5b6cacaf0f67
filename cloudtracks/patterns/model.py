"""A pattern bundle at work: its networks, its views and its cut-offs. It needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel, Field

from cloudtracks.detect.bundle import MANIFEST, Bundle, validated
from cloudtracks.detect.parameters import STEEPEST_SLOPE
from cloudtracks.detect.runtime import open_session
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.maps import Cutoffs, Maps, View, view_maps
from cloudtracks.patterns.masks import PATTERNS, Shape
from cloudtracks.patterns.scenes import network_input, observed

KIND = "patterns"
LOG_ODDS = 12

type _Curve = tuple[
    Annotated[float, Field(gt=0, le=STEEPEST_SLOPE)], Annotated[float, Field(ge=-LOG_ODDS, le=LOG_ODDS)]
]


class Calibration(BaseModel, frozen=True, extra="forbid"):
    """For each of the PATTERNS, the slope and midpoint that calibrate a network's log-odds."""

    curves: list[_Curve] = Field(min_length=len(PATTERNS), max_length=len(PATTERNS))

    def calibrated(self, answers: np.ndarray) -> np.ndarray:
        """The patterns lie along the last axis."""
        slope, midpoint = np.array(self.curves, np.float32).T
        return (1 + np.tanh(slope * (log_odds(answers) - midpoint) / 2)) / 2


def log_odds(chances: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        chances = chances.clip(0, 1)
        return np.log(chances / (1 - chances)).clip(-LOG_ODDS, LOG_ODDS)


class Parameters(BaseModel, frozen=True, extra="forbid"):
    """The `parameters` of a pattern bundle. Each of its files is one network."""

    views: list[View] = Field(min_length=1)
    cutoffs: Cutoffs
    presence: Calibration | None = None
    areas: Calibration | None = None


@dataclass(frozen=True, eq=False)
class Patterns:
    """The patterns in one picture, in the order Fish, Flower, Gravel, Sugar.

    Attributes:
        masks: (4, 350, 525) booleans that cover the whole picture, whatever its size. They may overlap.
        presence: For each pattern, the probability that a scientist would mark it.
        observed: (350, 525) booleans, false in the black gaps. There a mask says nothing.
        chances: (4, 350, 525) probabilities that a scientist would mark each pixel. Measure areas with
            these, because the masks leave out what is doubtful.
    """

    masks: np.ndarray
    presence: np.ndarray
    observed: np.ndarray
    chances: np.ndarray

    @property
    def fractions(self) -> np.ndarray:
        """Each pattern's expected share of the observed pixels, or NaN if there are none."""
        return self.chances.sum(axis=(1, 2), where=self.observed) / (self.observed.sum() or np.nan)

    def __repr__(self) -> str:
        if not self.observed.any():
            return "Nothing was observed."
        return "\n".join(
            f"{name}: presence {chance:.2f}, {fraction:.1%} of the observed pixels"
            for name, chance, fraction in zip(PATTERNS, self.presence, self.fractions, strict=True)
        )


class PatternModel:
    """A model that segments sugar, gravel, fish and flower clouds. Several threads may share one.

    Args:
        folder: A bundle from `cloudtracks patterns train`.
        threads: How many threads each network may use. With 0 it uses every core.
        gpu: Whether to use a GPU, if ONNX Runtime has one.

    Attributes:
        bundle: The opened bundle.
        size: The rows and columns of its networks' largest input, so a picture need be no larger.

    Example:
        ```python
        from pathlib import Path

        from cloudtracks.patterns.model import PatternModel
        from cloudtracks.patterns.scenes import read_scene

        model = PatternModel("pattern-model")
        found = model.predict(read_scene(Path("scene.jpg"), model.size))
        ```
    """

    def __init__(self, folder: Path | str, threads: int = 0, gpu: bool = True) -> None:
        self.bundle = Bundle.open(folder)
        manifest = self.bundle.manifest
        if manifest.kind != KIND:
            raise CloudtracksError(
                f"{folder} finds ship tracks, not cloud patterns. Make a model with `patterns train`."
            )
        self.parameters = validated(
            Parameters, manifest.parameters, self.bundle.folder / MANIFEST, "parameter"
        )
        if not manifest.files:
            raise CloudtracksError(f"{self.bundle.folder / MANIFEST} lists no files.")
        self._networks = [OnnxNetwork(self.bundle.file(name), threads, gpu) for name in manifest.files]
        self.sizes = [network.size for network in self._networks]
        rows, columns = zip(*self.sizes, strict=True)
        self.size: Shape = max(rows), max(columns)

    def predict(self, pixels: np.ndarray) -> Patterns:
        """Segment one picture.

        Args:
            pixels: (rows, columns, 3) uint8 true colour of any size, whose gaps are black. It is resized
                whole, so it should show about 21° by 14°, as the training scenes do.

        Returns:
            The four masks, and the probability of each pattern, in the picture and at each pixel.
        """
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise CloudtracksError(f"Give (rows, columns, 3) uint8 RGB, not {pixels.shape} {pixels.dtype}.")
        planes = cv2.extractChannel(pixels, 0) if self.bundle.manifest.recipe == "grey" else pixels
        maps = self.answer({size: network_input(planes, size) for size in set(self.sizes)})
        seen, curves = observed(pixels), self.parameters.presence
        presence = curves.calibrated(maps.presence) if curves else maps.presence
        return Patterns(self.parameters.cutoffs.masks(maps, seen), presence, seen, self.chances(maps, seen))

    def answer(self, images: dict[Shape, np.ndarray]) -> Maps:
        """The mean over networks and views, given one picture, in grey or colour, at each of `sizes`."""
        images = {
            size: image if image.ndim == 3 else cv2.merge([image] * 3) for size, image in images.items()
        }
        views = self.parameters.views
        return Maps.mean(
            [maps for network in self._networks for maps in view_maps(network, images[network.size], views)]
        )

    def chances(self, maps: Maps, like: np.ndarray) -> np.ndarray:
        """Four planes of calibrated probability, of the shape of `like`."""
        curves = self.parameters.areas
        chances = np.empty((len(PATTERNS), *like.shape), np.float32)
        for plane, coarse in zip(
            chances, cv2.split(curves.calibrated(maps.cover) if curves else maps.cover), strict=True
        ):
            cv2.resize(coarse, like.shape[::-1], plane)
        return chances

    def __repr__(self) -> str:
        return f"<PatternModel {self.bundle.model_id}, in {self.bundle.folder}>"


class OnnxNetwork:
    """A `maps.Network`, which takes images of one `size`."""

    def __init__(self, path: Path, threads: int, gpu: bool = True) -> None:
        self._session = open_session(path, threads, gpu)
        self.size: Shape = tuple(self._session.get_inputs()[0].shape[2:])

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"image": planes})[0]
