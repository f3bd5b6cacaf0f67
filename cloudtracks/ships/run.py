"""`match_ships`: open the user's files, and add ships, ages and links to a catalogue."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path

from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.description import Description
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError
from cloudtracks.ships import ais_files
from cloudtracks.ships.inputs import Files, find_files
from cloudtracks.ships.overpasses import hashed
from cloudtracks.ships.summary import ShipSummary
from cloudtracks.ships.work import Work
from cloudtracks.storage import files
from cloudtracks.storage.locks import locked
from cloudtracks.storage.scratch import temporary_folder


def match_ships(
    catalogue: str | Path,
    winds: Files,
    ais: Files | None = None,
    *,
    start: Day | None = None,
    end: Day | None = None,
    level: float | None = None,
    ais_columns: Mapping[str, str] | None = None,
    ais_time_format: str | None = None,
    scratch: str | Path | None = None,
) -> ShipSummary:
    """Give tracks their ships and ages, and link Terra's tracks to Aqua's. It needs the extra `ships`.

    A rerun does only the overpasses that are new, or whose granules or files have changed.

    Args:
        catalogue: A catalogue's folder or s3:// address.
        winds: ERA5 or MERRA-2 files in netCDF or Zarr, or folders or patterns of them.
        ais: AIS files in CSV or Parquet, packed or not. Without any, only the links are made.
        start: The first year, month or day to work on. Other days keep the results that they have.
        end: The last, which is included.
        level: The level of the winds to use, in hPa. The default is the nearest to 950.
        ais_columns: The files' own names for any of `mmsi`, `time`, `lon`, `lat`, `type` and `length`.
        ais_time_format: How they write times that are not year first, like `"%m/%d/%Y %H:%M"`.
        scratch: A folder for the thinned AIS. The default is the system's temporary one.

    Returns:
        How many tracks are `matched`, how many are `unmatched` and why, and the number of `links`.

    Example:
        ```python
        from cloudtracks import match_ships

        print(match_ships("catalogue", winds="era5/*.nc", ais="ais/*.csv"))
        ```
    """
    from cloudtracks.ships import wind_files

    folder, days = files.locate(catalogue), chosen_days(start, end)
    if unknown := set(ais_columns or ()) - set(ais_files.NAMES):
        raise CloudtracksError(
            f"AIS needs no column {min(unknown)!r}: choose from {', '.join(ais_files.NAMES)}."
        )
    if not winds:
        raise CloudtracksError("Give --winds. `--era5-request` prints a request for those that are needed.")
    with files.explained(folder), ExitStack() as stack:
        Description.read(folder)
        refuse_release(folder)
        wind_paths = find_files(winds, wind_files.SUFFIXES)
        ais_paths = find_files(ais or (), ais_files.SUFFIXES)
        opened = wind_files.WindFiles(wind_paths, level, stack)
        check_lock, store = stack.enter_context(locked(folder / ".ships.lock")), None
        # Under one name for each catalogue, so that a rerun finds what a killed run had read.
        thinned = Path(scratch or temporary_folder()).expanduser() / f"cloudtracks-ais-{hashed(str(folder))}"
        if ais_paths:
            from cloudtracks.ships.ais import AisStore

            thinned.mkdir(0o700, parents=True, exist_ok=True)
            store = stack.enter_context(
                closing(AisStore(ais_paths, ais_columns or {}, ais_time_format, thinned))
            )
        summary = Work(folder, opened, store, hashed(wind_paths, ais_paths), check_lock).run(*days)
        shutil.rmtree(thinned, ignore_errors=True)
    return summary


def chosen_days(start: Day | None, end: Day | None) -> tuple[date, date]:
    first, last = period(start)[0] if start else date.min, period(end)[1] if end else date.max
    if first > last:
        raise CloudtracksError(f"The start {first} is after the end {last}: swap them.")
    return first, last
