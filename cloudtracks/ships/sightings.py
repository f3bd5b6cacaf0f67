"""What one overpass saw: its tracks, and the ground and low cloud that it looked at."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, lru_cache

import numpy as np
import pandas
import pyarrow as pa
from pyarrow import compute
from scipy.spatial import KDTree

from cloudtracks.catalogue.layout import Month, record_file
from cloudtracks.catalogue.reader import read_file
from cloudtracks.catalogue.records import flattened, read_columns
from cloudtracks.errors import CloudtracksError
from cloudtracks.measure.exposure import CELL_DEGREES
from cloudtracks.modis.geometry import SCAN_SECONDS
from cloudtracks.ships.ground import KM_PER_DEGREE, in_space, on_globe, on_plane
from cloudtracks.ships.overpasses import Overpass

_TRACK = ["track_id", "granule_id", "time", "score", "length_km", "head_known", "head_stop", "tail_stop"]
_TRACK += ["head_lon", "head_lat", "tail_lon", "tail_lat"]
_SEGMENT = ["track_id", "segment_id", "from_head_km", "lon", "lat", "width_km", "view_zenith_deg"]
_SEGMENT += ["green_track", "green_beside"]


@dataclass(frozen=True, eq=False)
class Track:
    """`row` and `segments` are from the catalogue. `places` run from its first end, by each segment's centre,
    to its last.
    """

    row: dict
    segments: dict[str, np.ndarray]

    @cached_property
    def places(self) -> np.ndarray:
        head, tail = (complex(self.row[f"{end}_lon"], self.row[f"{end}_lat"]) for end in ("head", "tail"))
        return np.array([head, *(self.segments["lon"] + 1j * self.segments["lat"]), tail])

    @cached_property
    def along_km(self) -> np.ndarray:
        """Unlike `from_head_km`, this counts the gaps in a track too."""
        steps = np.linalg.norm(np.diff(in_space(self.places), axis=0), axis=1)
        return np.append(0, np.cumsum(steps))

    @property
    def middle(self) -> complex:
        return complex(self.places[len(self.places) // 2])

    @property
    def seconds(self) -> float:
        return self.row["time"].timestamp()

    def at(self, along_km: np.ndarray) -> np.ndarray:
        """Points in space."""
        return np.column_stack([np.interp(along_km, self.along_km, axis) for axis in in_space(self.places).T])

    def flat(self, points: np.ndarray) -> np.ndarray:
        return on_plane(points, self.middle)


class Cover:
    """The 0.25° cells that an overpass saw. `places` are their centres, and `seconds` count from 1970."""

    def __init__(self, overpass: Overpass, records: pa.Table) -> None:
        cells = flattened(records, "exposure").to_pandas()
        granules = {granule["granule_id"]: granule for granule in overpass.granules}
        middles = [
            (
                granules[name]["time"] + timedelta(seconds=granules[name]["n_scans"] * SCAN_SECONDS / 2)
            ).timestamp()
            for name in records["granule_id"].to_pylist()
        ]
        cells["seconds"] = np.repeat(middles, compute.list_value_length(records["exposure"]))
        totals = {"ocean_km2": "sum", "low_cloud_km2": "sum", "view_class": "max", "seconds": "max"}
        self._cells = cells.groupby(["lon", "lat"]).agg(totals)
        self.places = np.array([1, 1j]) @ self._cells.index.to_frame().to_numpy(float).T
        self.seconds = self._cells["seconds"].to_numpy()
        self._tree = KDTree(in_space(self.places))

    def nearest(self, places: np.ndarray, within_km: float) -> tuple[np.ndarray, np.ndarray]:
        """The distance to the nearest cell, if it is this near, and when that was seen."""
        distance, cell = self._tree.query(in_space(places), distance_upper_bound=within_km)
        return distance, self.seconds.take(cell, mode="clip")

    def beneath(self, places: np.ndarray) -> dict[str, np.ndarray]:
        """Each place's `low_cloud_share` and `view_class`. NaN unless most of its cell was seen."""
        places = on_globe(in_space(places))
        lon, lat = (
            (axis.ravel() // CELL_DEGREES + 0.5) * CELL_DEGREES for axis in (places.real, places.imag)
        )
        cells = self._cells.reindex(pandas.MultiIndex.from_arrays([lon.astype("f4"), lat.astype("f4")]))
        seen = cells["ocean_km2"] > (CELL_DEGREES * KM_PER_DEGREE) ** 2 * np.cos(np.radians(lat)) / 2
        found = {
            "low_cloud_share": cells["low_cloud_km2"] / cells["ocean_km2"],
            "view_class": cells["view_class"],
        }
        return {name: own.where(seen).to_numpy(float).reshape(places.shape) for name, own in found.items()}


class Sightings:
    """Reads overpasses, and keeps the latest files at hand."""

    def __init__(self) -> None:
        self._month = lru_cache(maxsize=6)(_read_month)
        self._day = lru_cache(maxsize=2)(lambda path: read_columns(path, ["granule_id", "exposure"]))

    def tracks(self, overpass: Overpass) -> list[Track]:
        """A track may be filed a quarter of an hour before its granule's start."""
        month, names = overpass.month.of_table("tracks"), [row["granule_id"] for row in overpass.granules]
        months = [month.before] * ((overpass.start - timedelta(minutes=15)).date() < month.first) + [month]
        tracks = []
        for own in months + [month.after] * (overpass.end.date() > month.last):
            if own == month or own.path.exists():
                rows, segments, places = self._month(own)
                for row in rows.filter(compute.field("granule_id").isin(names)).to_pylist():
                    if row["track_id"] not in places:
                        raise CloudtracksError(
                            f"A scan is changing {own.path}. Run this again when it is done."
                        )
                    own_rows = places[row["track_id"]]
                    tracks.append(Track(row, {name: values[own_rows] for name, values in segments.items()}))
        return sorted(tracks, key=lambda track: track.row["track_id"])

    def cover(self, overpass: Overpass) -> Cover:
        folder, names = overpass.month.path.parent.parent, [row["granule_id"] for row in overpass.granules]
        paths = dict.fromkeys(
            record_file(folder, overpass.month.platform, g["time"]) for g in overpass.granules
        )
        records = pa.concat_tables(self._day(path) for path in paths)
        records = records.filter(compute.field("granule_id").isin(names))
        if len(records) < len(names):
            raise CloudtracksError(
                f"{folder} lacks the records of {overpass.name}. Run `cloudtracks verify`."
            )
        return Cover(overpass, records)


def _read_month(month: Month) -> tuple[pa.Table, dict[str, np.ndarray], dict]:
    segments = read_file(month.of_table("segments"), _SEGMENT).to_pandas()
    segments = segments.sort_values(["track_id", "from_head_km"], ignore_index=True)
    columns = {name: segments[name].to_numpy() for name in _SEGMENT[1:]}
    return read_file(month, _TRACK), columns, segments.groupby("track_id").indices
