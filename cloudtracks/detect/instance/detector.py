"""Run an instance model on each tile, and join the tracks that the tiles' edges cut."""

import numpy as np

from cloudtracks import lines
from cloudtracks.detect.bundle import WEIGHTS, Bundle
from cloudtracks.detect.grids import Layout
from cloudtracks.detect.instance import network
from cloudtracks.detect.masks.centrelines import SHORTEST_PX, centreline, join_tiles, scored
from cloudtracks.detect.parameters import Segmenting
from cloudtracks.detect.tiles import cut
from cloudtracks.lines import Line


def to_lines(instances: list[tuple[np.ndarray, float]]) -> list[Line]:
    return [Line(points, score) for mask, score in instances if (points := centreline(mask)) is not None]


class InstanceDetector:
    on_ground = False

    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        self._parameters = Segmenting(**bundle.manifest.parameters)
        architecture, encoder = self._parameters.architecture, self._parameters.encoder
        self._model = network.load(architecture, encoder, bundle.file(WEIGHTS), threads)

    def detect(
        self, image: np.ndarray, layout: Layout | None = None, wanted: np.ndarray | None = None
    ) -> list[Line]:
        tile, size, threshold = self._parameters.tile, self._parameters.size, self._parameters.threshold
        tiles = cut(image.shape, tile)
        found = [
            Line(line.points + np.array((box.left, box.top)), line.score)
            for box in tiles
            for line in to_lines(
                list(network.find_masks(self._model, image[box.slices], tile, size, threshold))
            )
        ]
        long = (line for line in join_tiles(found, tiles) if lines.length(line.points) >= SHORTEST_PX)
        return scored(long, self._parameters)
