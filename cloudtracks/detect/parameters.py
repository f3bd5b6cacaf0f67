"""The `parameters` of each kind of bundle that finds tracks, and the values that they may take."""

import math
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.dataclasses import dataclass

STEEPEST_SLOPE = 50
MIDPOINTS = (-1, 2)

type _Level = Annotated[float, Field(gt=0, lt=1)]
type _Side = Annotated[int, Field(ge=1, le=4096)]

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class Scoring:
    """The curve from a line's evidence, 0 to 1, to its score, and the least score that is kept."""

    min_score: Annotated[float, Field(ge=0, lt=1)] = 0.0
    score_slope: Annotated[float, Field(ge=0, le=STEEPEST_SLOPE)] = 0.0
    score_midpoint: Annotated[float, Field(ge=MIDPOINTS[0], le=MIDPOINTS[1])] = 0.5

    def score(self, evidence: float) -> float:
        """A probability if the bundle has been calibrated, and otherwise the evidence itself."""
        if not self.score_slope:
            return evidence
        return 1 / (1 + math.exp(self.score_slope * (self.score_midpoint - evidence)))

    @property
    def least_evidence(self) -> float:
        """The evidence that earns `min_score`."""
        if not (self.score_slope and self.min_score):
            return self.min_score
        return self.score_midpoint + math.log(self.min_score / (1 - self.min_score)) / self.score_slope

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.min_score >= self.score(1):
            raise ValueError(
                f"min_score {self.min_score:g} would keep no track, as score_slope {self.score_slope:g} "
                f"and score_midpoint {self.score_midpoint:g} give at most {self.score(1):.4f}"
            )
        return self


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class Linking(Scoring):
    """The tracer's grid and thresholds. Lengths are in pixels of the grid.

    The grid's cells are `grid_km` over `zoom` on the ground. Without `grid_km` it is the picture itself,
    enlarged by `zoom`.
    """

    min_score: Annotated[float, Field(ge=0, lt=1)] = 0.45
    seed_level: _Level = 0.4
    stop_level: _Level = 0.15
    gap_px: Annotated[float, Field(ge=0, le=1000)] = 70.0
    min_length_px: Annotated[float, Field(ge=0, le=2000)] = 32.0
    head_margin: Annotated[float, Field(ge=0, le=1)] = 0.25
    sharpest_turn: Annotated[float, Field(ge=20, le=180)] = 180.0  # Degrees. A line is cut at more.
    zoom: Annotated[float, Field(ge=0.25, le=4)] = 1.0
    grid_km: Annotated[float, Field(ge=0.25, le=8)] | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.stop_level > self.seed_level:
            raise ValueError(f"stop_level {self.stop_level:g} is above seed_level {self.seed_level:g}")
        return self


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class Segmenting(Scoring):
    """A semantic or instance model sees each `tile` of (rows, columns) at `size`."""

    tile: tuple[_Side, _Side]
    size: Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
    threshold: _Level
    architecture: str = ""
    encoder: str = ""


PARAMETERS: dict[str, Any] = {"tracer": Linking, "semantic": Segmenting, "instance": Segmenting}
