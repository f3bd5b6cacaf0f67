"""Ship plumes on the ground: their paths, and how much aerosol lies where."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from cloudtracks import lines
from cloudtracks.simulate.noise import Shape, fractal, log_uniform, ramp, wobble

_STEP_KM = 0.6


@dataclass(frozen=True, eq=False)
class Plume:
    """`path_km` runs from the ship to the oldest exhaust. Widths are at half the peak."""

    path_km: np.ndarray
    head_width_km: float = 2.5
    tail_width_km: float = 8.0
    strength: float = 1.0
    tail_share: float = 0.7
    roughness: float = 0.3
    blur_km: float = 0.0
    lumpiness: float = 0.0

    def width_km(self, age: np.ndarray) -> np.ndarray:
        """`age` runs from 0 at the head to 1 at the tail."""
        return self.head_width_km + (self.tail_width_km - self.head_width_km) * age**0.7


def random_path(rng: np.random.Generator, through_km: np.ndarray, heading: float | None = None) -> np.ndarray:
    """A meandering path, sometimes kinked by a wind shift, that passes a given point.

    Lengths and turns follow labelled real tracks: docs/simulator.md compares them.
    """
    count = int(np.clip(rng.lognormal(np.log(175), 0.7), 40, 900))
    angle = np.full(count, rng.uniform(0, 2 * np.pi) if heading is None else heading)
    if rng.random() < 0.92:
        angle += log_uniform(rng, 0.08, 0.7) * wobble(rng, count, rng.uniform(90, 260))
        angle += log_uniform(rng, 0.03, 0.38) * wobble(rng, count, rng.uniform(14, 45))
        for _ in range(rng.poisson(count / 500)):
            turn = (np.arange(count) - rng.uniform(0, count)) / rng.uniform(2, 20)
            angle += rng.uniform(-0.8, 0.8) * np.tanh(turn)
    path = np.cumsum(np.column_stack([np.cos(angle), np.sin(angle)]), axis=0)
    return path - path[rng.integers(count)] + through_km


def random_plume(rng: np.random.Generator, path_km: np.ndarray) -> Plume:
    strength, roughness = log_uniform(rng, 0.3, 1.6), rng.uniform(0.1, 1)
    if rng.random() < 0.2:  # The head is out of sight, so the width hardly changes.
        width = log_uniform(rng, 2.5, 13)
        return Plume(path_km, width, width, strength, rng.uniform(0.7, 1), roughness * rng.integers(2))
    tail_width = np.clip(np.sqrt(lines.length(path_km)) * log_uniform(rng, 0.28, 1.0), 3, 19)
    return Plume(path_km, rng.uniform(1, 3), tail_width, strength, rng.uniform(0.15, 0.9), roughness)


def varied_plume(rng: np.random.Generator, path_km: np.ndarray) -> Plume:
    """Like `random_plume`, but it may also be wide, soft or lumpy."""
    plume, wider = random_plume(rng, path_km), log_uniform(rng, 0.8, 1.9)
    headless = plume.head_width_km == plume.tail_width_km
    return replace(
        plume,
        head_width_km=plume.head_width_km * (wider if headless else 1),
        tail_width_km=min(plume.tail_width_km * wider, 26),
        blur_km=rng.uniform(0.6, 2.5) * (rng.random() < 0.3),
        lumpiness=rng.uniform(0.1, 0.6) * (rng.random() < 0.6),
    )


def render(rng: np.random.Generator, plume: Plume, origin_km: np.ndarray, shape: Shape) -> np.ndarray:
    """The plume's aerosol on a 1 km grid that starts at `origin_km`, about `strength` along its centre."""
    ground = np.zeros(shape, np.float32)
    path = lines.resample(plume.path_km, _STEP_KM) - origin_km
    count, rough = len(path), plume.roughness
    age = np.linspace(0, 1, count)
    sigma = plume.width_km(age) / 2.355
    peak = plume.strength * (1 + (plume.tail_share - 1) * age) * ramp(1 - age, 0, 6 / count)
    peak *= np.exp(rough * (0.25 * wobble(rng, count, 60) + 0.22 * wobble(rng, count, 5)))
    # Convection rolls cut an ageing track into ribs, and shift it from side to side.
    rib_scale, rib_lean = rng.uniform(3, 9), rng.uniform(-0.8, 0.8)
    sigma = sigma * np.exp(rough * (0.3 * wobble(rng, count, rib_scale) + 0.15 * wobble(rng, count, 50)))
    shift = rough * (0.5 + 0.2 * sigma) * wobble(rng, count, rng.uniform(5, 14))

    near = np.all((path > -25) & (path < np.array(shape[::-1]) + 25), axis=1)
    if not near.any():
        return ground
    reach = min(2.6 * sigma[near].max() + 1.5, 26)
    offset = np.arange(-reach, reach, _STEP_KM)
    flatness = rng.uniform(2, 3.5)
    distance = abs(offset - shift[near, None]) / (1.177 * sigma[near, None])
    value = peak[near, None] * np.exp2(-(distance.astype(np.float32) ** flatness))
    tangent = lines.tangents(path)[near]
    sideways = tangent[:, ::-1] * (-1, 1) + tangent * rib_lean * rough * ramp(age[near, None], 0, 0.1)
    x, y = (np.rint(path[near, i, None] + sideways[:, i, None] * offset).astype(int) for i in (0, 1))
    inside = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    if inside.any():
        cell = (y * shape[1] + x)[inside]
        first = cell.min()
        samples = np.bincount(cell - first)
        hit = np.flatnonzero(samples)
        ground.ravel()[hit + first] = np.bincount(cell - first, value[inside])[hit] / samples[hit]
        box = np.s_[max(y.min(), 0) : y.max() + 1, max(x.min(), 0) : x.max() + 1]
        if plume.lumpiness:
            lumps = fractal(rng, ground[box].shape, log_uniform(rng, 3, 10), 1.5, 0.7)
            ground[box] *= np.maximum(1 + plume.lumpiness * lumps, 0)
        if plume.blur_km:
            box = np.s_[max(y.min() - 8, 0) : y.max() + 9, max(x.min() - 8, 0) : x.max() + 9]
            ground[box] = cv2.GaussianBlur(ground[box], (0, 0), plume.blur_km)
    return ground
