"""The SQL that turns a piece of an AIS file, as it is spelt, into numbers."""

import pyarrow as pa

from cloudtracks.ships.ais_files import Piece
from cloudtracks.ships.schemas import SHIP_TYPES

_BLANK = "('', 'na', 'n/a', 'nan', 'null', 'none', 'undefined', 'unknown')"
_OTHER_TYPE = 90


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def values_query(piece: Piece, time_format: str | None) -> str:
    """From a table named `piece`. A `fault` is a value that is there, but cannot be read."""
    kinds = dict(zip(piece.rows.column_names, piece.rows.schema.types, strict=True))
    numeric = {key for key, kind in kinds.items() if pa.types.is_integer(kind) or pa.types.is_floating(kind)}

    def text(key: str) -> str:
        return f'"{key}"::VARCHAR' if key in kinds else "NULL::VARCHAR"

    def number(key: str) -> str:
        if key in numeric:
            return f'"{key}"::DOUBLE'
        return (
            f"coalesce(try_cast({text(key)} AS DOUBLE), try_cast(replace({text(key)}, ',', '.') AS DOUBLE))"
        )

    mmsi = f"try_cast({number('mmsi')} AS BIGINT)"
    if "mmsi" not in numeric:  # A spreadsheet shortens a number to 3.67E+08, which is no longer the ship's.
        mmsi = f"if(contains({text('mmsi')}, 'E+') AND length({text('mmsi')}) < 14, NULL, {mmsi})"
    seconds = _seconds(text("time"), number("time"))
    if pa.types.is_timestamp(kinds["time"]):
        seconds = 'epoch("time")'
    elif layout := time_format or piece.time_format:
        seconds = f"coalesce(epoch(try_strptime(trim({text('time')}), {quoted(layout)})), {seconds})"
    types = [
        f"WHEN contains(lower({text('type')}), '{name}') THEN {own[0]}" for name, own in SHIP_TYPES.items()
    ]
    types.append(f"WHEN lower(trim({text('type')})) NOT IN {_BLANK} THEN {_OTHER_TYPE}")
    needed = {"mmsi": "mmsi", "time": "seconds", "lon": "lon", "lat": "lat"}
    faults = (
        f"WHEN {name} IS NULL AND lower(trim(given_{key})) NOT IN {_BLANK} "
        f"THEN '{key} ' || to_json(left(given_{key}, 40))"
        for key, name in needed.items()
    )
    return f"""
        SELECT mmsi, seconds, lon, lat, type, length, CASE {" ".join(faults)} END AS fault FROM (
            SELECT {mmsi} AS mmsi, try_cast({seconds} AS BIGINT) + {piece.late_s} AS seconds,
                {number("lon")} AS lon, {number("lat")} AS lat,
                coalesce(try_cast({number("type")} AS SMALLINT), CASE {" ".join(types)} END) AS type,
                try_cast({number("length")} AS FLOAT) AS length,
                {", ".join(f"{text(key)} AS given_{key}" for key in needed)}
            FROM piece
        )
    """


def _seconds(text: str, number: str) -> str:
    """Year first with a time of day and any zone, or seconds or milliseconds since 1970."""
    return rf"""CASE
        WHEN NOT contains({text}, ':') THEN CASE
            WHEN {number} BETWEEN 9e8 AND 3e9 THEN {number}
            WHEN {number} BETWEEN 9e11 AND 3e12 THEN {number} / 1000 END
        WHEN NOT regexp_matches({text}, '^\s*\d{{4}}') THEN NULL
        WHEN strlen({text}) <= 19 THEN epoch(try_cast({text} AS TIMESTAMP))
        ELSE epoch(try_cast({text} AS TIMESTAMPTZ)) END"""
