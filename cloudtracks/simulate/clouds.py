"""A simulated sky on the ground grid, reduced to what the three channels of day-microphysics see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cloudtracks.simulate import noise
from cloudtracks.simulate.decks import cellular_deck, front
from cloudtracks.simulate.noise import Flow, Shape, fractal, log_uniform, ramp


@dataclass(frozen=True)
class Weather:
    """Each share runs from 0 (none) to 1 (everywhere).

    A `cellular` sky has the forms of `decks`, and fronts. The other kind is smooth, and is kept as it is
    because a fixed test set is drawn from it.
    """

    low_cloud: float = 0.97
    high_cloud: float = 0.0
    land: float = 0.0
    glint: float = 0.0
    contrast: float = 1.0  # Of the large patterns. When it is low, equalisation stretches texture and noise.
    texture: float = 0.5
    streaks: float = 0.3
    cellular: bool = False

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Weather":
        if rng.random() < 0.15:
            return cls(1, 0, 0, 0, log_uniform(rng, 0.02, 1), log_uniform(rng, 0.03, 1), 0)
        return cls(
            low_cloud=rng.uniform(0.45, 0.97) if rng.random() < 0.93 else 0.02,
            high_cloud=rng.uniform(0.03, 0.35) * (rng.random() < 0.75),
            land=rng.uniform(0.1, 0.5) * (rng.random() < 0.3),
            glint=rng.uniform(0, 1) * (rng.random() < 0.3),
            contrast=rng.uniform(0.7, 1.3),
            texture=log_uniform(rng, 0.25, 1.3),
            streaks=rng.uniform(0.1, 1.2),
        )


def _patches(field: np.ndarray, share: float, edge: float) -> np.ndarray:
    """1 over about `share` of a unit normal field, and 0 elsewhere."""
    if share in (0, 1):
        return np.full_like(field, share)
    threshold = float(np.log(1 / share - 1) / 1.7)
    return ramp(field, threshold - edge, threshold + edge)


def _smooth_deck(
    rng: np.random.Generator, shape: Shape, flow: Flow, weather: Weather
) -> tuple[np.ndarray, np.ndarray]:
    """Optical thickness and droplet radius (um) of the stratocumulus."""
    fine = fractal(rng, shape, 6, 1.4, 0.75)
    size_km = log_uniform(rng, 6, 40)
    closed = 0.8 * flow.roughen(noise.cells(rng, shape, size_km), 0.6 + size_km / 12) + 0.5 * fine
    open_walls = 0.6 * fine - flow.roughen(noise.cells(rng, shape, rng.uniform(14, 50)), 3.0) - 0.3
    rolls = np.sin(flow.crosswind_km * (2 * np.pi / rng.uniform(4, 16)) + 2 * fractal(rng, shape, 40, 8))
    regime = fractal(rng, shape, 400, 25)
    pattern = closed + ramp(regime, 0.5, 1.0) * (open_walls - closed)
    pattern += ramp(regime, -0.7, -1.3) * rolls * min(1.2, 2 * weather.streaks)
    pattern *= np.exp(0.5 * fractal(rng, shape, 300, 40))

    bands = weather.streaks * np.exp(0.5 * fractal(rng, shape, 400, 50))
    streak = flow.streaks(rng.uniform(25, 90), rng.uniform(3, 12), rng.uniform(0.5, 0.72))
    thickness = 0.45 * weather.contrast * fractal(rng, shape, 500, 12, 0.55)
    thickness += 0.3 * weather.texture * pattern + 0.3 * bands * streak
    cover = 0.85 * fractal(rng, shape, 450, 6, 0.58) + 0.25 * pattern + 0.3 * bands * streak
    cover = _patches(cover, weather.low_cloud, rng.uniform(0.1, 0.5))

    # Air masses meet in sharp fronts, which are edges in droplet size and not lines.
    air_mass = flow.streaks(300, rng.uniform(1.5, 4), 0.5)
    radius = weather.contrast * (0.17 * fractal(rng, shape, 500, 12, 0.52) + 0.1 * np.tanh(6 * air_mass))
    radius += 0.07 * bands * (flow.streaks(rng.uniform(30, 90), rng.uniform(3, 10), 0.55) - 0.5 * streak)
    radius += rng.uniform(-0.03, 0.22) * thickness + 0.015 * weather.texture * fine
    radius -= rng.uniform(-0.1, 0.35) * (1 - cover)
    return rng.uniform(7, 14) * np.exp(thickness) * cover**2, rng.uniform(11, 16) * np.exp(radius)


def _surface(rng: np.random.Generator, shape: Shape, weather: Weather) -> tuple[np.ndarray, ...]:
    """Land share, then the surface's two reflectances and its temperature."""
    across = np.linspace(-1, 1, shape[1], dtype=np.float32)
    glint = weather.glint * np.exp(-(((across - rng.uniform(-0.4, 0.4)) / 0.15) ** 2))
    warmth = rng.uniform(286, 293) + 1.5 * weather.contrast * fractal(rng, shape, 900, 20, 0.45)
    if not weather.land:
        return np.zeros(shape, np.float32), 0.02 + 0.15 * glint, 0.01 + 0.2 * glint, warmth
    land = _patches(fractal(rng, shape, 700, 2.5, 0.55), weather.land, 0.01)
    relief = fractal(rng, shape, 90, 1.3, 0.8)
    valleys = np.exp(-abs(fractal(rng, shape, 120, 2, 0.55)) * rng.uniform(8, 30))
    visible = 0.24 + 0.05 * relief + rng.uniform(-0.2, 0.1) * valleys
    shortwave = 0.09 * np.exp(0.4 * fractal(rng, shape, 200, 1.4, 0.78) + rng.uniform(-1, 0.7) * valleys)
    warmth += land * (rng.uniform(0, 12) - 3 * relief + 4 * valleys)
    sea = 1 - land
    return land, land * visible + sea * (0.02 + 0.15 * glint), land * shortwave + sea * 0.2 * glint, warmth


