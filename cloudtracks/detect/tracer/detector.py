"""The tracer: a small network that maps tracks and their orientations, and a linker that follows them."""

from collections.abc import Callable

import cv2
import numpy as np

from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.runtime import open_network
from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.linker import link
from cloudtracks.lines import Line

# A granule is one tile. Larger images go in tiles that overlap by more than the network can see.
_TILE, _HALO = 2048, 256


def enlarge(image: np.ndarray, zoom: float) -> np.ndarray:
    """The network cannot part lines that are under about 10 px apart, so fine scenes are enlarged."""
    return image if zoom == 1 else cv2.resize(image, None, fx=zoom, fy=zoom)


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

    def detect(self, image: np.ndarray) -> list[Line]:
        return link(self.predict(enlarge(image, self._linking.zoom)), self._linking)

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
