"""The selected rows of the tables that `match_ships` adds. Reading them needs no extra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.analysis.selection import Catalogue, Selection, choice
from cloudtracks.analysis.tracks import gather
from cloudtracks.errors import CloudtracksError
from cloudtracks.ships.schemas import SCHEMAS
from cloudtracks.ships.tables import ShipTables


def read_ships(catalogue: Catalogue, table: str = "ships", **options: Any) -> pandas.DataFrame:
    """What `match_ships` found, without anything that a later scan has outdated.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        table: `"ships"` has a row for each track, `"ages"` for each segment of a matched track,
            `"passages"` for each ship seen under way, and `"links"` for each pair of Terra and Aqua tracks.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        The table's columns. Each name ends in its unit, as in `age_h` and `distance_km`.

    Example:
        ```python
        matched = read_ships("catalogue").dropna(subset="mmsi")
        segments = read_segments("catalogue").merge(read_ships("catalogue", "ages"))
        ```
    """
    selection = Selection.of(catalogue, **options)
    table = choice("table", table, ("ships", "ages", "passages", "links"))
    return selected(selection, table, [name for name in SCHEMAS[table].names if not name.endswith("key")])


def has_ships(selection: Selection) -> bool:
    return bool(selection.months("overpasses", margin_days=1))


def check_ships(selection: Selection) -> None:
    if not has_ships(selection):
        raise CloudtracksError(f"{selection.folder} has no ships or links here: run `cloudtracks ships`.")


def ship_tables(selection: Selection) -> ShipTables:
    return selection.once("ships", lambda: ShipTables(selection.folder))


def selected(selection: Selection, table: str, columns: Sequence[str]) -> pandas.DataFrame:
    """A link needs both of its tracks to be selected, on whichever platforms."""
    check_ships(selection)
    if table == "links":
        selection = selection.changed(platforms=("terra", "aqua"))
    months = selection.months("overpasses", margin_days=1)
    ids = [name for name in SCHEMAS[table].names if name.endswith("track_id")]
    needed = ["time", "lon", "lat", "view_class"] if table == "passages" else ids
    rows = ship_tables(selection).read(table, months, list(dict.fromkeys([*columns, *needed])))
    if table == "passages":
        selection.refuse_pattern()
        rows = rows.filter(selection.in_time & (compute.field("view_class") < selection.view_classes))
        rows = rows.filter(
            shapely.intersects_xy(selection.area, np.asarray(rows["lon"]), np.asarray(rows["lat"]))
        )
    elif len(rows):
        names = {own.path.name for month in months for own in (month.before, month, month.after)}
        filed = [month for month in selection.months("tracks", margin_days=1) if month.path.name in names]
        tracks = gather(selection, ["track_id"], filed)["track_id"].combine_chunks()
        for name in ids:
            rows = rows.filter(compute.is_in(rows[name], tracks))
    return rows.select(columns).to_pandas(types_mapper={pa.int64(): pandas.Int64Dtype()}.get)


def outdated(selection: Selection) -> int:
    """How many overpasses of the months with results have none that hold."""
    tables = ship_tables(selection)
    first, last = selection.start, selection.end
    return sum(
        overpass.name not in tables.entries(month)
        for month in selection.months("overpasses")
        for overpass in tables.overpasses.of(month)
        if (first or month.first) <= overpass.start.date() <= (last or month.last)
    )
