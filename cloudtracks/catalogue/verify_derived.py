"""Check a month's segments, sums and exposure grids against its records."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue import grids, sums
from cloudtracks.catalogue.compaction import segments_table
from cloudtracks.catalogue.tables import Derived, changed_columns
from cloudtracks.catalogue.versions import read_public

_UNREADABLE = (OSError, KeyError, TypeError, ValueError, pa.ArrowException)


def derived_faults(folder: Path, partition: str, derived: Derived) -> Iterator[str]:
    seen = compute.sum(sums.summed_granules(derived.ledger)["ocean_km2"]).as_py()

    def segments_agree(path: Path) -> bool:
        public, wanted = (
            t.sort_by("segment_id") for t in (read_public(path)[0], segments_table(derived.tracks))
        )
        return len(public) == len(wanted) and not changed_columns(public, wanted)

    def sums_agree(path: Path) -> bool:
        total = sums.read_sums(path, sums.ALL, None, ["ocean_km2"])["ocean_km2"].sum(dtype=float)
        return math.isclose(total, seen, rel_tol=1e-5)

    checks: dict[str, Callable[[Path], bool]] = {}
    if len(derived.tracks):
        checks[f"segments/{partition}.parquet"] = segments_agree
    if seen:
        checks[f"{grids.SUMS_FOLDER}/{partition}.parquet"] = sums_agree
        group = f"{grids.STORE}/{partition}"
        checks[f"{group}/zarr.json"] = lambda path: bool(_shards(path))
        with suppress(*_UNREADABLE):
            for name in _shards(folder / group / "zarr.json"):
                checks[f"{group}/{name}"] = lambda path: path.stat().st_size > 0
    for file, agrees in checks.items():
        try:
            if not agrees(folder / file):
                yield f"{file} differs from the records"
        except FileNotFoundError:
            yield f"{file} is missing"
        except _UNREADABLE:
            yield f"{file} is damaged"


def _shards(metadata: Path) -> list[str]:
    """Each array is one file. One that is lost would be read as "not observed"."""
    arrays = json.loads(metadata.read_bytes())["consolidated_metadata"]["metadata"]
    return [f"{name}/c{'/0' * len(about['shape'])}" for name, about in arrays.items()]
