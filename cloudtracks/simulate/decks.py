"""Low cloud with the forms of real decks: closed and open cells, broken cumulus, streets and waves.

Forms are fields of the logarithm of optical thickness, about its usual value, on a 1 km grid.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from cloudtracks.simulate.noise import Flow, Shape, fractal, log_uniform, ramp, standardised

_LARGEST_PATCH_KM = 320


def thickness_of(grey: np.ndarray) -> np.ndarray:
    """The form in a true-colour picture of cloud, whose stretch is about a square root. Black is a gap."""
    gap = cv2.dilate((grey < 6).view(np.uint8), np.ones((5, 5), np.uint8))
    if gap.any():
        grey = cv2.inpaint(grey, gap, 2, cv2.INPAINT_TELEA)
    albedo = 0.85 * (grey / np.float32(255)) ** 2.2
    form = np.log(0.3 + 9 * albedo / (1 - albedo))
    return form - form.mean()


def patchwork(rng: np.random.Generator, shape: Shape, forms: Sequence[np.ndarray]) -> np.ndarray:
    """Pieces of real forms, turned at random, that fade into each other and so leave no seams."""
    chosen = [forms[n] for n in rng.integers(len(forms), size=5).tolist()]
    half = min(_LARGEST_PATCH_KM, *(min(form.shape) for form in chosen)) // 2
    # The squares of overlapping weights add up to 1, which keeps the contrast even.
    fade = np.sin(np.pi / 2 * np.minimum(3 * (1 - abs(np.linspace(-1, 1, 2 * half))) / 2, 1))
    weight, step = np.outer(fade, fade).astype(np.float32), 4 * half // 3
    whole = np.zeros((shape[0] + 4 * half, shape[1] + 4 * half), np.float32)
    for top in range(0, shape[0] + half, step):
        for left in range(0, shape[1] + half, step):
            form = chosen[rng.integers(len(chosen))]
            row, column = (rng.integers(side - 2 * half + 1) for side in form.shape)
            piece = np.rot90(form[row : row + 2 * half, column : column + 2 * half], rng.integers(4))
            whole[top : top + 2 * half, left : left + 2 * half] += weight * piece
    return whole[half : half + shape[0], half : half + shape[1]]


def _from_walls(rng: np.random.Generator, shape: Shape, size_km: float) -> np.ndarray:
    """The distance to the nearest wall between cells, as a share of a cell's size."""
    y, x = np.mgrid[0 : shape[0] : size_km, 0 : shape[1] : size_km]
    x[::2] += size_km / 2
    row, column = ((at + rng.normal(0, 0.28 * size_km, at.shape)).astype(int) for at in (y, x))
    seeds = np.ones(shape, np.uint8)
    seeds[row % shape[0], column % shape[1]] = 0
    cell = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    inner = (cell == np.roll(cell, 1, 0)) & (cell == np.roll(cell, 1, 1))
    return cv2.distanceTransform(inner.view(np.uint8), cv2.DIST_L2, 3) * np.float32(1 / size_km)


def _closed_cells(rng: np.random.Generator, shape: Shape, flow: Flow, puffs: np.ndarray) -> np.ndarray:
    size_km = log_uniform(rng, 7, 45)
    inward = flow.roughen(_from_walls(rng, shape, size_km), 0.5 + size_km / 14)
    depth = rng.uniform(0.3, 1.1) * np.exp(0.5 * fractal(rng, shape, 4 * size_km, size_km / 2, 0.9))
    domes = 0.4 - np.exp(inward * -rng.uniform(5, 12))
    return depth * domes + 0.12 * puffs + 0.15 * fractal(rng, shape, 2 * size_km, 3)


def _open_cells(rng: np.random.Generator, shape: Shape, flow: Flow, puffs: np.ndarray) -> np.ndarray:
    size_km = log_uniform(rng, 16, 70)
    inward = flow.roughen(_from_walls(rng, shape, size_km), 1 + size_km / 14)
    lumps = fractal(rng, shape, size_km / 2, 2, 0.8)
    rings = np.exp(inward * -rng.uniform(5, 11))
    return rng.uniform(2.6, 4) * (rings - 0.85) + 0.7 * lumps + 0.35 * puffs


def _cumulus(rng: np.random.Generator, shape: Shape, flow: Flow, puffs: np.ndarray) -> np.ndarray:
    clumps = flow.roughen(fractal(rng, shape, log_uniform(rng, 8, 60), 2, 0.75), 2.5)
    return rng.uniform(0.6, 1.3) * clumps + rng.uniform(0.3, 0.8) * puffs - rng.uniform(0.8, 2.2)


def _grain(rng: np.random.Generator, shape: Shape, flow: Flow, puffs: np.ndarray) -> np.ndarray:
    """A thin deck of cells so small that they are hardly resolved."""
    ripples = flow.streaks(rng.uniform(3, 8), rng.uniform(1, 3), 0.8)
    return rng.uniform(0.05, 0.45) * (puffs + 0.6 * ripples) - rng.uniform(0.3, 1.6)


