"""Paint simulated tracks and decoys on a picture, through the scan geometry."""

import numpy as np

from cloudtracks.simulate.noise import fractal, log_uniform, ramp
from cloudtracks.simulate.plumes import render, traffic
from cloudtracks.simulate.window import Window
from cloudtracks.training.tracer.backgrounds import LAND, LOW_CLOUD
from cloudtracks.training.tracer.visibility import Stretch, clutter_of, contrast_of, plain_stretches

_SHIPS = [0.1, 0.18, 0.22, 0.18, 0.13, 0.09, 0.06, 0.04]


def paint_tracks(
    rng: np.random.Generator, image: np.ndarray, layers: np.ndarray, window: Window, unsure: np.ndarray
) -> list[Stretch]:
    """`image` runs from 0 to 1 and is changed, as is `unsure`. Lines of cloud over land are no tracks."""
    low_cloud, sea = layers[..., LOW_CLOUD] / np.float32(255), 1 - layers[..., LAND] / np.float32(255)
    clutter = clutter_of(image[..., 1])
    gain = log_uniform(rng, 0.2, 0.8) * max(1.0, float(np.median(clutter[::8, ::8])) / 0.05)
    if glaring := rng.random() < 0.3:
        gain *= rng.uniform(1.5, 5)
    fills = rng.random() < (0.7 if glaring else 0.3)
    shows = np.maximum(low_cloud, 0.8 * ramp(image[..., 2], 0.3, 0.5)) if fills else low_cloud
    # Polluted cloud is already near the top of the stretch, and has few large droplets left to shrink.
    response = gain * np.maximum(shows, 1 - sea) * (1.06 - image[..., 1]) ** rng.uniform(0.4, 1)
    response *= np.exp(rng.uniform(0, 0.3) * fractal(rng, sea.shape, rng.uniform(2.5, 6), 1.2))

    tracks, lift = [], np.zeros(sea.shape, np.float32)
    for plume in traffic(rng, window, int(rng.choice(len(_SHIPS), p=_SHIPS))):
        own = window.observe(render(rng, plume, window)) * response
        lift = np.hypot(lift, own)
        tracks += plain_stretches(window.to_pixels(plume.path_km), contrast_of(own * sea, clutter), unsure)

    if glaring:  # The stretch saturates.
        ceiling = np.maximum(rng.uniform(0.7, 1.3) - image[..., 1], 0.15)
        lift = ceiling * np.tanh(lift / ceiling)
    if glaring or rng.random() < 0.2:  # Thicker cloud is colder.
        image[..., 2] *= 1 - lift.clip(0, 1) * rng.uniform(0, 0.9)
    image[..., 1] += lift
    reddening = rng.uniform(-0.05, 0.45) if rng.random() < 0.7 else rng.uniform(0.45, 1.4)
    image[..., 0] += lift * (reddening + (1 - low_cloud) * rng.uniform(0.4, 1.2)) * (1.2 - image[..., 0])
    image[..., 2] -= lift * (rng.uniform(-0.03, 0.08) + (1 - low_cloud) * rng.uniform(0, 0.4))
    return tracks


def paint_decoy(rng: np.random.Generator, image: np.ndarray, window: Window) -> None:
    """Lines that are no tracks: contrails and cirrus, clear lanes, and ropes of thick, drizzling cloud."""
    colours = [(0.1, -0.5, -1.0), (0.0, 0.15, -1.0), (-1.0, -0.8, 0.6), (1.0, -0.5, -0.3), (0.0, -1.0, 0.0)]
    colour = (np.array(colours[rng.integers(len(colours))]) * rng.uniform(0.1, 0.45)).astype(np.float32)
    (plume,) = traffic(rng, window, 1)
    image += window.observe(render(rng, plume, window))[..., None] * colour
    np.clip(image, 0, 1, out=image)
