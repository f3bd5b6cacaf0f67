"""The two kinds of side on the ground, a catalogue and a file of shapes, and where each one looked."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import Month, partition_of, public_file, record_file, warn_of_strays
from cloudtracks.catalogue.reader import read_file, read_table
from cloudtracks.catalogue.records import flattened, read_columns
from cloudtracks.catalogue.schemas import TRACKS
from cloudtracks.errors import CloudtracksError
from cloudtracks.evaluation.shape_files import read_shapes
from cloudtracks.measure.exposure import CELL_DEGREES
from cloudtracks.modis.geometry import EARTH_RADIUS_KM

GRANULE = pandas.Timedelta(minutes=5)

_LEDGER_COLUMNS = ["granule_id", "platform", "time", "status", "n_tracks", "geometry"]
_TRACK_COLUMNS = {"track_id": "source", "middle_lon": "lon", "middle_lat": "lat"}
_WHOLE_SHARE = 0.9
# A granule's first and last scans lie a little to either side of its nominal times.
_SLACK = pandas.Timedelta(seconds=5)


class Catalogue:
    """`granules` are those that it scanned. Tracks and exposure are read when an overpass needs them."""

    def __init__(self, folder: Path) -> None:
        self.place, self.simulated = folder, Description.read(folder).holds_simulated_data
        refuse_release(folder, "has no single granule's exposure")
        warn_of_strays(folder, "tracks")
        ledger = read_table(folder, "granules", _LEDGER_COLUMNS)
        self.granules = ledger.filter(compute.field("status") == "ok").to_pandas()
        self.count = int(self.granules["n_tracks"].sum())
        self._month, self._day = lru_cache(3)(self._read_month), lru_cache(2)(self._read_day)

    def shapes(self, overpass: pandas.DataFrame) -> pandas.DataFrame:
        """The tracks that may reach into these granules. One can start several granules earlier."""
        first, last = overpass["time"].iloc[0] - 2 * GRANULE, overpass["time"].iloc[-1] + 3 * GRANULE
        months = dict.fromkeys(partition_of(overpass["platform"].iloc[0], time) for time in (first, last))
        tracks = pandas.concat([_between(self._month(month), first, last) for month in months])
        return tracks.assign(geometry=shapely.from_wkb(tracks["geometry"].to_numpy(object)))

    def seen_share(self, overpass: pandas.DataFrame, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """How much of the 0.25° cell around each point these granules saw as valid ocean, from 0 to 1."""
        days = zip(overpass["platform"], overpass["time"], strict=True)
        records = pa.concat_tables(map(self._day, {record_file(self.place, *day) for day in days}))
        records = records.filter(compute.field("granule_id").isin(overpass["granule_id"].tolist()))
        if lost := set(overpass["granule_id"]) - set(records["granule_id"].to_pylist()):
            raise CloudtracksError(f"{self.place} lacks the record of {min(lost)}. Run `cloudtracks verify`.")
        cells = flattened(records, "exposure")
        fine, coarse = (_shares(cells, lon, lat, degrees) for degrees in (CELL_DEGREES, 1))
        # Exposure is placed in blocks, which can step over a cell in the middle of seen ocean.
        return np.where(coarse >= _WHOLE_SHARE, 1, np.minimum(fine, 1))

    def _read_month(self, partition: str) -> pandas.DataFrame:
        month = Month.at(public_file(self.place, "tracks", partition))
        assert month
        names = [*_TRACK_COLUMNS, "time", "geometry"]
        if month.exists():
            table = read_file(month, names)
        elif month.of_table("granules").exists():  # A lost file must not pass for a month with no tracks.
            raise CloudtracksError(f"{month.path} is missing. Run `cloudtracks verify --repair`.")
        else:
            table = TRACKS.empty_table().select(names)
        return table.sort_by("time").to_pandas().rename(columns=_TRACK_COLUMNS)

    def _read_day(self, path: Path) -> pa.Table:
        return read_columns(path, ["granule_id", "exposure"])


class ShapeFile:
    """It lists only what its makers found. So it is known to have looked only where it has a shape."""

    simulated = False

    def __init__(self, path: Path) -> None:
        self.place, self.all = path, read_shapes(path).sort_values("time", kind="stable")
        self.count, self.has_polygons = len(self.all), bool(self.all.geom_type.str.endswith("Polygon").any())

    def searched(self, granules: pandas.DataFrame) -> pandas.Series:
        """Whether each granule has a shape. Terra and Aqua share their times, so the place must fit too."""
        starts = [
            self.all.assign(time=(self.all["time"] + shift).dt.floor(GRANULE)) for shift in (_SLACK, -_SLACK)
        ]
        shapes = pandas.concat(starts)[["source", "time", "lon", "lat"]]
        pairs = shapes.merge(granules[["time", "granule_id", "geometry"]], on="time")
        codes, outlines = pandas.factorize(pairs["geometry"], use_na_sentinel=False)
        footprints = shapely.from_wkb(outlines.to_numpy(object))
        shapely.prepare(footprints)
        pairs = pairs[shapely.intersects_xy(footprints[codes], pairs["lon"], pairs["lat"])]
        return granules["granule_id"].isin(pairs.drop_duplicates("source")["granule_id"])

    def same_days(self, granules: pandas.DataFrame, searched: pandas.Series) -> pandas.Series:
        """Whether each granule is of one of its days, and of a platform in which it has a shape."""
        days = granules["time"].dt.normalize().isin(self.all["time"].dt.normalize())
        return days & granules["platform"].isin(granules["platform"][searched])

    def shapes(self, overpass: pandas.DataFrame) -> pandas.DataFrame:
        times = overpass["time"]
        return pandas.DataFrame(_between(self.all, times.iloc[0] - GRANULE, times.iloc[-1] + 2 * GRANULE))


def _between(shapes: pandas.DataFrame, first: pandas.Timestamp, last: pandas.Timestamp) -> pandas.DataFrame:
    return shapes.iloc[slice(*shapes["time"].searchsorted([first, last]))]


def _shares(cells: pa.Table, lon: np.ndarray, lat: np.ndarray, degrees: float) -> np.ndarray:
    """The valid ocean in the square of this size around each point, over the square's area."""
    columns = round(360 / degrees)
    x, y = np.append(lon, cells["lon"].to_numpy()), np.append(lat, cells["lat"].to_numpy())
    keys = ((y + 90) // degrees).astype(int) * columns + ((x + 180) // degrees).astype(int) % columns
    squares, index = np.unique(keys, return_inverse=True)
    ocean = np.bincount(index[len(lon) :], cells["ocean_km2"].to_numpy(), len(squares))
    return ocean[index[: len(lon)]] / (np.radians(degrees) * EARTH_RADIUS_KM) ** 2 / np.cos(np.radians(lat))
