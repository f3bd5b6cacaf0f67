"""Check a partition's segments, patterns, sums and grids against what its records give."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue import layout, sums
from cloudtracks.catalogue.reader import read_public
from cloudtracks.catalogue.tables import Derived, changed_columns, segments_table

_UNREADABLE = (OSError, KeyError, TypeError, ValueError, pa.ArrowException)


def derived_faults(folder: Path, partition: str, derived: Derived) -> Iterator[str]:
    summed = sums.summed_granules(derived.ledger)
    seen, mapped = (compute.sum(summed[name]).as_py() for name in ("ocean_km2", "mapped_km2"))
    checks: dict[str, Callable[[Path], bool]] = {}
    if len(derived.tracks):
        checks[f"segments/{partition}.parquet"] = partial(
            _has_rows, segments_table(derived.tracks), ["segment_id"]
        )
    if len(derived.patterns) or layout.public_file(folder, "patterns", partition).exists():
        checks[f"patterns/{partition}.parquet"] = partial(
            _has_rows, derived.patterns, ["granule_id", "pattern"]
        )
    if mapped:
        checks[f"pattern_sums/{partition}.parquet"] = partial(_has_totals, _pattern_totals(derived, summed))
    if seen:
        checks[f"sums/{partition}.parquet"] = partial(_has_totals, {"ocean_km2": seen})
        group = f"{layout.GRIDS}/{partition}"
        wanted = "mapped_km2" if mapped else "ocean_km2"
        checks[f"{group}/zarr.json"] = lambda path: any(name.startswith(wanted) for name in _shards(path))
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


def _has_rows(wanted: pa.Table, keys: list[str], path: Path) -> bool:
    order = [(key, "ascending") for key in keys]
    public = read_public(path)[0].sort_by(order)
    return len(public) == len(wanted) and not changed_columns(public, wanted.sort_by(order))


def _pattern_totals(derived: Derived, summed: pa.Table) -> dict[str, float]:
    rows = derived.patterns.filter(compute.field("granule_id").isin(summed["granule_id"].combine_chunks()))
    areas = rows.group_by("pattern").aggregate([("area_km2", "sum")]).to_pylist()
    mapped = dict.fromkeys(("ocean_km2", "mapped_km2"), compute.sum(summed["mapped_km2"]).as_py())
    return mapped | {f"{row['pattern'].lower()}_km2": row["area_km2_sum"] for row in areas}


def _has_totals(wanted: dict[str, float], path: Path) -> bool:
    held = sums.read_sums(path, sums.ALL, None, list(wanted))
    return all(math.isclose(held[name].sum(dtype=float), km2, rel_tol=1e-5) for name, km2 in wanted.items())


def _shards(metadata: Path) -> list[str]:
    """Each array is one file. One that is lost would be read as "not observed"."""
    arrays = json.loads(metadata.read_bytes())["consolidated_metadata"]["metadata"]
    return [f"{name}/c{'/0' * len(about['shape'])}" for name, about in arrays.items()]