def sky(
    rng: np.random.Generator,
    shape: Shape,
    weather: Weather,
    aerosol: np.ndarray | float = 0.0,
    real: Sequence[np.ndarray] = (),
) -> tuple[np.ndarray, ...]:
    """0.86 um and 3.7 um reflectance (%), 11 um temperature (K), how plainly low cloud shows, and land.

    Aerosol makes droplets smaller, which brightens 3.7 um most, and thickens the cloud. With a leading
    axis, it gives the same sky under each amount. `real` are forms from `decks.thickness_of`.
    """
    flow = Flow(rng, shape)
    land, visible, shortwave, kelvin = _surface(rng, shape, weather)
    if weather.cellular:
        thickness, radius_um = cellular_deck(rng, shape, flow, weather.low_cloud, weather.streaks, real)
        # In clean air a plume also stops the drizzle, and so fills the gaps with cloud.
        added = log_uniform(rng, 1, 12)
    else:
        (thickness, radius_um), added = _smooth_deck(rng, shape, flow, weather), 1.5
    thickness = (thickness * (1 + 0.3 * aerosol) + added * aerosol) * (1 - land)
    radius_um = radius_um / (1 + 0.45 * aerosol)

    shows = 1 - np.exp(thickness * -0.4)
    visible = visible + (1 - visible) * thickness / (thickness + 9)
    shortwave = shortwave + shows * (1.9 / radius_um - shortwave)
    top = rng.uniform(5, 10) + 1.5 * weather.contrast * fractal(rng, shape, 400, 10, 0.5)
    kelvin = kelvin - shows * top - rng.uniform(1, 4) * visible

    if weather.land:  # Fair-weather cumulus, in rows along the wind and the ridges.
        rows = flow.streaks(rng.uniform(8, 40), rng.uniform(2, 12)) + 1.2 * fractal(rng, shape, 300, 30)
        puffs = land * ramp(0.7 * rows + 0.7 * fractal(rng, shape, 6, 1.4, 0.8), 1.3, 2.3)
        visible = visible + puffs * (0.55 - visible)
        shortwave = shortwave + puffs * (0.2 - shortwave)
        kelvin = kelvin - puffs * rng.uniform(10, 30)

    if weather.high_cloud:
        # Mid-level water cloud is bright at 3.7 um, and ice is dark.
        for share, own_shortwave, own_kelvin in ((0.6, rng.uniform(0.1, 0.28), 262), (1.0, 0.03, 232)):
            form = 0.7 * fractal(rng, shape, 500, 2.5, rng.uniform(0.55, 0.68))
            form += 0.6 * flow.streaks(rng.uniform(40, 200), rng.uniform(2, 10), 0.68)
            depth = 25 * _patches(form - 0.4, share * weather.high_cloud, rng.uniform(0.3, 0.9)) ** 3
            depth *= np.exp(0.3 * fractal(rng, shape, 30, 1.5, 0.7))
            if weather.cellular and rng.random() < 0.6:
                depth = 0.15 * depth + front(rng, shape, flow, share * weather.high_cloud)
            clear = np.exp(depth * -0.5)
            visible = visible + (1 - visible) * depth / (depth + 12)
            shortwave = shortwave + (1 - clear) * (own_shortwave * np.exp(-0.15 * form) - shortwave)
            kelvin = kelvin + (1 - clear) * (own_kelvin - 4 * form - kelvin)
            shows *= clear
    return tuple(field.astype(np.float32) for field in (100 * visible, 100 * shortwave, kelvin, shows, land))
