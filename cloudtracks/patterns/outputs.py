"""The files that `predict` writes. It replaces its own earlier results, and nothing else."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cloudtracks.errors import CloudtracksError
from cloudtracks.images import OVERLAY, write_image
from cloudtracks.patterns.tables import write_submission
from cloudtracks.storage.receipts import Receipt, checksum


class Outputs:
    """Labels look just like a submission, so a hidden file lists the checksums of what was written."""

    def __init__(self, submission: Path) -> None:
        if submission.suffix.lower() != ".csv":
            raise CloudtracksError(f"{submission}: end the submission's name in .csv.")
        self.submission, self.polygons = submission, submission.with_suffix(".parquet")
        self.overlays = submission.with_name(f"{submission.stem}-overlays")
        self._receipt = Receipt(submission, "`predict`")
        self._earlier = self._receipt.checksums()  # read once, not for each of thousands of overlays

    def overlay(self, image: Path | str) -> Path:
        return self.overlays / f"{Path(image).stem}{OVERLAY}"

    def check(self, polygons: bool) -> None:
        for path in (self.submission, *[self.polygons] * polygons):
            self._receipt.check(path)

    def draw(self, image: Path, pixels: np.ndarray) -> None:
        if (path := self.overlay(image)).is_file() and checksum(path) in self._earlier:
            path.unlink()  # It is ours, whether or not it is marked.
        write_image(path, pixels)

    def write(
        self, runs: Mapping[str, Sequence[np.ndarray]], rows: list[dict[str, Any]], overlays: bool
    ) -> None:
        """The overlays, if there are any, have been drawn already."""
        self.check(bool(rows))  # again, as someone may have saved an edit meanwhile
        written = {
            self.submission,
            *[self.polygons] * bool(rows),
            *map(self.overlay, runs if overlays else []),
        }
        for path in {self.polygons, *self.overlays.glob(f"*{OVERLAY}")} - written:
            if path.is_file() and checksum(path) in self._earlier:
                path.unlink()  # It would pass for this submission's.
        write_submission(self.submission, runs)
        if rows:
            from cloudtracks.patterns.placement import write_polygons

            write_polygons(self.polygons, rows)
        self._receipt.replace(map(checksum, written))
