"""A data set ready for training: pieces of labelled images, each in one split."""

import functools
import hashlib
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from cloudtracks.detect.tiles import Box
from cloudtracks.images import read_image
from cloudtracks.storage.files import replacing
from cloudtracks.training.data.tracks import Track, draw_mask

type Split = Literal["train", "validation", "test"]

SPLITS: tuple[Split, ...] = ("train", "validation", "test")

decoded = functools.lru_cache(maxsize=128)(lambda path, digest: read_image(path))


class Example(BaseModel, frozen=True):
    """One piece of an image, usually half a granule. Tracks are in the piece's coordinates."""

    name: str
    image: Path
    digest: str
    box: Box
    tracks: list[Track]
    uncertain: list[Track] = []
    split: Split = "train"

    def pixels(self) -> np.ndarray:
        """Shared with other callers: copy it before changing it."""
        return decoded(self.image, self.digest)[self.box.slices]

    def truth(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The mask and the lines that the metrics compare with."""
        return draw_mask(self.tracks, self.box.shape), [track.inside(self.box.shape) for track in self.tracks]


class Dataset(BaseModel, frozen=True):
    """`tile` is the size of a whole piece, and `description` says in words what the images are."""

    examples: list[Example]
    tile: tuple[int, int]
    description: str
    simulated: bool

    def split(self, name: Split) -> list[Example]:
        return [example for example in self.examples if example.split == name]

    @property
    def fingerprint(self) -> str:
        """A digest of the pixels, labels and splits, wherever the files lie."""
        content = self.model_dump_json(
            include={"tile", "examples"}, exclude={"examples": {"__all__": {"image"}}}
        )
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def write(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())
