"""Mask pictures: which of their pixels are track, the lines in them, and the picture that each belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cloudtracks.detect.masks.centrelines import trace_mask
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import read_image
from cloudtracks.training.data.examples import Track

# What a file's name may end in, and the side that it speaks for. The rest may be on either.
_ROLES = {
    **dict.fromkeys(("truth", "true", "gt"), "truth"),
    **dict.fromkeys(("pred", "preds", "predicted", "prediction"), "predicted"),
    **dict.fromkeys(("mask", "masks", "label", "labels", "seg"), "mask"),
    **dict.fromkeys(("image", "img", "overlay"), "image"),
}
_ENDING = re.compile(rf"(?:[\W_]+(?:{'|'.join(_ROLES)}))+$")
_MOST_TRACK_SHARE = 0.4
_LOOKED_AT = 4


def read_mask(path: Path) -> np.ndarray:
    """True on tracks. They are whatever is not black or, in a JPEG or a map of chances, over half white."""
    pixels = read_image(path)
    grey: np.ndarray = pixels.max(axis=-1)
    mask = grey > 0
    # Classes and numbered tracks are flat patches, unlike blur and noise.
    flat = np.count_nonzero(mask[:, 1:] & (grey[:, 1:] == grey[:, :-1]))
    if mask.mean() > _MOST_TRACK_SHARE or flat < 0.9 * np.count_nonzero(mask[:, 1:] & mask[:, :-1]):
        if (grey > 31).mean() > _MOST_TRACK_SHARE:
            raise CloudtracksError(f"{path} is not a mask, which shows light tracks on a black ground.")
        return grey > 127
    return mask


def has_masks(pictures: Sequence[Path]) -> bool:
    """Whether there is a mask among the first few. If there is none, they are more likely composites."""
    for path in sorted(pictures, key=lambda path: not _roles(path) - {"image"})[:_LOOKED_AT]:
        try:
            read_mask(path)
        except CloudtracksError:
            continue
        return True
    return False


def tracks_in(mask: np.ndarray) -> list[Track]:
    return [Track.of(line) for line in trace_mask(mask, mask)]


def by_picture(paths: Sequence[Path], side: str) -> dict[str, Path]:
    """Each file by its name without an ending like _mask. Of several, the one that is named for `side`."""
    groups = defaultdict(list)
    for path in paths:
        groups[_ENDING.sub("", path.stem.casefold())].append(path)

    def fitness(path: Path) -> tuple[bool, ...]:
        roles = _roles(path)
        return side in roles, not roles & {"truth", "predicted"}, "mask" in roles, "image" not in roles

    chosen, names_sides = {}, any(side in _roles(path) for path in paths)
    for name, group in groups.items():
        best, *others = sorted(group, key=fitness, reverse=True)
        if others and fitness(others[0]) == fitness(best):
            raise CloudtracksError(f"{best} and {others[0]} are for the same picture. Give one of them.")
        # In a folder that holds both sides, a lone file must not be compared with itself.
        if _roles(best) & {"truth", "predicted"} <= {side} or not names_sides:
            chosen[name] = best
    return chosen


def _roles(path: Path) -> set[str]:
    ending = _ENDING.search(path.stem.casefold())
    return {_ROLES[word] for word in re.findall("[a-z]+", ending[0]) if word in _ROLES} if ending else set()
