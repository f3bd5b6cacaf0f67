"""What training learns from: labelled tracks, their masks, and the pieces of images that hold them."""

import functools
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel

from cloudtracks import lines
from cloudtracks.detect.labelme import LABEL, Labels, Shape, plain_label
from cloudtracks.detect.masks.centrelines import centreline
from cloudtracks.detect.provenance import CHECKED
from cloudtracks.detect.tiles import Box
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import read_image
from cloudtracks.splits import Split
from cloudtracks.storage.files import replacing

WIDTH_PX = 10
UNCERTAIN = "uncertain"
HOW_TO_CHECK = f"Correct the lines in labelme, or if they are right set the file's flag {CHECKED!r}."

_LEAST_INSIDE_PX = 3
_WIDEST_OUTLINE_PX = 3 * WIDTH_PX


decoded = functools.lru_cache(maxsize=128)(lambda path, digest: read_image(path))


class Track(BaseModel, frozen=True):
    """A centre line, which may leave its image. An older label also keeps the polygon that was drawn."""

    points: list[tuple[float, float]]
    outline: list[tuple[float, float]] = []
    head_known: bool = False

    @classmethod
    def of(cls, line: lines.Line) -> Self:
        return cls(points=line.points.round(2).tolist(), head_known=line.head_known)

    def inside(self, shape: tuple[int, ...]) -> np.ndarray:
        """Points at most a pixel apart along the part of the line that lies in an image."""
        points = lines.resample(np.array(self.points), 1)
        return points[np.all((points >= -0.5) & (points < np.array(shape[1::-1]) - 0.5), axis=1)]


def draw_mask(tracks: Iterable[Track], shape: tuple[int, ...]) -> np.ndarray:
    """Drawn with Pillow, as the paper's authors did: other libraries' wide lines cover other pixels."""
    canvas = Image.new("L", (shape[1], shape[0]))
    pen = ImageDraw.Draw(canvas)
    for track in tracks:
        if track.outline:
            pen.polygon(track.outline, fill=1)
        else:
            pen.line(track.points, fill=1, width=WIDTH_PX)
    return np.array(canvas).view(bool)


def crop(tracks: Iterable[Track], box: Box) -> list[Track]:
    """The tracks that enter `box`, in its coordinates. One that crosses an edge is in both pieces."""

    def moved(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
        return [(x - box.left, y - box.top) for x, y in points]

    shifted = (t.model_copy(update={"points": moved(t.points), "outline": moved(t.outline)}) for t in tracks)
    return [track for track in shifted if len(track.inside(box.shape)) >= _LEAST_INSIDE_PX]


def track_labels(shapes: Iterable[Shape], folder: Path, chosen: Sequence[str] = ()) -> set[str]:
    """Which labels mean a track: those chosen, or ours, or else the only one in use."""
    used = {shape.label for shape in shapes if UNCERTAIN not in shape.label}
    if chosen or LABEL in used:
        return {LABEL, *map(plain_label, chosen)}
    if len(used) > 1:
        names = ", ".join(sorted(used)[:8])
        raise CloudtracksError(f"{folder} has several labels ({names}). Name the tracks' one with --label.")
    return used


@dataclass
class Sorted:
    """One file's shapes by meaning, with a remark on each thing that was odd.

    `doubt` says why the file cannot be taken to show all the tracks in its picture.
    """

    tracks: list[Track] = field(default_factory=list)
    uncertain: list[Track] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    doubt: str = ""


def sort_shapes(file: Labels, labels: set[str], size: tuple[int, int], chosen: bool) -> Sorted:
    """If the user has not `chosen` the labels, any other may be a track under another name."""
    result, seen, others = Sorted(remarks=[oddity.remark for oddity in file.oddities]), set(), Counter[str]()
    odd = [oddity for oddity in file.oddities if oddity.label in ("", LABEL, *labels)]
    lost = [oddity.remark for oddity in odd]
    for shape in file.shapes:
        where = f"the shape that starts at ({shape.points[0, 0]:.0f}, {shape.points[0, 1]:.0f})"
        if shape.label not in labels and UNCERTAIN not in shape.label:
            others[shape.label] += 1
        elif (key := (shape.label, shape.points.tobytes(), shape.mask)) in seen:
            result.remarks.append(f"{where} repeats another, so it is left out")
        elif not (tracks := [t for t in _tracks(shape, size) if len(t.inside(size)) >= _LEAST_INSIDE_PX]):
            result.remarks.append(f"{where} is tiny or outside the image, so it is left out")
            lost += result.remarks[-1:] * (shape.label in labels)
        else:
            seen.add(key)
            (result.tracks if shape.label in labels else result.uncertain).extend(tracks)
            length = sum(len(track.inside(size)) for track in tracks) if shape.closed else 0
            if length and draw_mask(tracks, size).sum() > _WIDEST_OUTLINE_PX * length:
                result.remarks.append(f"{where} is a polygon over {_WIDEST_OUTLINE_PX} px wide, and is kept")
    unused = [f"{count} labelled {label!r} left out (see --label)" for label, count in others.items()]
    result.remarks += unused
    doubts = [oddity.remark for oddity in odd if oddity.covers]
    if not result.tracks:
        doubts += lost
        if not chosen:
            doubts += unused + [o.remark for o in file.oddities if UNCERTAIN not in o.label]
    result.doubt = doubts[0].removesuffix(", so it is left out") if doubts else ""
    return result


def _tracks(shape: Shape, size: tuple[int, int]) -> list[Track]:
    if not shape.closed:
        return [Track(points=shape.points.tolist(), head_known=shape.head_known)]
    outlines = [shape.points.tolist()]
    if shape.mask:
        edges, _ = cv2.findContours(
            shape.mask_pixels().view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        outlines = [
            (edge[:, 0] + shape.points.min(axis=0).astype(int)).tolist() for edge in edges if len(edge) > 1
        ]
    middles = (centreline(draw_mask([Track(points=drawn, outline=drawn)], size)) for drawn in outlines)
    return [
        Track(points=middle.round(2).tolist(), outline=drawn)
        for middle, drawn in zip(middles, outlines, strict=True)
        if middle is not None
    ]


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
