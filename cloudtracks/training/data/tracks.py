"""Labelled tracks, and the 10-pixel masks that the CloudTracks paper draws from them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel

from cloudtracks import lines
from cloudtracks.detect.centrelines import centreline
from cloudtracks.detect.labelme import LABEL, Shape, plain_label
from cloudtracks.detect.tiles import Box
from cloudtracks.errors import CloudtracksError

WIDTH_PX = 10
UNCERTAIN = "uncertain"

_LEAST_INSIDE_PX = 3
_WIDEST_OUTLINE_PX = 3 * WIDTH_PX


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
    """One file's shapes by meaning, with a remark on each thing that was odd."""

    tracks: list[Track] = field(default_factory=list)
    uncertain: list[Track] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def sort_shapes(shapes: Sequence[Shape], labels: set[str], size: tuple[int, int]) -> Sorted:
    result, seen, others = Sorted(), set(), Counter[str]()
    for shape in shapes:
        where = f"the shape that starts at ({shape.points[0, 0]:.0f}, {shape.points[0, 1]:.0f})"
        if shape.label not in labels and UNCERTAIN not in shape.label:
            others[shape.label] += 1
        elif (key := (shape.label, shape.points.tobytes())) in seen:
            result.remarks.append(f"{where} repeats another, so it is left out")
        elif not (track := _track(shape, size)) or len(track.inside(size)) < _LEAST_INSIDE_PX:
            result.remarks.append(f"{where} is tiny or outside the image, so it is left out")
        else:
            seen.add(key)
            (result.tracks if shape.label in labels else result.uncertain).append(track)
            if shape.closed and draw_mask([track], size).sum() > _WIDEST_OUTLINE_PX * len(track.inside(size)):
                result.remarks.append(f"{where} is a polygon over {_WIDEST_OUTLINE_PX} px wide, and is kept")
    result.remarks += [
        f"{count} labelled {label!r} left out (see --label)" for label, count in others.items()
    ]
    return result


def _track(shape: Shape, size: tuple[int, int]) -> Track | None:
    drawn = shape.points.tolist()
    if not shape.closed:
        return Track(points=drawn, head_known=shape.head_known)
    middle = centreline(draw_mask([Track(points=drawn, outline=drawn)], size))
    return None if middle is None else Track(points=middle.round(2).tolist(), outline=drawn)
