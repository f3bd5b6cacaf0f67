"""The tracks on the report's map: a random sample in which every year has a part."""

from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks.analysis.selection import Selection
from cloudtracks.analysis.tracks import gather, track_months, tracks_of
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.reader import read_each

# A year keeps this share of the sample, or all its tracks.
_LEAST_SHARE = 0.01
_FILES_AT_ONCE = 16
_TOLERANCE_DEGREES = 0.02
_COLUMNS = ["track_id", "piece_ids", "platform", "time", "length_km", "width_km", "score"]
_COLUMNS += ["head_known", "head_stop", "tail_stop", "geometry"]


@dataclass(frozen=True)
class Sample:
    """`tracks` are in time order, and were drawn from `count`."""

    tracks: pa.Table
    count: int

    def rows(self) -> list[list[Any]]:
        """As map.js reads them. A line is a flat list of lon and lat, in hundredths of a degree."""
        rows: list[list[Any]] = [
            [
                track["track_id"],
                track["piece_ids"] if track["piece_ids"] != track["track_id"] else "",
                track["platform"].title(),
                f"{track['time']:%Y-%m-%d %H:%M}",
                round(track["length_km"]),
                track["width_km"] and round(track["width_km"], 1),
                int(track["score"] * 1000 + 1e-6) / 1000,  # Rounding up would let it pass a filter.
                int(bool(track["head_known"])),
                track["head_stop"],
                track["tail_stop"],
                [],
            ]
            for track in self.tracks.drop_columns("geometry").to_pylist()
        ]
        shapes = shapely.from_wkb(self.tracks["geometry"])
        shapes = shapely.simplify(shapes, _TOLERANCE_DEGREES, preserve_topology=False)
        parts, owners = shapely.get_parts(shapes, return_index=True)
        points, part = shapely.get_coordinates(parts, return_index=True)
        hundredths = np.split(np.rint(100 * points).astype(int), np.flatnonzero(np.diff(part)) + 1)
        for owner, line in zip(owners, hundredths, strict=False):
            rows[owner][-1].append(line.ravel().tolist())
        return rows


def sample_tracks(selection: Selection, most: int) -> Sample:
    """Each track draws a random number, and the lowest are kept. Memory does not grow with the catalogue."""
    least, count, limit = max(int(_LEAST_SHARE * most), 1), 0, 1.0

    def read(month: Month) -> tuple[int, pa.Table]:
        tracks = tracks_of(selection, month, _COLUMNS)
        draws = np.random.default_rng(list(month.path.stem.encode())).random(len(tracks))
        tracks = tracks.append_column("draw", [draws])
        # What cannot be kept is dropped at once, to save time and memory.
        return len(tracks), tracks.filter(_ranks(tracks, least) <= limit)

    kept = gather(selection, _COLUMNS, []).append_column("draw", [np.zeros(0)])
    for months in batched(track_months(selection), _FILES_AT_ONCE):
        counts, tables = zip(*read_each(months, read), strict=True)
        count, kept = count + sum(counts), pa.concat_tables([kept, *tables])
        if len(kept) > most:
            ranks = _ranks(kept, least)
            limit = np.sort(ranks)[most - 1]
            kept = kept.filter(ranks <= limit)
    return Sample(kept.sort_by([("time", "ascending"), ("track_id", "ascending")]), count)


def _ranks(tracks: pa.Table, least: int) -> np.ndarray:
    """The draws, with the `least` lowest of each year put before all others."""
    years, ranks = compute.year(tracks["time"]).to_numpy(), tracks["draw"].to_numpy().copy()
    for year in np.unique(years):
        own = np.flatnonzero(years == year)
        ranks[own[np.argsort(ranks[own])[:least]]] -= 1
    return ranks
