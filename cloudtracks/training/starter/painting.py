"""Paint plumes on a piece of sky, and say which stretches of them can be seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from cloudtracks import lines
from cloudtracks.simulate.noise import log_uniform
from cloudtracks.simulate.plumes import random_path, random_plume, render, varied_plume
from cloudtracks.training.starter.backgrounds import LAND, LEVELS, SHOWS, Background

# Contrast over clutter. A track that reaches the first must be followed down to the second.
_PLAIN, _FAINTEST = 0.8, 0.35
_STEP = 2
_LEAST_PLAIN_STEPS, _LONGEST_GAP_STEPS = 8, 12
_MARGIN_KM = 30

_SHIPS = [0.1, 0.17, 0.2, 0.17, 0.13, 0.1, 0.06, 0.04, 0.03]


@dataclass(frozen=True, eq=False)
class Stretch:
    """A part of a track, in cells, that starts `from_head` after its ship, and its width at each point."""

    points: np.ndarray
    from_head: float
    widths: np.ndarray


@dataclass(frozen=True, eq=False)
class DrawnPlume:
    """A plume's aerosol on the ground grid, drawn once to be painted on many skies."""

    aerosol: np.ndarray
    track: Stretch

    @classmethod
    def random(cls, rng: np.random.Generator, km: float) -> Self:
        path = random_path(rng, np.zeros(2), 0.0 if rng.random() < 0.08 else None)
        plume = (varied_plume if rng.random() < 0.6 else random_plume)(rng, path)
        origin = np.floor(path.min(axis=0)) - _MARGIN_KM
        columns, rows = (path.max(axis=0) + _MARGIN_KM - origin).astype(int).tolist()
        fine = render(rng, plume, origin, (rows, columns))
        aerosol = cv2.resize(fine, None, fx=1 / km, fy=1 / km, interpolation=cv2.INTER_AREA)
        points = lines.resample((path - origin + 0.5) / km - 0.5, _STEP)
        return cls(
            aerosol,
            Stretch(
                points,
                np.inf if plume.head_width_km == plume.tail_width_km else 0,
                plume.width_km(np.linspace(0, 1, len(points))) / km,
            ),
        )

    def turned(self, rng: np.random.Generator) -> Self:
        x, y, order = rng.choice([-1, 1], 3)
        points = self.track.points * (x, y) + (np.array(self.aerosol.shape[::-1]) - 1) * (x < 0, y < 0)
        aerosol = self.aerosol[::y, ::x]
        return type(self)(aerosol if order > 0 else aerosol.T, replace(self.track, points=points[:, ::order]))

    def paste(self, onto: np.ndarray, corner: np.ndarray) -> Stretch:
        left, top = corner = np.rint(corner).astype(int)
        part = self.aerosol[max(-top, 0) : max(len(onto) - top, 0), max(-left, 0) : max(len(onto) - left, 0)]
        under = onto[max(top, 0) :, max(left, 0) :][: part.shape[0], : part.shape[1]]
        np.maximum(under, part, out=under)
        return replace(self.track, points=self.track.points + corner)


def scatter(
    rng: np.random.Generator, plumes: Sequence[DrawnPlume], count: int, side: int
) -> tuple[np.ndarray, list[Stretch]]:
    """The aerosol of some ships, and their tracks. Some run side by side, and some meet end to end."""
    aerosol, tracks = np.zeros((side, side), np.float32), list[Stretch]()
    plume, corner = plumes[0], np.zeros(2)
    for _ in range(count):
        kind = rng.random() if tracks else 1
        if kind < 0.12:
            corner = corner + rng.normal(0, 18, 2)
        else:
            plume = plumes[int(rng.integers(len(plumes)))].turned(rng)
            points = plume.track.points
            corner = rng.uniform(0.05, 0.95, 2) * side - points[rng.integers(len(points))]
            if kind < 0.2:
                corner = tracks[-1].points[-rng.integers(2)] + rng.normal(0, 2, 2) - points[-rng.integers(2)]
        tracks.append(plume.paste(aerosol, corner))
    return aerosol, tracks


