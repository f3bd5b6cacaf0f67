"""The skies that training crops are cut from, on the ground grid, and how each would answer to a plume."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from scipy.special import expit, logit

from cloudtracks.detect.grids import GroundGrid, Layout, SwathLayout, layout_of
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import find_pictures, read_image
from cloudtracks.modis import geometry
from cloudtracks.simulate.clouds import Weather, sky
from cloudtracks.simulate.decks import thickness_of
from cloudtracks.simulate.noise import log_uniform, ramp
from cloudtracks.simulate.scenes import add_noise, mostly_low_cloud
from cloudtracks.simulate.window import Window

SIDE = 224
LEVELS = 4096
SHOWS, LAND, UNSURE = range(3)

_RANGES = np.array([(0, 110), (-2, 50), (205, 315)], np.float32)  # %, % and K
_REAL_SIDE = SIDE + 96
_ODDS = 14  # A real picture's levels are log-odds of brightness, over this range.
_GRANULE = (1354, 2030)
_LEAST_FORM_KM = 64


@dataclass(frozen=True, eq=False)
class RealPicture:
    """A real composite on the ground grid. Its fourth channel is 255 wherever nothing may be taught."""

    pixels: np.ndarray
    blurred: bool = False

    @classmethod
    def read(cls, path: Path, km: float) -> Self:
        """Read NAME_image.png and its tracks' mask, NAME_mask.png. It is a swath, or a resized granule."""
        if "_image" not in path.name:
            raise CloudtracksError(f"{path}: name a background NAME_image.png, beside its NAME_mask.png.")
        image, mask = read_image(path), read_image(path.with_name(path.name.replace("_image", "_mask")))
        if mask.shape != image.shape:
            raise CloudtracksError(f"{path} and its mask differ in size.")
        blurred = 2 * image.shape[1] < geometry.COLUMNS
        if image.shape[1] != geometry.COLUMNS:
            image, mask = (
                cv2.resize(part, _GRANULE, interpolation=cv2.INTER_CUBIC) for part in (image, mask)
            )
        return replace(cls.of(image, mask[..., 0], layout_of(image), km), blurred=blurred)

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray, layout: Layout, km: float) -> Self:
        """`mask` is 255 on the picture's own tracks."""
        grid = GroundGrid(image.shape, layout, km)
        unsure = cv2.dilate(grid.resample(np.ascontiguousarray(mask)), np.ones((13, 13), np.uint8))
        return cls(np.dstack([grid.resample(image), unsure])[grid.picture])


