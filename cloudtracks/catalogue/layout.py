"""The names in a catalogue's folders that are ours. Nothing else there is read, replaced or deleted."""

import logging
import re
from pathlib import Path

from cloudtracks.catalogue.description import FILE
from cloudtracks.composites.store import STORE, strays_in
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage import files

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
_IN_GROUP = r"(\w+/)?zarr\.json|\w+/c(/\d+)+"

_log = logging.getLogger(__name__)


def is_own(place: str, name: str) -> bool:
    """`place` is one of FOLDERS, or records/PARTITION."""
    return bool(re.fullmatch(_DAY if place.startswith("records/") else _NAMES[place], name))


def own(folder: Path, place: str) -> dict[str, files.Listed]:
    return {name: entry for name, entry in files.listing(folder / place).items() if is_own(place, name)}


def strays(folder: Path, *places: str) -> list[str]:
    """What else is in these folders, or in all of them: a sync tool's conflicted copy, say."""
    if not places:
        found = strays(folder, *FOLDERS, *(f"records/{partition}" for partition in own(folder, "records")))
        return found + [f"{STORE}/{name}" for name in strays_in(folder / STORE)]
    return [
        f"{place}/{name}"
        for place in places
        for name in files.listing(folder / place)
        if not is_own(place, name)
    ]


def warn_of_strays(folder: Path, *places: str) -> None:
    for name in strays(folder, *places):
        _log.warning("%s is not one of the catalogue's files, and is not counted.", folder / name)


def check_outside(path: Path) -> None:
    """Refuse an output among a catalogue's own files, where it would be taken for one of them."""
    path = path if files.is_remote(path) else path.resolve()
    for part in (path, *path.parents):
        if part.name.lower() in (*FOLDERS, STORE, LOST, LOCK, FILE) and (part.parent / FILE).exists():
            raise CloudtracksError(f"{part} belongs to the catalogue. Choose another --out.")


def strays_in_group(group: Path) -> list[str]:
    return [name for name in files.files_under(group) if not re.fullmatch(_IN_GROUP, name)]


def remove_group(group: Path) -> None:
    """Delete a Zarr group, but for any other files that have been put in it."""
    if not (others := strays_in_group(group)):
        files.remove(group)
    for name in set(files.files_under(group)).difference(others):
        files.remove(group / name)


def forget_visits(folder: Path) -> None:
    """Have the next catch-up search every month again."""
    for name in own(folder, VISITS):
        files.remove(folder / VISITS / name)
