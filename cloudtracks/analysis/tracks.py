"""The selected tracks: their rows, their segments, and the granules and composites that show them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas
import numpy as np
import pandas
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.analysis.selection import Catalogue, Selection
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import read_each, read_file
from cloudtracks.catalogue.schemas import GRANULES, SEGMENTS, TRACKS
from cloudtracks.composites.store import STORE, CompositeStore, is_store
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage import files

if TYPE_CHECKING:
    from cloudtracks.composites.scene import Scene

TRACK_COLUMNS = [name for name in TRACKS.names if name != "bbox"]


def read_tracks(catalogue: Catalogue, **options: Any) -> geopandas.GeoDataFrame:
    """The tracks that touch the regions, whole and in time order.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row for each track, with the columns of the catalogue's `tracks` table. Its geometry is a line
        in degrees of longitude and latitude, its lengths are in km, and its times in UTC.

    Example:
        ```python
        tracks = read_tracks("catalogue", regions="ne-pacific", start=2016, end=2016)
        tracks.length_km.median()
        ```
    """
    tracks = gather(Selection.of(catalogue, **options), TRACK_COLUMNS)
    return as_geoframe(tracks.sort_by([("time", "ascending"), ("track_id", "ascending")]))


def read_segments(catalogue: Catalogue, **options: Any) -> geopandas.GeoDataFrame:
    """The profiles of the tracks that `read_tracks` gives, each from head to tail.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Returns:
        A row and a point for each segment of about 10 km, with the columns of the `segments` table.
        `from_head_km` says how far along its track it lies.

    Example:
        ```python
        segments = read_segments("catalogue", start="2016-06", end="2016-06")
        segments.groupby(segments.from_head_km // 50 * 50).width_km.median()
        ```
    """
    selection = Selection.of(catalogue, **options)
    tables = [segments_of(selection, month) for month in track_months(selection)]
    frame = pa.concat_tables([SEGMENTS.empty_table(), *tables]).to_pandas()
    frame = frame.sort_values(["time", "track_id", "from_head_km"], ignore_index=True)
    return geopandas.GeoDataFrame(frame, geometry=geopandas.points_from_xy(frame.lon, frame.lat), crs=4326)


def track_months(selection: Selection) -> list[Month]:
    """A track at a month's first seam is filed with the month before."""
    # In this order, as a scan writes a month's tracks before its ledger.
    ledgers, months = (selection.months(table, margin_days=1) for table in ("granules", "tracks"))
    if lost := {month.path.name for month in ledgers} - {month.path.name for month in months}:
        path = selection.folder / "tracks" / min(lost)
        raise CloudtracksError(f"{path} is missing. Run `cloudtracks verify --repair`.")
    return months


def gather(selection: Selection, columns: Sequence[str], months: list[Month] | None = None) -> pa.Table:
    wanted = track_months(selection) if months is None else months
    tables = read_each(wanted, lambda month: tracks_of(selection, month, columns))
    return pa.concat_tables([TRACKS.empty_table().select(columns), *tables])


def each_month(selection: Selection, columns: Sequence[str]) -> Iterator[pa.Table]:
    """The selected tracks a file at a time, so that memory does not grow with the catalogue."""
    for month in track_months(selection):
        if len(tracks := tracks_of(selection, month, columns)):
            yield tracks.sort_by([("time", "ascending"), ("track_id", "ascending")])


def tracks_of(selection: Selection, month: Month, columns: Sequence[str]) -> pa.Table:
    tests = selection.in_time
    if selection.level:
        tests &= compute.field("score") >= selection.thresholds[selection.level]
    if selection.max_view:
        tests &= compute.field("view_zenith_deg") < selection.max_view
    if selection.pattern:
        tests &= compute.field("pattern") == selection.pattern
    placed = ["track_id", "bbox", "middle_lon", "middle_lat"] if selection.regions else []
    tested = ["time", "score", "view_zenith_deg", *["pattern"] * bool(selection.pattern)]
    needed = dict.fromkeys([*columns, *tested, *placed])
    tracks = read_file(month, list(needed))
    if not tests.equals(compute.scalar(True)):  # Even that would copy every line.
        tracks = tracks.filter(tests)
    return (tracks.filter(_touching(selection, month, tracks)) if placed else tracks).select(columns)


def segments_of(selection: Selection, month: Month) -> pa.Table:
    chosen = tracks_of(selection, month, ["track_id"])["track_id"].combine_chunks()
    segments = read_file(month.of_table("segments"), SEGMENTS.names)
    return segments.filter(compute.is_in(segments["track_id"], chosen))


def read_ledger(selection: Selection, columns: Sequence[str]) -> pandas.DataFrame:
    """The granules of the selected days whose footprints touch the regions, or are unknown."""

    def read(month: Month) -> pa.Table:
        needed = dict.fromkeys([*columns, "time", *(["geometry"] if selection.regions else [])])
        granules = read_file(month, list(needed)).filter(selection.in_time)
        if selection.regions:
            shapes = shapely.from_wkb(granules["geometry"])
            granules = granules.filter(
                shapely.intersects(selection.area, shapes) | shapely.is_missing(shapes)
            )
        return granules.select(columns)

    tables = read_each(selection.months("granules"), read)
    return pa.concat_tables([GRANULES.empty_table().select(columns), *tables]).to_pandas()


def as_geoframe(tracks: pa.Table) -> geopandas.GeoDataFrame:
    shapes = shapely.from_wkb(tracks["geometry"].to_numpy())
    return geopandas.GeoDataFrame(tracks.drop_columns("geometry").to_pandas(), geometry=shapes, crs=4326)


def _touching(selection: Selection, month: Month, tracks: pa.Table) -> np.ndarray:
    """Lines are most of a file. Only one that is near the area, with its middle outside, is needed."""
    shapely.prepare(area := selection.area)
    touching = shapely.intersects_xy(area, tracks["middle_lon"].to_numpy(), tracks["middle_lat"].to_numpy())
    xmin, ymin, xmax, ymax = (column.to_numpy() for column in tracks["bbox"].flatten())
    near = np.zeros(len(tracks), bool)
    for west, south, east, north in shapely.bounds(shapely.get_parts(area)):
        near |= (xmax >= west) & (xmin <= east) & (ymax >= south) & (ymin <= north)
    unsure = np.flatnonzero(near & ~touching)
    ids = tracks["track_id"].take(unsure)
    names = ids.to_pylist()
    known: dict[str, bool] = selection.once(("touching", month.path, *selection.regions), dict)
    if not known.keys() >= set(names):
        lines = tracks if "geometry" in tracks.column_names else read_file(month, ["track_id", "geometry"])
        # By name, as a scan may have replaced the file since.
        rows = compute.index_in(ids, lines["track_id"])
        shapes = shapely.from_wkb(lines["geometry"].take(rows).to_numpy())
        known.update(zip(names, shapely.intersects(area, shapes).tolist(), strict=True))
    touching[unsure] = [known[name] for name in names]
    return touching


def open_store(selection: Selection, composites: str | Path | None) -> CompositeStore:
    folder = files.locate(composites) if composites else selection.folder / STORE
    if not composites and not is_store(folder):
        raise CloudtracksError(
            f"{selection.folder} keeps no composites. If they lie elsewhere, give --composites."
        )
    return CompositeStore(folder)


def read_composite_of(store: CompositeStore, granule_id: str) -> "Scene":
    from cloudtracks.composites.groups import read_stored

    if not store.held(granule_id):
        raise CloudtracksError(f"{store.folder} has no composite of {granule_id}.")
    return read_stored(store, granule_id)