def paint_tracks(
    rng: np.random.Generator, sky: Background, plumes: Sequence[DrawnPlume], unsure: np.ndarray
) -> tuple[np.ndarray, list[Stretch]]:
    """The picture, from 0 to 1, and its tracks. Those too faint to call either way are drawn on `unsure`."""
    aerosol, tracks = scatter(rng, plumes, int(rng.choice(len(_SHIPS), p=_SHIPS)), len(unsure))
    clean = sky.brightness()
    if not tracks:
        return clean, []
    across, along = sky.blur[len(sky.blur) // 2]
    aerosol = cv2.GaussianBlur(aerosol, (0, 0), across, sigmaY=along)
    if rng.random() < 0.15:  # Air sinks beside a track, and thins the cloud there.
        aerosol += rng.uniform(0.2, 0.8) * np.minimum(aerosol - cv2.GaussianBlur(aerosol, (0, 0), 5), 0)
    if sky.true_colour:  # More droplets, or more cloud, take it towards white.
        depth = aerosol * (sky.layers[..., SHOWS] | sky.layers[..., LAND]) * np.float32(1 / 255)
        white = LEVELS * rng.uniform(*(0.6, 0.85) if sky.real else (0.55, 0.85))
        levels = sky.levels.copy()
        lift = np.maximum(white - levels[..., 0], 0.05 * LEVELS) * np.tanh(
            depth * log_uniform(rng, 0.25, 2.2)
        )
        levels[..., 0] += lift.astype(np.int16)
    else:
        gains = log_uniform(rng, 0.45, 1.9) * np.array(
            [log_uniform(rng, 0.5, 2.5), 1, log_uniform(rng, 0.5, 2)]
        )
        levels = sky.levels + sky.response * cv2.merge([aerosol * gain for gain in gains.tolist()])
    image = sky.brightness(levels)

    green = np.ascontiguousarray(clean[..., 1])
    clutter = 1.4 * cv2.blur(abs(cv2.GaussianBlur(green, (0, 0), 1) - cv2.blur(green, (13, 13))), (19, 19))
    contrast = cv2.GaussianBlur(image[..., 1] - green, (0, 0), 1) / (clutter + 0.008)
    # Far more natural cloud looks like a track in true colour.
    contrast *= (sky.layers[..., LAND] < 128) * np.float32(0.6 if sky.true_colour else 1)
    return image, [part for track in tracks for part in visible_stretches(track, contrast, unsure)]


def visible_stretches(track: Stretch, contrast: np.ndarray, unsure: np.ndarray) -> list[Stretch]:
    x, y = np.rint(track.points).astype(int).T
    inside = (x >= 0) & (x < contrast.shape[1]) & (y >= 0) & (y < contrast.shape[0])
    if not inside.any():
        return []
    # A track goes on beyond the picture as it left it.
    along = np.interp(np.arange(len(x)), np.flatnonzero(inside), contrast[y[inside], x[inside]])
    along = uniform_filter1d(np.minimum(along, 2), 7, mode="nearest")
    seen = along > _FAINTEST
    for start, stop in lines.runs(~seen):
        seen[start:stop] = start > 0 and stop < len(seen) and stop - start <= _LONGEST_GAP_STEPS
    found = []
    for start, stop in lines.runs(seen):
        if np.count_nonzero(along[start:stop] > _PLAIN) >= _LEAST_PLAIN_STEPS:
            found.append(
                Stretch(track.points[start:stop], track.from_head + _STEP * start, track.widths[start:stop])
            )
        else:
            cv2.polylines(unsure, [track.points[start:stop].astype(np.int32)], False, 255, 11)
    return found


def paint_decoy(
    rng: np.random.Generator, image: np.ndarray, plumes: Sequence[DrawnPlume], grey: bool
) -> None:
    """Lines that are no tracks: contrails and cirrus, clear lanes, and ropes of thick, drizzling cloud."""
    colours = [(0.1, -0.5, -1.0), (0.0, 0.15, -1.0), (-1.0, -0.8, 0.6), (1.0, -0.5, -0.3), (0.0, -1.0, 0.0)]
    colour = np.array((-1.0, -1.0, -1.0) if grey else colours[rng.integers(len(colours))], np.float32)
    image += scatter(rng, plumes, 1, len(image))[0][..., None] * (colour * rng.uniform(0.1, 0.45))
