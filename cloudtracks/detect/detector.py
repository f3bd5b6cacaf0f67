"""What every kind of model offers to `detect` and `scan`."""

from collections.abc import Iterable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.parameters import Scoring
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line

# Named, not imported, so that a scan loads only its own model's libraries.
_KINDS = {
    "tracer": "cloudtracks.detect.tracer.detector:Tracer",
    "semantic": "cloudtracks.detect.masks.detector:SemanticDetector",
    "instance": "cloudtracks.detect.instance.detector:InstanceDetector",
}


class Detector(Protocol):
    def detect(self, image: np.ndarray) -> list[Line]:
        """Find the tracks in a (rows, columns, 3) uint8 RGB composite of any size. Gaps are black."""
        ...


def scored(found: Iterable[Line], scoring: Scoring) -> list[Line]:
    """Turn each line's evidence into its score, and keep those that reach the least."""
    lines = (replace(line, score=scoring.score(line.score)) for line in found)
    return [line for line in lines if line.score >= scoring.min_score]


def load_detector(bundle: Bundle, threads: int = 0) -> Detector:
    """Start the bundle's model on `threads` threads, or on every core if that is 0."""
    if bundle.manifest.kind not in _KINDS:
        raise CloudtracksError(
            f"{bundle.folder}: this version cannot find tracks with a '{bundle.manifest.kind}' model."
        )
    return resolve_name(_KINDS[bundle.manifest.kind])(bundle, threads)
