"""Semantic segmentation: a probability for each pixel, contoured and traced into lines."""

from collections.abc import Callable

import cv2
import numpy as np

from cloudtracks.detect.bundle import MANIFEST, Bundle
from cloudtracks.detect.grids import Layout
from cloudtracks.detect.masks.centrelines import join_tiles, scored, trace_mask
from cloudtracks.detect.parameters import Segmenting
from cloudtracks.detect.runtime import input_size, open_network
from cloudtracks.detect.tiles import cut, pad_to
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line


def probabilities(
    image: np.ndarray, network: Callable[[np.ndarray], np.ndarray], tile: tuple[int, int], size: int
) -> np.ndarray:
    """Run `network` on each tile, resized to a (1, 3, size, size) float32 array, and stitch its answers."""
    stitched = np.empty(image.shape[:2], np.float32)
    for box in cut(image.shape, tile):
        piece = pad_to(image[box.slices], tile)
        planes = np.stack(cv2.split(cv2.resize(piece, (size, size))), dtype=np.float32)
        answer = cv2.resize(network(planes[None])[0, 0], piece.shape[1::-1])
        stitched[box.slices] = answer[: box.shape[0], : box.shape[1]]
    return stitched


class SemanticDetector:
    on_ground = False

    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        self._network = open_network(bundle, threads)
        self._parameters = Segmenting(**bundle.manifest.parameters)
        if (taken := input_size(self._network)) and taken != (self._parameters.size,) * 2:
            raise CloudtracksError(
                f"{bundle.folder / MANIFEST} has a bad parameter size {self._parameters.size}: "
                f"its network takes {taken[0]}."
            )

    def detect(
        self, image: np.ndarray, layout: Layout | None = None, wanted: np.ndarray | None = None
    ) -> list[Line]:
        given = self._parameters
        found = probabilities(image, self._run, given.tile, given.size)
        traced = trace_mask(found > given.threshold, found)
        # A network is least sure at a tile's edge, so a contour often breaks there.
        return scored(join_tiles(traced, cut(image.shape, given.tile)), given)

    def _run(self, planes: np.ndarray) -> np.ndarray:
        return self._network.run(None, {"image": planes})[0]
