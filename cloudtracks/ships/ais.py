"""Thin AIS files into a scratch store with DuckDB, and ask it for the reports around an overpass.

Each file is read once. Its share of the store outlives a kill, so a rerun goes on with the next file.
"""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas

from cloudtracks.errors import CloudtracksError, needs_extra
from cloudtracks.progress import progress_bar
from cloudtracks.ships.ais_files import Piece, read_pieces
from cloudtracks.ships.ais_values import quoted, values_query
from cloudtracks.ships.ground import Box
from cloudtracks.ships.inputs import fingerprint
from cloudtracks.ships.overpasses import hashed
from cloudtracks.storage.files import write_bytes

with needs_extra("ships"):
    import duckdb

_DAY_S = 86400
_COUNTS = "counts.json"
_CONFIG: dict[str, Any] = {"memory_limit": "700MB", "threads": 4, "autoinstall_known_extensions": False}
# A ship's first report in each ten minutes. The degree cell keeps ships that share a number apart.
_THINNED = """
    SELECT mmsi, unnest(min({'seconds': seconds, 'lon': lon, 'lat': lat})), max(type) AS type,
        max(length) AS length
    FROM (%s) GROUP BY mmsi, seconds // 600, floor(lon), floor(lat)
"""
# 91 and 181 mean "not available", and a receiver with no fix gives 0, 0.
_USABLE = """
    mmsi > 0 AND seconds IS NOT NULL AND abs(lat) <= 90 AND lon BETWEEN -180 AND 360 AND lon != 181
    AND (lon != 0 OR lat != 0)
"""
_TIME_ADVICE = " Times need the hour. If the year is not first, give --ais-time-format '%d/%m/%Y %H:%M', say."
_log = logging.getLogger(__name__)


class AisStore:
    """`key` changes with the files and with how they are read. `rows` counts those read, once they are."""

    def __init__(
        self, paths: Sequence[Path], named: Mapping[str, str], time_format: str | None, scratch: Path
    ) -> None:
        self._named, self._time_format, self._scratch = named, time_format, scratch
        how = sorted(named.items()), time_format
        self._folders = {path: scratch / hashed(fingerprint(path), how) for path in paths}
        self.key = hashed(sorted(folder.name for folder in self._folders.values()))
        self.rows: Counter[str] = Counter()
        self._database = duckdb.connect(config=_CONFIG | {"temp_directory": str(scratch / "spill")})
        self._database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def close(self) -> None:
        self._database.close()

    def has_reports(self, seconds: float, within_days: int) -> bool:
        return any(abs(day - seconds // _DAY_S) <= within_days for day in self._days)

    def reports(self, box: Box, start: float, end: float) -> pandas.DataFrame:
        """`mmsi`, `seconds`, `lon`, `lat`, `type` and `length`, sorted in that order."""
        days = range(int(start // _DAY_S), int(end // _DAY_S) + 1)
        if not (files := [file for day in days for file in self._days.get(day, [])]):
            return pandas.DataFrame(columns=["mmsi", "seconds", "lon", "lat", "type", "length"], dtype=float)
        near = """
            FROM read_parquet($files, hive_partitioning = false) WHERE seconds BETWEEN $start AND $end
            AND lat BETWEEN $south AND $north AND (lon - $west + 720) % 360 <= $east - $west
        """
        values = dict(zip(("west", "south", "east", "north"), box, strict=True))
        values |= {"start": start, "end": end}
        return self._database.execute(f"{_THINNED % near} ORDER BY ALL", values | {"files": files}).df()

    @cached_property
    def _days(self) -> dict[int, list[str]]:
        """The store's files, by days since 1970. Nothing is read until they are needed."""
        days: dict[int, list[str]] = {}
        with progress_bar("AIS files", len(self._folders)) as advance:
            for path, folder in self._folders.items():
                if not (folder / _COUNTS).exists():
                    self._read(path, folder)
                counts = json.loads((folder / _COUNTS).read_bytes())
                if warning := counts.pop("warning"):
                    _log.warning("%s", warning)
                self.rows.update(counts)
                for file in folder.glob("day=*/*.parquet"):
                    days.setdefault(int(file.parent.name.removeprefix("day=")), []).append(str(file))
                advance(1)
        return days

    def _read(self, path: Path, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        counts, example = Counter(read=0, usable=0, unreadable=0), ""
        for number, piece in enumerate(read_pieces(path, self._named)):
            try:
                read, usable, unreadable, first = self._store(piece, folder, number)
            except duckdb.Error as error:
                raise CloudtracksError(f"{path} cannot be read ({str(error).splitlines()[0]}).") from error
            counts.update(read=read + piece.broken, usable=usable, unreadable=unreadable + piece.broken)
            example = example or first or "a row with too few or too many fields" * bool(piece.broken)
            # Then a whole column is misread, as is a time that could be day first or month first.
            if counts["unreadable"] > max(0.2 * counts["read"], min(1, counts["usable"])):
                advice = _TIME_ADVICE * example.startswith("time")
                raise CloudtracksError(f"{path} has rows that cannot be read, such as {example}.{advice}")
        if counts["usable"] < 0.2 * counts["read"]:
            raise CloudtracksError(
                f"{path} has few possible positions. Are lon and lat swapped, or not degrees?"
            )
        lost = counts["unreadable"]
        warning = f"Left out {lost:,} of the rows of {path} as unreadable, such as {example}." * bool(lost)
        write_bytes(folder / _COUNTS, json.dumps({**counts, "warning": warning}).encode())

    def _store(self, piece: Piece, folder: Path, number: int) -> tuple[int, int, int, str | None]:
        """How many rows there were, usable and unreadable, and the first value that could not be read."""
        self._database.register("piece", piece.rows)
        self._database.execute(
            f"CREATE OR REPLACE TEMP TABLE parsed AS {values_query(piece, self._time_format)}"
        )
        self._database.unregister("piece")
        usable = f"SELECT * REPLACE (lon::FLOAT AS lon, lat::FLOAT AS lat) FROM parsed WHERE {_USABLE}"
        self._database.execute(f"""
            COPY (SELECT *, seconds // {_DAY_S} AS day FROM ({_THINNED % usable})) TO {quoted(str(folder))}
            (FORMAT parquet, PARTITION_BY (day), FILENAME_PATTERN '{number}-{{i}}', OVERWRITE_OR_IGNORE)
        """)
        totals = f"SELECT count(*), count(*) FILTER ({_USABLE}), count(fault), any_value(fault) FROM parsed"
        return self._database.execute(totals).fetchall()[0]
