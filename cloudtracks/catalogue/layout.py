"""The name of every folder and file in a catalogue. Nothing else there is read, replaced or deleted.

Records and tables are kept in partitions, one for each platform and month, with names like terra-2016-06.
A release keeps many partitions in each file, so ask `exists` and `partition_files`, and not the disk.
"""

import logging
import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from shlex import quote
from typing import cast

from cloudtracks.catalogue.contents import FILE, holder, release_at
from cloudtracks.composites.store import STORE, is_store, strays_in
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import PRODUCTS, Platform
from cloudtracks.storage import files

LOCK = ".lock"
SHIP_TABLES = ("ships", "ages", "passages", "links", "overpasses")
# The tables that other commands add to a scan's, each under a lock of its own.
ADDED_BY = {"clouds": "clouds", "planted": "completeness"} | dict.fromkeys(SHIP_TABLES, "ships")
TABLES = ("tracks", "granules", "segments", "sums", "patterns", "pattern_sums", *ADDED_BY)
RECORDS, GRIDS, PENDING, VISITS, LOST = "records", "exposure.zarr", "pending", "visits", "lost"
# Only the folder in it that bears the model's id is ours, so it is not among FOLDERS.
MODELS = "models"
# The partition of files that name no granule, and one with no rows: readers fail on a folder with no files.
UNNAMED, EMPTY = "unnamed", "empty"

_MONTH = rf"({'|'.join(PRODUCTS)})-(\d{{4}})-(0[1-9]|1[0-2])"
_PARTITION = f"({_MONTH}|{UNNAMED}|{EMPTY})"
_DAY = r"([0-2]\d|3[01])\.arrow"
_NAMES = {
    **dict.fromkeys(TABLES, rf"{_PARTITION}\.parquet"),
    RECORDS: _PARTITION,
    GRIDS: rf"{_PARTITION}|zarr\.json",
    PENDING: _PARTITION,
    VISITS: r"[0-9a-f]{16}\.json",
}
FOLDERS = tuple(_NAMES)
_IN_GROUP = r"(\w+/)?zarr\.json|\w+/c(/\d+)+"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Month:
    """One platform's month of a table: its file, and the month's first day."""

    path: Path
    platform: Platform
    first: date

    @classmethod
    def at(cls, path: Path) -> "Month | None":
        """None for the partitions that have no month."""
        if not (match := re.fullmatch(_MONTH, path.stem)):
            return None
        return cls(path, cast(Platform, match[1]), date(int(match[2]), int(match[3]), 1))

    @property
    def last(self) -> date:
        return (self.first + timedelta(31)).replace(day=1) - timedelta(1)

    @property
    def before(self) -> "Month":
        return self._holding(self.first - timedelta(1))

    @property
    def after(self) -> "Month":
        return self._holding(self.last + timedelta(1))

    @property
    def grids(self) -> Path:
        return self.path.parent.parent / GRIDS / self.path.stem

    def exists(self) -> bool:
        return exists(self.path)

    def of_table(self, table: str) -> "Month":
        return replace(self, path=public_file(self.path.parent.parent, table, self.path.stem))

    def _holding(self, day: date) -> "Month":
        return Month(self.path.with_stem(partition_of(self.platform, day)), self.platform, day.replace(day=1))


def partition_of(platform: str | None, time: date | None) -> str:
    return f"{platform}-{time.year}-{time.month:02d}" if platform and time else UNNAMED


def month_start(partition: str) -> datetime | None:
    match = re.fullmatch(_MONTH, partition)
    return datetime(int(match[2]), int(match[3]), 1, tzinfo=UTC) if match else None


def shifted(partition: str, time: datetime) -> str:
    """The same platform's partition at another time."""
    return partition_of(partition.partition("-")[0], time)


def neighbours(partition: str) -> list[str]:
    """The partitions of the month before and the month after."""
    start = month_start(partition)
    return [shifted(partition, start + timedelta(days)) for days in (-1, 31)] if start else []


def public_file(folder: Path, table: str, partition: str) -> Path:
    return folder / table / f"{partition}.parquet"


def record_file(folder: Path, platform: str | None, time: datetime | None) -> Path:
    """A file holds one platform's day: a file per granule would make half a million."""
    return folder.joinpath(RECORDS, partition_of(platform, time), f"{time.day if time else 0:02d}.arrow")


def pending_mark(folder: Path, partition: str) -> Path:
    return folder / PENDING / partition


def lost_folder(folder: Path, name: str) -> Path:
    """A new place for files that are about to be replaced."""
    return folder / LOST / f"{name}.{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"


def is_own(place: str, name: str) -> bool:
    """`place` is one of FOLDERS, or records/PARTITION."""
    return bool(re.fullmatch(_DAY if place.startswith(f"{RECORDS}/") else _NAMES[place], name))


def own(folder: Path, place: str) -> dict[str, files.Listed]:
    return {name: entry for name, entry in files.listing(folder / place).items() if is_own(place, name)}


def exists(path: Path) -> bool:
    """Whether a catalogue or a release has the partition of a table that this path names."""
    return path.exists() or holder(path) is not None


def partition_files(folder: Path, table: str) -> list[str]:
    """The names that a table's partitions have in a catalogue, in order."""
    if not (release := release_at(folder)):
        return list(own(folder, table))
    return sorted(name.partition("/")[2] for name in release.holders if name.startswith(f"{table}/"))


def strays(folder: Path, *places: str) -> list[str]:
    """What else is in these folders, or in all of them: a sync tool's conflicted copy, say."""
    if not places:
        found = strays(folder, *FOLDERS, *(f"{RECORDS}/{partition}" for partition in own(folder, RECORDS)))
        return found + [f"{STORE}/{name}" for name in strays_in(folder / STORE)]
    packed = set(release.holders.values()) if (release := release_at(folder)) else set()
    return [
        f"{place}/{name}"
        for place in places
        for name in files.listing(folder / place)
        if not is_own(place, name) and f"{place}/{name}" not in packed
    ]


def warn_of_strays(folder: Path, *places: str) -> None:
    for name in strays(folder, *places):
        _log.warning("%s is not one of the catalogue's files, and is not counted.", folder / name)


def check_outside(path: Path) -> None:
    """Refuse an output among a catalogue's own files, where it would be taken for one of them."""
    path = path if files.is_remote(path) else path.resolve()
    for part in (path, *path.parents):
        is_copy = part.parent.name == MODELS and re.search(r"-[0-9a-f]{12}$", part.name)
        is_ours = is_copy or part.name.lower() in (*FOLDERS, STORE, LOST, LOCK, FILE, "reviews")
        if is_ours and ((part.parent.parent if is_copy else part.parent) / FILE).exists():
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


def update_command(catalogue: str | Path, options: str = "") -> str:
    """The scan that brings a catalogue's granules up to date, from its own store or from one elsewhere."""
    if release_at(files.locate(catalogue)):
        return "A scan of the catalogue that this release came from"
    name, elsewhere = quote(str(catalogue)), not is_store(files.locate(catalogue) / STORE)
    return f"`cloudtracks scan --from {name} --out {name}{' --composites STORE' * elsewhere}{options}`"
