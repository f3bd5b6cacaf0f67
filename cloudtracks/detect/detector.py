"""What every kind of model offers to `detect` and `scan`."""

from typing import Protocol

import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.grids import Layout
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line


class Detector(Protocol):
    on_ground: bool  # Whether it resamples pictures to a ground grid.

    def detect(
        self, image: np.ndarray, layout: Layout | None = None, wanted: np.ndarray | None = None
    ) -> list[Line]:
        """Find the tracks in a (rows, columns, 3) uint8 RGB composite of any size. Gaps are black.

        `layout` says how it lies on the ground, and by default `grids.layout_of` does. The search may leave
        out what lies far from the mask `wanted`.
        """
        ...


def load_detector(bundle: Bundle, threads: int = 0) -> Detector:
    """Start a bundle's model. Keep the detector for many pictures, because starting takes time.

    Args:
        bundle: A model that finds tracks.
        threads: How many threads the network may use. With 0 it uses every core.

    Returns:
        A detector to give to `find_tracks`.

    Raises:
        CloudtracksError: The bundle does not find tracks, or its kind needs an extra that is not installed.

    Example:
        ```python
        from cloudtracks import Bundle, load_detector

        detector = load_detector(Bundle.open())
        ```
    """
    # Imported here, so that a scan loads only its own model's libraries.
    match bundle.manifest.kind:
        case "tracer":
            from cloudtracks.detect.tracer.detector import Tracer

            return Tracer(bundle, threads)
        case "semantic":
            from cloudtracks.detect.masks.detector import SemanticDetector

            return SemanticDetector(bundle, threads)
        case "instance":
            from cloudtracks.detect.instance.detector import InstanceDetector

            return InstanceDetector(bundle, threads)
        case kind:
            raise CloudtracksError(f"{bundle.folder}: this version cannot find tracks with a '{kind}' model.")
