"""What every kind of model offers to `detect` and `scan`."""

from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line

# Named, not imported, so that a scan loads only its own model's libraries.
_KINDS = {
    "tracer": "cloudtracks.detect.tracer:Tracer",
    "semantic": "cloudtracks.detect.semantic:SemanticDetector",
    "instance": "cloudtracks.detect.instance.detector:InstanceDetector",
}


class Detector(Protocol):
    def detect(self, image: np.ndarray) -> list[Line]:
        """Find the tracks in a (rows, columns, 3) uint8 RGB composite of any size. Gaps are black."""
        ...


def load_detector(bundle: Bundle, threads: int = 0) -> Detector:
    """Start the bundle's model on `threads` threads, or on every core if that is 0."""
    if bundle.manifest.kind not in _KINDS:
        raise CloudtracksError(
            f"{bundle.folder}: this version cannot find tracks with a '{bundle.manifest.kind}' model."
        )
    return resolve_name(_KINDS[bundle.manifest.kind])(bundle, threads)
