"""The tracer: a small network that maps tracks and their orientations, and a linker that follows them."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.grids import Grid, GroundGrid, Layout, PixelGrid, SwathLayout, layout_of
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.runtime import open_network
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.linker import link
from cloudtracks.lines import Line, runs

# A granule is one tile. Larger images go in tiles that overlap by more than the network can see.
_TILE, _HALO = 2048, 256
_CONTEXT = 160
_THINNEST_PX = 20


def grid_for(image: np.ndarray, layout: Layout | None, linking: Linking) -> Grid:
    """The grid that a tracer with these parameters wants."""
    if linking.grid_km is None:
        return PixelGrid(linking.zoom)
    return GroundGrid(image.shape, layout or layout_of(image), linking.grid_km / linking.zoom)


def in_pixels(found: list[Line], grid: Grid, shape: tuple[int, ...]) -> list[Line]:
    """Lines on a grid, mapped back to the picture. None runs on into a ground grid's margin."""
    found = [replace(line, points=grid.to_pixels(line.points)) for line in found]
    if isinstance(grid, PixelGrid):
        return found
    last, kept = np.array(shape[1::-1]) - 1, []
    for line in found:
        inside = np.flatnonzero(np.all((line.points >= 0) & (line.points <= last), axis=1))
        if len(inside) > 1:
            kept.append(
                replace(line, points=line.points[max(inside[0] - 1, 0) : inside[-1] + 2].clip(0, last))
            )
    return kept


def _without_thin_strips(image: np.ndarray, layout: Layout) -> np.ndarray:
    """Between black margins or gaps, a thin strip of any sky looks like a track."""
    if min(image.shape[:2]) < _THINNEST_PX:
        return np.zeros_like(image)
    if isinstance(layout, SwathLayout):
        for start, stop in runs(image[:, ::32].any(axis=(1, 2))):
            if stop - start < _THINNEST_PX:
                image = np.concatenate([image[:start], np.zeros_like(image[start:stop]), image[stop:]])
    return image


def predict_maps(image: np.ndarray, network: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Pad an image to the sides that the network takes, run it, and cut the padding off its maps."""
    rows, columns = image.shape[:2]
    below, right = (-side % maps.SIDE_MULTIPLE for side in (rows, columns))
    padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REFLECT)
    return network(padded[None])[0, :, : -(-rows // maps.STRIDE), : -(-columns // maps.STRIDE)]


class Tracer:
    def __init__(self, bundle: Bundle, threads: int = 0) -> None:
        self._network = open_network(bundle, threads)
        self._linking = Linking(**bundle.manifest.parameters)
        self.on_ground = self._linking.grid_km is not None

    def detect(
        self, image: np.ndarray, layout: Layout | None = None, wanted: np.ndarray | None = None
    ) -> list[Line]:
        if self.on_ground:
            layout = layout or layout_of(image)
            image = _without_thin_strips(image, layout)
        grid = grid_for(image, layout, self._linking)
        cells, corner = grid.resample(image), np.zeros(2, int)
        if wanted is not None:
            ends = [np.flatnonzero(wanted.any(axis=axis))[[0, -1]] for axis in (0, 1)]
            first, last = np.rint(grid.to_grid(np.column_stack(ends))).astype(int)
            # It starts on the network's grid, so that the maps are those of the whole picture.
            corner = np.maximum(first - _CONTEXT, 0) // maps.SIDE_MULTIPLE * maps.SIDE_MULTIPLE
            cells = cells[corner[1] : last[1] + 1 + _CONTEXT, corner[0] : last[0] + 1 + _CONTEXT]
        found = link(self.predict(cells), self._linking)
        return in_pixels([replace(line, points=line.points + corner) for line in found], grid, image.shape)

    def predict(self, image: np.ndarray) -> np.ndarray:
        """The probabilities that `maps` describes."""
        for axis in (0, 1):
            if image.shape[axis] > _TILE + 2 * _HALO:
                return self._predict_in_strips(image, axis)
        return predict_maps(image, lambda pixels: self._network.run(None, {"image": pixels})[0])

    def _predict_in_strips(self, image: np.ndarray, axis: int) -> np.ndarray:
        strips = []
        for start in range(0, image.shape[axis], _TILE):
            first = max(0, start - _HALO)
            output = self.predict(np.split(image, [first, start + _TILE + _HALO], axis)[1])
            kept = np.array([start - first, start - first + _TILE]) // maps.STRIDE
            strips.append(np.split(output, kept, axis + 1)[1])
        return np.concatenate(strips, axis + 1)
