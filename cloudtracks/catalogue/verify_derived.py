"""Check a month's segments, sums and exposure grids against its records."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue import grids, sums
from cloudtracks.catalogue.compaction import segments_table
from cloudtracks.catalogue.tables import Derived, changed_columns
from cloudtracks.catalogue.versions import read_public

# Each array is one shard. One that is lost would be read as "not observed".
_SHARDS = {"ocean_km2": 4, "low_cloud_km2": 4, "track_km": 5, "tracks": 5}


def derived_faults(folder: Path, partition: str, derived: Derived) -> Iterator[str]:
    seen = compute.sum(derived.ledger["ocean_km2"]).as_py()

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
        for name in ("zarr.json", *(f"{array}/c{'/0' * axes}" for array, axes in _SHARDS.items())):
            checks[f"{grids.STORE}/{partition}/{name}"] = lambda path: path.stat().st_size > 0
    for file, agrees in checks.items():
        try:
            if not agrees(folder / file):
                yield f"{file} differs from the records"
        except FileNotFoundError:
            yield f"{file} is missing"
        except (OSError, KeyError, TypeError, ValueError, pa.ArrowException):
            yield f"{file} is damaged"
