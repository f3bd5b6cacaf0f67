"""The names in a catalogue's folders that are ours. Nothing else there is read, replaced or deleted."""

import logging
import re
from pathlib import Path

from cloudtracks import storage

LOCK, VISITS, LOST = ".lock", "visits", "lost"
# The partition of files that name no granule, and one with no rows: readers fail on a folder with no files.
UNNAMED, EMPTY = "unnamed", "empty"

_PARTITION = rf"((terra|aqua)-\d{{4}}-(0[1-9]|1[0-2])|{UNNAMED}|{EMPTY})"
_DAY = r"([0-2]\d|3[01])\.arrow"
_NAMES = {
    **dict.fromkeys(("tracks", "granules", "segments", "sums", "clouds"), rf"{_PARTITION}\.parquet"),
    "records": _PARTITION,
    "exposure.zarr": rf"{_PARTITION}|zarr\.json",
    "pending": _PARTITION,
    VISITS: r"[0-9a-f]{16}\.json",
}
FOLDERS = tuple(_NAMES)

_log = logging.getLogger(__name__)


def is_own(place: str, name: str) -> bool:
    """`place` is one of FOLDERS, or records/PARTITION."""
    return bool(re.fullmatch(_DAY if place.startswith("records/") else _NAMES[place], name))


def own(folder: Path, place: str) -> dict[str, storage.Listed]:
    return {name: entry for name, entry in storage.listing(folder / place).items() if is_own(place, name)}


def strays(folder: Path, *places: str) -> list[str]:
    """What else is in these folders, or in all of them: a sync tool's conflicted copy, say."""
    places = places or (*FOLDERS, *(f"records/{partition}" for partition in own(folder, "records")))
    return [
        f"{place}/{name}"
        for place in places
        for name in storage.listing(folder / place)
        if not is_own(place, name)
    ]


def warn_of_strays(folder: Path, *places: str) -> None:
    for name in strays(folder, *places):
        _log.warning("%s is not one of the catalogue's files, and is not counted.", folder / name)


def forget_visits(folder: Path) -> None:
    """Have the next catch-up search every month again."""
    for name in own(folder, VISITS):
        storage.remove(folder / VISITS / name)
