"""The files that `predict` writes. It replaces its own earlier results, and nothing else."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cloudtracks.detect.bundle import checksum
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import OVERLAY, write_image
from cloudtracks.patterns.receipts import listed_in, receipt_of
from cloudtracks.patterns.tables import write_submission
from cloudtracks.storage.files import replacing


class Outputs:
    """Labels look just like a submission, so a hidden file lists the checksums of what was written."""

    def __init__(self, submission: Path) -> None:
        if submission.suffix.lower() != ".csv":
            raise CloudtracksError(f"{submission}: end the submission's name in .csv.")
        self.submission, self.polygons = submission, submission.with_suffix(".parquet")
        self.overlays = submission.with_name(f"{submission.stem}-overlays")
        self._receipt = receipt_of(submission)
        self._sums = listed_in(self._receipt)

    def overlay(self, image: Path | str) -> Path:
        return self.overlays / f"{Path(image).stem}{OVERLAY}"

    def check(self, polygons: bool) -> None:
        for path in (self.submission, *[self.polygons] * polygons):
            if path.exists() and path.stat().st_size and not self._own([path]):
                raise CloudtracksError(
                    f"{path} is not as `predict` left it, and would be lost. "
                    "Move it, or choose another --out."
                )

    def draw(self, image: Path, pixels: np.ndarray) -> None:
        for path in self._own([self.overlay(image)]):
            path.unlink()  # The list vouches for it, whether or not it is marked.
        write_image(self.overlay(image), pixels)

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
        for path in self._own(list({self.polygons, *self.overlays.glob(f"*{OVERLAY}")} - written)):
            path.unlink()  # It would pass for this submission's.
        write_submission(self.submission, runs)
        if rows:
            from cloudtracks.patterns.polygons import write_polygons

            write_polygons(self.polygons, rows)
        with replacing(self._receipt) as partial:
            partial.write_bytes("\n".join(sorted(map(checksum, written))).encode())

    def _own(self, paths: list[Path]) -> list[Path]:
        return [path for path in paths if path.is_file() and checksum(path).encode() in self._sums]