@dataclass(frozen=True, eq=False)
class Background:
    """A plume adds its aerosol times `response` to the three `levels`, and `stretch` then gives grey levels.

    `layers` are uint8: how plainly a track would show, land, and what is not to be taught. `blur` is the
    instrument's, in cells across and along, for each column.
    """

    levels: np.ndarray
    response: np.ndarray
    layers: np.ndarray
    blur: np.ndarray
    stretch: np.ndarray
    real: bool = False
    blurred: bool = False
    true_colour: bool = False

    @classmethod
    def simulated(
        cls, rng: np.random.Generator, forms: Sequence[np.ndarray], km: float, misleading: bool = False
    ) -> Self:
        """A strip of swath, as the instrument sees it and a scan resamples it.

        A `misleading` one has filaments of higher cloud, and often so little low cloud that equalisation
        makes every wisp bright.
        """
        window, cellular = Window(10 * int(km * (SIDE + 96) / 10)), rng.random() < 0.6
        weather = mostly_low_cloud(rng) if rng.random() < 0.3 else Weather.random(rng)
        if misleading:
            low_cloud = log_uniform(rng, 0.01, 0.1) if rng.random() < 0.6 else weather.low_cloud
            weather = replace(Weather.random(rng), low_cloud=low_cloud, high_cloud=rng.uniform(0.02, 0.2))
        aerosol = np.array([0, 1], np.float32)[:, None, None]
        real = forms if rng.random() < 0.75 else ()
        *fields, shows, land = sky(
            rng, window.ground_shape, replace(weather, cellular=cellular), aerosol, real
        )
        clean = [window.observe(field[0]) for field in fields]
        add_noise(rng, window, *clean)
        change = [window.observe(field[1] - field[0]) for field in fields]
        layers = np.dstack([window.observe(shows[1]), window.observe(land), np.zeros_like(clean[0])])

        grid = GroundGrid(clean[0].shape, SwathLayout(), km)
        scale = (LEVELS - 1) / np.ptp(_RANGES, axis=1)
        seen = ((np.dstack(clean) - _RANGES[:, 0]) * scale).clip(0, LEVELS - 1)
        counts = [np.bincount(plane.ravel(), minlength=LEVELS) for plane in seen[::2, ::3].astype(int).T]
        stretch = (np.cumsum(counts, axis=1) - np.divide(counts, 2)) / counts[0].sum()
        levels, response, layers = (
            grid.resample(part)[grid.picture] for part in (seen, np.dstack(change) * scale, 255 * layers)
        )
        # Lines of cloud over land look like tracks, and are none.
        response += layers[..., LAND, None] * np.array([2, 2, -0.3], np.float32)
        column = grid.to_pixels(np.arange(layers.shape[1])[:, None] * (1, 0) + (grid.picture[1].start, 0))[
            :, 0
        ]
        sizes = np.column_stack([geometry.pixel_width_km(column), 0.9 * geometry.pixel_length_km(column)])
        arrays = np.rint(levels).astype(np.int16), response.astype(np.int16), layers.astype(np.uint8)
        return cls(*arrays, 0.55 * sizes / km, stretch.astype(np.float32))

    @classmethod
    def cut_from(cls, rng: np.random.Generator, pictures: Sequence[RealPicture]) -> Self:
        """A piece of real sky at any angle. Blending and recolouring make more of the few that there are."""
        picture = pictures[int(rng.integers(len(pictures)))]
        pixels = _turned_piece(rng, picture)
        if rng.random() < 0.25:
            other, share = (
                _turned_piece(rng, pictures[int(rng.integers(len(pictures)))]),
                rng.uniform(0.3, 0.7),
            )
            unsure = np.maximum(pixels[..., 3], other[..., 3])
            pixels = share * pixels + (1 - share) * other
            pixels[..., 3] = unsure
        red, green, blue, unsure = np.moveaxis(pixels, 2, 0)
        low_cloud = ramp(red, 15, 50) * ramp(green, 25, 70) * ramp(blue, 20, 60)
        shows = np.maximum(low_cloud, ramp(blue, 90, 140) * (rng.random() < 0.5))
        reddening = rng.uniform(-0.05, 0.45) if rng.random() < 0.7 else rng.uniform(0.45, 1.2)
        added = 1 - low_cloud
        cooling = rng.uniform(-0.03, 0.1) + added * rng.uniform(0, 0.6)
        colour = np.dstack([reddening + added * rng.uniform(0.5, 1.5), 1 + added, -cooling])
        response = colour * shows[..., None] * (1.6 * LEVELS / _ODDS)

        odds = logit((pixels[..., :3] + 3) / 261)
        odds = odds @ (np.eye(3) + rng.normal(0, 0.1, (3, 3))) + rng.normal(0, 0.25, 3)
        levels = (odds / _ODDS + 0.5).clip(0, 1) * (LEVELS - 1)
        stretch = np.tile(expit(_ODDS * np.linspace(-0.5, 0.5, LEVELS, dtype=np.float32)), (3, 1))
        layers = np.dstack([255 * shows, 0 * shows, unsure]).astype(np.uint8)
        blur = np.full((_REAL_SIDE, 2), rng.uniform(0.9, 1.6) if picture.blurred else rng.uniform(0.4, 0.9))
        arrays = levels.astype(np.int16), response.astype(np.int16), layers
        return cls(*arrays, blur, stretch, real=True, blurred=picture.blurred)

    def cut(self, row: int, column: int, side: int) -> Self:
        """A square, moved as far as it must be to fit."""
        row, column = np.clip((row, column), 0, np.array(self.layers.shape[:2]) - side).tolist()
        box = np.s_[row : row + side, column : column + side]
        parts = {name: getattr(self, name)[box] for name in ("levels", "response", "layers")}
        return replace(self, **parts, blur=self.blur[box[1]])

    def brightness(self, levels: np.ndarray | None = None) -> np.ndarray:
        """The sky, or these levels of it, from 0 to 1. In true colour all three are the visible channel."""
        planes = cv2.split(self.levels if levels is None else levels.astype(np.int16))
        if not self.true_colour:
            return cv2.merge([s.take(p, mode="clip") for s, p in zip(self.stretch, planes, strict=True)])
        if self.real:
            return cv2.merge([0.08 + 0.9 * self.stretch[0].take(planes[0], mode="clip")] * 3)
        return cv2.merge([(planes[0] * np.float32(1.3 / LEVELS)).clip(0, 1) ** 0.65] * 3)


def _turned_piece(rng: np.random.Generator, picture: RealPicture) -> np.ndarray:
    """It is seldom enlarged, so that it is no softer than the tracks that are painted on it."""
    zoom = log_uniform(rng, 0.5, 1.1) if picture.blurred else log_uniform(rng, 0.7, 1.25)
    size = np.array(picture.pixels.shape[1::-1])
    margin = np.minimum(0.4 * _REAL_SIDE / zoom, size / 2)
    centre = rng.uniform(margin, size - margin)
    turn = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), zoom)
    turn[:, 2] += _REAL_SIDE / 2 - centre
    side = _REAL_SIDE, _REAL_SIDE
    piece = cv2.warpAffine(picture.pixels, turn, side, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return piece.astype(np.float32)


def read_forms(folder: Path, side_km: int | None = None) -> list[np.ndarray]:
    """True-colour pictures of cloud as forms for the simulator. They are at 1 km, or `side_km` square."""
    forms = []
    for path in find_pictures([folder]):
        grey = np.ascontiguousarray(read_image(path)[..., 0])
        if side_km:
            grey = cv2.resize(grey, (side_km, side_km), interpolation=cv2.INTER_AREA)
        if min(grey.shape) < _LEAST_FORM_KM:
            raise CloudtracksError(
                f"{path} is too small: a mosaic is {_LEAST_FORM_KM} pixels or more each way."
            )
        forms.append(thickness_of(grey))
    return forms
