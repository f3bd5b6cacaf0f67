"""What makes a folder a release: its catalogue.json says which of a few large files holds each partition.

Readers go on naming a partition by the path that it has in a catalogue, and look it up here.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, StringConstraints

from cloudtracks.errors import CloudtracksError

FILE = "catalogue.json"

_Within = Annotated[str, StringConstraints(pattern=r"^\w[\w.]*/\w[\w.-]*$")]


class Release(BaseModel, frozen=True):
    """Under `release` in catalogue.json. `holders` has the file for each of the catalogue's paths."""

    title: str
    authors: list[str]
    license: str
    holders: dict[_Within, _Within] = {}


def release_at(folder: Path) -> Release | None:
    """None for a catalogue, and for any other folder."""
    try:
        return _release(folder / FILE, stamp(folder / FILE))
    except (FileNotFoundError, NotADirectoryError):
        return None


def holder(path: Path) -> Path | None:
    """The file of a release that holds what a catalogue keeps at this path."""
    release = release_at(folder := path.parent.parent)
    name = release and release.holders.get(f"{path.parent.name}/{path.name}")
    return folder / name if name else None


def refuse_release(folder: Path, cause: str = "cannot be changed") -> None:
    if release_at(folder):
        raise CloudtracksError(f"{folder} is a release, which {cause}. Use the catalogue that it came from.")


@contextmanager
def reading_holder(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """A release has no records to rebuild a file from, and people may download only some of its years."""
    unreadable: tuple[type[Exception], ...] = (OSError, *damage)
    try:
        yield
    except FileNotFoundError as error:
        raise CloudtracksError(f"{path} is missing. Download it, or choose other years.") from error
    except unreadable as error:
        if getattr(error, "errno", None) or isinstance(error, PermissionError):  # Not a fault of the content.
            raise
        raise CloudtracksError(f"{path} is damaged. Download it again.") from error


def stamp(path: Path) -> tuple[int, float]:
    """Changes when the file is written again."""
    facts = path.stat()
    return facts.st_size, facts.st_mtime


@lru_cache(maxsize=16)
def _release(path: Path, stamp: object) -> Release | None:
    try:
        found = json.loads(path.read_text("utf-8-sig"))["release"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None  # Reading its description reports any damage.
    try:
        return Release.model_validate(found)
    except ValueError as error:
        raise CloudtracksError(f"{path} is damaged. Download it again.") from error
