"""The files that `predict` writes. It replaces its own earlier results, and nothing else."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cloudtracks.atomic import replacing
from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.tables import write_submission


class Outputs:
    """Labels look just like a submission, so a hidden file beside ours holds its checksum."""

    def __init__(self, submission: Path) -> None:
        if submission.suffix.lower() != ".csv":
            raise CloudtracksError(f"{submission}: end the submission's name in .csv.")
        self.submission, self.polygons = submission, submission.with_suffix(".parquet")
        self.overlays = submission.with_name(f"{submission.stem}-overlays")
        self._receipt = submission.with_name(f".{submission.name}.sha256")

    def check(self, placed: bool) -> None:
        """`placed` says whether there may be polygons to write."""
        if self.submission.exists() and self.submission.stat().st_size and not self._own_submission():
            raise _foreign(self.submission)
        if placed and self.polygons.exists() and not self._own_polygons():
            raise _foreign(self.polygons)

    def write(self, runs: Mapping[str, Sequence[np.ndarray]], rows: list[dict[str, Any]]) -> None:
        write_submission(self.submission, runs)
        with replacing(self._receipt) as partial:
            partial.write_bytes(self._checksum())
        if rows:
            from cloudtracks.patterns.polygons import write_polygons

            write_polygons(self.polygons, rows)
        elif self._own_polygons():  # They would pass for this submission's.
            self.polygons.unlink()

    def _checksum(self) -> bytes:
        with self.submission.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest().encode()

    def _own_submission(self) -> bool:
        return self._receipt.is_file() and self._receipt.read_bytes() == self._checksum()

    def _own_polygons(self) -> bool:
        if not self.polygons.is_file():
            return False
        import pyarrow.parquet

        from cloudtracks.patterns.polygons import SCHEMA

        try:
            return pyarrow.parquet.read_schema(self.polygons).names == SCHEMA.names
        except pyarrow.ArrowInvalid:
            return False


def _foreign(path: Path) -> CloudtracksError:
    return CloudtracksError(
        f"{path} is not as `predict` left it, and would be lost. Move it, or choose another --out."
    )
