"""Random fields on a 1 km ground grid, with a mean near 0 and a deviation near 1."""

import cv2
import numpy as np

Shape = tuple[int, int]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def ramp(values: np.ndarray, start: float, stop: float) -> np.ndarray:
    """0 at `start`, rising to 1 at `stop`."""
    return np.clip((values - start) * (1 / (stop - start)), 0, 1)


def wobble(rng: np.random.Generator, count: int, scale: float) -> np.ndarray:
    """Noise along a line that changes over `scale` samples."""
    knots = rng.standard_normal((1, int(count / scale) + 4), dtype=np.float32)
    return cv2.resize(knots, (int(knots.shape[1] * scale), 1), interpolation=cv2.INTER_CUBIC)[0, -count:]


def fractal(
    rng: np.random.Generator, shape: Shape, largest_km: float, smallest_km: float, fade: float = 0.6
) -> np.ndarray:
    """Octaves of noise from the largest scale to the smallest, each `fade` times as strong as the last."""
    field: np.ndarray = np.zeros((2, 2), np.float32)
    scale, weight, power = largest_km, 1.0, 0.0
    while scale >= smallest_km:
        size = (int(shape[1] / scale) + 3, int(shape[0] / scale) + 3)
        field = cv2.resize(field, size, interpolation=cv2.INTER_CUBIC)
        field = field + weight * rng.standard_normal(field.shape, dtype=np.float32)
        scale, weight, power = scale / 2, weight * fade, power + weight**2
    return cv2.resize(field * float(1.15 / np.sqrt(power)), shape[::-1], interpolation=cv2.INTER_CUBIC)


def cells(rng: np.random.Generator, shape: Shape, size_km: float) -> np.ndarray:
    """Convection cells: high in the middle and low along the walls."""
    seeds = np.ones(shape, np.uint8)
    count = int(seeds.size / size_km**2) + 2
    seeds[rng.integers(shape[0], size=count), rng.integers(shape[1], size=count)] = 0
    return 2 - cv2.distanceTransform(seeds, cv2.DIST_L2, 5) * (4 / size_km)


def standardised(field: np.ndarray) -> np.ndarray:
    return (field - field.mean()) / (field.std() + 1e-6)


class Flow:
    """A swirling wind that draws fields out into streaks."""

    def __init__(self, rng: np.random.Generator, shape: Shape) -> None:
        self._rng = rng
        self._y, self._x = np.indices(shape, dtype=np.float32)
        scale, angle = rng.uniform(250, 700), rng.uniform(0, np.pi)
        swirl = scale * rng.uniform(0.08, 0.35)
        x = self._x + swirl * fractal(rng, shape, scale, 12, 0.36)
        y = self._y + swirl * fractal(rng, shape, scale, 12, 0.36)
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        self.downwind_km, self.crosswind_km = cos * x + sin * y, cos * y - sin * x

    def streaks(self, widest_km: float, stretch: float, fade: float = 0.6) -> np.ndarray:
        source = fractal(self._rng, (768, 384), widest_km / 2, 1, fade)
        x, y = self.downwind_km / (2 * stretch), self.crosswind_km / 2
        return cv2.remap(source, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    def roughen(self, field: np.ndarray, km: float) -> np.ndarray:
        """Push a field about by small eddies, so that no edge is ruler-straight."""
        x, y = (axis + km * fractal(self._rng, field.shape, 8 * km, 3) for axis in (self._x, self._y))
        return cv2.remap(field, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
