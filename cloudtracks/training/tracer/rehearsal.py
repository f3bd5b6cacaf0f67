"""Crops like those that the starter learnt from. Fine-tuning is held to the starter's answers to them."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from cloudtracks.training.data.examples import Example
from cloudtracks.training.data.tracks import draw_mask
from cloudtracks.training.tracer.backgrounds import Background
from cloudtracks.training.tracer.crops import SIDE, Crops

_MOST_TWINS, _STEPS_PER_TWIN = 60, 20
_MOST_REAL = 16


def rehearsal_crops(examples: Sequence[Example], steps: int) -> Crops:
    """Tracks are painted on the user's images too, or the network could forget on real cloud alone."""
    clean, polluted = zip(*map(_twins, range(min(_MOST_TWINS, 1 + steps // _STEPS_PER_TWIN))), strict=True)
    large = [example for example in examples if min(example.box.shape) >= SIDE]
    real = [
        Background.of(e.pixels(), 255 * draw_mask([*e.tracks, *e.uncertain], e.box.shape).view(np.uint8))
        for e in large[:: 1 + len(large) // _MOST_REAL]
    ]
    return Crops(clean, polluted, real)


@cache
def _twins(number: int) -> tuple[Background, Background]:
    return Background.twins(np.random.default_rng([11, number]), [])