def _streets(rng: np.random.Generator, shape: Shape, flow: Flow, puffs: np.ndarray) -> np.ndarray:
    apart_km = log_uniform(rng, 4, 20)
    phase = flow.crosswind_km * (2 * np.pi / apart_km) + 1.6 * flow.streaks(4 * apart_km, 5, 0.4)
    rows = np.sin(phase) + 0.5 * flow.streaks(apart_km, 6, 0.7) + rng.uniform(0.3, 0.8) * puffs
    return rng.uniform(0.3, 1.3) * (rows - 0.8)


def _waves(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Packets of gravity waves, such as trail from islands and run ahead of fronts."""
    form = np.zeros(shape, np.float32)
    for _ in range(rng.poisson(shape[0] * shape[1] / 500_000)):
        reach, centre = int(rng.uniform(70, 200)), [rng.integers(side) for side in shape]
        box = tuple(
            slice(max(at - reach, 0), min(at + reach, side)) for at, side in zip(centre, shape, strict=True)
        )
        y, x = (axis - at for axis, at in zip(np.ogrid[box], centre, strict=True))
        turned = (x + 1j * y) * np.exp(1j * rng.uniform(0, 2 * np.pi))
        along = turned.real + rng.uniform(0, 1) * (np.hypot(turned.imag, rng.uniform(5, 150)))
        fade = ramp(np.hypot(turned.real, turned.imag * rng.uniform(1, 2.5)), reach, 0.3 * reach)
        form[box] += rng.uniform(0.15, 0.9) * fade * np.sin(along * (2 * np.pi / rng.uniform(6, 28)))
    return form


def cellular_deck(
    rng: np.random.Generator,
    shape: Shape,
    flow: Flow,
    cover: float,
    streaks: float,
    real: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Optical thickness and droplet radius (um), for about `cover` of the sky.

    Closed cells, which are `real` ones if there are any, break up into two other forms.
    """
    puffs = fractal(rng, shape, rng.uniform(2.5, 6), 1.2, 0.8)
    if real and rng.random() < 0.85:
        form = rng.uniform(0.6, 1.4) * patchwork(rng, shape, real)
    else:
        form = _closed_cells(rng, shape, flow, puffs)
    others = _open_cells, _cumulus, _grain, _streets
    for kind in rng.choice(len(others), 2, replace=False, p=(0.32, 0.26, 0.27, 0.15)):
        region = fractal(rng, shape, 600, 10, 0.5) + 0.3 * form - rng.uniform(0.2, 1.3)
        form = form + ramp(region, 0, rng.uniform(0.1, 0.8)) * (others[kind](rng, shape, flow, puffs) - form)
    bands = streaks * np.exp(0.5 * fractal(rng, shape, 400, 50))
    streak = bands * flow.streaks(rng.uniform(25, 120), rng.uniform(2, 9), rng.uniform(0.5, 0.7))
    form += 0.25 * streak + _waves(rng, shape)

    # Where the deck ends, its thinnest parts clear first.
    moisture = standardised(fractal(rng, shape, 600, 5, 0.56) + 0.3 * streak)
    dry = np.maximum(np.log(1 / min(cover, 0.999) - 1) / 1.7 + 0.35 - moisture, 0)
    thickness = rng.uniform(7, 15) * np.exp(form + 0.3 * fractal(rng, shape, 500, 15, 0.55))
    thickness = np.maximum(thickness - rng.uniform(0.3, 1.2) - log_uniform(rng, 15, 70) * dry, 0).clip(max=70)

    # Droplets grow with the depth of the cloud, so thin edges and walls are bright at 3.7 um.
    radius = rng.uniform(0.02, 0.2) * np.log(0.1 + thickness / 10) + 0.015 * puffs
    air_mass = np.tanh(rng.uniform(2, 9) * (flow.streaks(300, rng.uniform(1.5, 4), 0.5) + 0.15 * form))
    radius += 0.15 * fractal(rng, shape, 500, 6, 0.56) + rng.uniform(0.03, 0.16) * air_mass
    radius += 0.06 * bands * flow.streaks(rng.uniform(30, 90), rng.uniform(2, 8), 0.55) - 0.03 * streak
    return thickness.astype(np.float32), (rng.uniform(11, 17) * np.exp(radius)).astype(np.float32)


def front(rng: np.random.Generator, shape: Shape, flow: Flow, share: float) -> np.ndarray:
    """The optical depth of a band of higher cloud: sharp along one side, and feathered along the other."""
    across = flow.crosswind_km - flow.crosswind_km[rng.integers(shape[0]), rng.integers(shape[1])]
    across = across * (rng.choice([-1, 1]) / (1500 * share)) + 0.12 * fractal(rng, shape, 250, 3, 0.55)
    feathers = flow.streaks(rng.uniform(20, 90), rng.uniform(2, 6), 0.7)
    body = ramp(across, 0, rng.uniform(0.03, 0.3)) * ramp(across + 0.15 * feathers, 1.2, 0.3)
    return (30 * body**3 * np.exp(0.4 * fractal(rng, shape, 40, 1.5, 0.7))).astype(np.float32)
