"""The real scene as Level 1B files, sound and faulty.

`python -m tests.check.cases` prints the verdicts on all of them, with the figures behind each.
"""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from pyproj import Geod

from cloudtracks.check.steps import judge_picture
from cloudtracks.images import read_image
from tests.oregon import FITTED, OVERPASS, PICTURE, granule_showing


def longer(overpass, scans):
    """The same orbit, run on."""
    metres = 5000 * (scans - overpass.scans)
    lon, lat, back = Geod(a=6371e3, b=6371e3).fwd(overpass.lon, overpass.lat, overpass.heading, metres)
    return replace(overpass, lon=lon, lat=lat, heading=back + 180, scans=scans)


def whole(top, lower, scans=203, overpass=FITTED):
    below = np.broadcast_to(lower, top.shape)
    return granule_showing(np.vstack([top, below, below[::-1]]), longer(overpass, scans))


def noise(top):
    return np.random.default_rng(0).integers(0, 256, top.shape)


def moved(top, east, north, overpass=FITTED):
    return granule_showing(top, replace(overpass, lon=overpass.lon + east, lat=overpass.lat + north))


def with_counts(granule, change):
    return replace(granule, counts={band: change(counts) for band, counts in granule.counts.items()})


def with_positions(granule, change):
    swath = granule.swath
    return replace(granule, swath=replace(swath, lon=change(swath.lon), lat=change(swath.lat)))


def swapped(top, one, other):
    granule = granule_showing(top, FITTED)
    granule.counts[one], granule.counts[other] = granule.counts[other], granule.counts[one]
    return granule


def worn(top):
    """Noise, a lost scan and a dead detector."""
    granule = granule_showing((top + np.random.default_rng(0).normal(0, 6, top.shape)).clip(0, 255), FITTED)
    granule.counts["20"][3::10] = 65531
    granule.counts["31"][500:510] = 65535
    return granule


def without_tracks(top):
    smooth = top.copy()
    smooth[:, :450] = cv2.GaussianBlur(top, (0, 0), 14)[:, :450]
    return granule_showing(smooth, FITTED)


SOUND = {
    "top half": lambda top: granule_showing(top, FITTED),
    "rough orbit": granule_showing,
    "rough orbit, twisted": lambda top: whole(top, top, overpass=replace(OVERPASS, heading=195)),
    "mirrored lower half": lambda top: whole(top, top[::-1]),
    "repeated lower half": lambda top: whole(top, top, 204),
    "black lower half": lambda top: whole(top, 0),
    "white lower half": lambda top: whole(top, 255, 204),
    "grey lower half": lambda top: whole(top, 128),
    "noisy lower half": lambda top: whole(top, noise(top), 150),
    "squared levels": lambda top: granule_showing(top * (top / 255), FITTED),
    "rooted levels": lambda top: granule_showing(np.sqrt(top * 255.0), FITTED),
    "wide ranges": lambda top: granule_showing(top, FITTED, [(0, 110), (0, 35), (237, 310)]),
    "narrow ranges": lambda top: granule_showing(top, FITTED, [(30, 50), (8, 12), (280, 286)]),
    "worn instrument": worn,
    "a recipe near ours": lambda top: granule_showing(top @ (0.1 + 0.7 * np.eye(3)), FITTED),
    "rough orbit, resized to whole scans": lambda top: granule_showing(cv2.resize(top, (1354, 1010))),
    "a better match below": lambda top: whole(0.9 * top + 0.1 * np.roll(top, 1, 2), top[::-1]),
    "cut three scans later": lambda top: granule_showing(top[30:], replace(longer(FITTED, 104), scans=98)),
}

# The step that must fail, what it must say, and the file.
FAULTY = {
    "flipped down": ("orientation", "top to bottom", lambda top: granule_showing(top[::-1])),
    "flipped across": ("orientation", "left to right", lambda top: granule_showing(top[:, ::-1])),
    "turned": ("orientation", "turned", lambda top: granule_showing(top[::-1, ::-1])),
    "whole, flipped down": (
        "orientation",
        "top to bottom",
        lambda top: with_counts(whole(top, 90), np.flipud),
    ),
    "whole, turned": ("orientation", "turned", lambda top: with_counts(whole(top, noise(top)), np.flip)),
    "flipped, mirrored below": ("orientation", "top to bottom", lambda top: whole(top[::-1], top)),
    "another scene": (
        "orientation",
        "any way up",
        lambda top: granule_showing(cv2.resize(top[:500, :700], top.shape[1::-1])),
    ),
    "red and green swapped": (
        "recipe",
        "red shows the known green",
        lambda top: granule_showing(top[..., [1, 0, 2]]),
    ),
    "red and blue swapped": (
        "recipe",
        "red shows the known blue",
        lambda top: granule_showing(top[..., ::-1]),
    ),
    "green and blue swapped": (
        "recipe",
        "green shows the known blue",
        lambda top: granule_showing(top[..., [0, 2, 1]]),
    ),
    "blue inverted": ("recipe", "blue is inverted", lambda top: granule_showing(abs(top - [0, 0, 255]))),
    "bands 20 and 31 swapped": ("recipe", "swapped", lambda top: swapped(top, "20", "31")),
    "bands 2 and 20 swapped": ("recipe", "swapped", lambda top: swapped(top, "2", "20")),
    "bands 2 and 31 swapped": ("recipe", "swapped", lambda top: swapped(top, "2", "31")),
    "bands 31 and 33 swapped": ("recipe", "swapped", lambda top: swapped(top, "31", "33")),
    "1 degree east": ("geolocation", "km east", lambda top: moved(top, 1, 0)),
    "1 degree west": ("geolocation", "km west", lambda top: moved(top, -1, 0)),
    "1 degree north": ("geolocation", "km north ", lambda top: moved(top, 0, 1)),
    "1 degree south": ("geolocation", "km south ", lambda top: moved(top, 0, -1)),
    "along the coast": ("geolocation", "km north-west", lambda top: moved(top, -1.5, 1)),
    "2 degrees south-east": ("geolocation", "km south-east", lambda top: moved(top, 2, -2, OVERPASS)),
    "10 degrees west": ("geolocation", "do not fit the coast", lambda top: moved(top, -10, 0)),
    "5 degrees south": ("geolocation", "do not fit the coast", lambda top: moved(top, 0, -5)),
    "5 degrees north": ("geolocation", "do not fit the coast", lambda top: moved(top, -5, 5)),
    "positions flipped": (
        "geolocation",
        "do not fit the coast",
        lambda top: with_positions(granule_showing(top), np.flipud),
    ),
    "pixels left": (
        "geolocation",
        "-40 columns and +0 rows",
        lambda top: granule_showing(np.roll(top, -40, 1)),
    ),
    "pixels right": ("geolocation", "+300 columns", lambda top: granule_showing(np.roll(top, 300, 1))),
    "pixels down": (
        "geolocation",
        "+0 columns and +20 rows",
        lambda top: granule_showing(np.roll(top, 20, 0), FITTED),
    ),
    "pixels up": ("geolocation", "-200 rows", lambda top: granule_showing(np.roll(top, -200, 0))),
    "tracks smoothed away": ("tracks", "known tracks", without_tracks),
}

if __name__ == "__main__":
    picture = read_image(Path(os.environ["CLOUDTRACKS_TEST_DATA"]) / PICTURE)
    for case, build in (SOUND | {case: fault[2] for case, fault in FAULTY.items()}).items():
        with TemporaryDirectory() as folder:
            steps = judge_picture(build(picture).write(Path(folder), compress=False))
        print(case, *(step for step in steps if step.status != "not checked"), sep="\n  ", flush=True)
