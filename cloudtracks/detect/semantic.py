"""Semantic segmentation: a probability for each pixel, contoured and traced into lines."""

from collections.abc import Callable

import cv2
import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.centrelines import trace_mask
from cloudtracks.detect.joins import join_tiles
from cloudtracks.detect.runtime import open_network
from cloudtracks.detect.tiles import cut, pad_to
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
    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        self._network = open_network(bundle, threads)
        self._parameters = bundle.manifest.parameters

    def detect(self, image: np.ndarray) -> list[Line]:
        tile, size, threshold = (self._parameters[name] for name in ("tile", "size", "threshold"))
        found = probabilities(image, self._run, tile, size)
        # A network is least sure at a tile's edge, so a contour often breaks there.
        return join_tiles(trace_mask(found > threshold, found), cut(image.shape, tile))

    def _run(self, planes: np.ndarray) -> np.ndarray:
        return self._network.run(None, {"image": planes})[0]
