"""The composite store: a Zarr group per granule, which xarray opens."""

import json
import shutil
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import FORMAT_VERSION, check_version
from cloudtracks.modis.names import GranuleName
from cloudtracks.storage.files import (
    explained,
    files_under,
    is_remote,
    leftovers,
    listing,
    remove,
    write_bytes,
    write_files,
)
from cloudtracks.storage.locks import locked

STORE = "composites.zarr"

_METADATA = "zarr.json"


def is_store(folder: Path) -> bool:
    # In a bucket, `is_file` would take a refused request for an absent file.
    return (folder / _METADATA).exists()


def strays_in(folder: Path) -> list[str]:
    """What a store's folder holds that is not ours, such as a sync tool's copy of a group."""
    return [name for name in listing(folder) if name != _METADATA and not _is_group(name)]


def _is_group(text: str) -> bool:
    return bool((name := GranuleName.parse(text)) and name.granule_id == text)


class CompositeStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            attributes = json.loads((folder / _METADATA).read_bytes())["attributes"]
            check_version(attributes["cloudtracks_format_version"], folder)
            self.recipe = attributes["recipe"]
        except (
            FileNotFoundError,
            NotADirectoryError,
            ValueError,
            KeyError,
            TypeError,
            RecursionError,
        ) as error:
            raise CloudtracksError(f"{folder} is not a cloudtracks composite store.") from error

    @classmethod
    def for_recipe(cls, folder: Path, recipe: str) -> "CompositeStore":
        """Open the store, making it if there is none. One store holds one recipe."""
        if not is_store(folder):
            attributes = {"cloudtracks_format_version": FORMAT_VERSION, "recipe": recipe}
            root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
            with locked(_staging(folder) / "lock"):
                if not is_store(folder):
                    for partial, name in () if is_remote(folder) else leftovers(folder):
                        if name == _METADATA:
                            partial.unlink()  # a killed scan's
                    write_bytes(folder / _METADATA, json.dumps(root).encode())
        store = cls(folder)
        if store.recipe != recipe:
            raise CloudtracksError(
                f"{folder} holds {store.recipe} composites, but the model needs {recipe}. "
                "Scan the L1B files into another store."
            )
        return store

    def location(self, granule_id: str) -> str:
        """What zarr and xarray open."""
        return str(self.folder / granule_id)

    def ids(self) -> list[str]:
        return [name for name in listing(self.folder) if _is_group(name)]

    def names(self, wanted: Callable[[GranuleName], bool] = bool) -> list[GranuleName]:
        """The granules held, with their production times where their metadata can be read."""
        listed = [name for text in self.ids() if (name := GranuleName.parse(text)) and wanted(name)]
        found: list[GranuleName] = []
        with ThreadPoolExecutor(16 if is_remote(self.folder) else 1) as pool:
            for some in batched(listed, 1000):  # `map` makes all its futures at once.
                found += pool.map(lambda name: self.held(name.granule_id) or name, some)
        return found

    def held(self, granule_id: str) -> GranuleName | None:
        try:
            return _source((self.folder / granule_id / _METADATA).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, RecursionError):
            return None

    def put(self, granule_id: str, files: Mapping[str, bytes]) -> None:
        """Make these files a granule's group, unless that holds a newer production. It is whole or absent."""
        with explained(self.folder):
            self._put(granule_id, files)

    def _put(self, granule_id: str, files: Mapping[str, bytes]) -> None:
        target, name = self.folder / granule_id, _source(files[_METADATA])

        if target.is_file() or self._is_foreign(target):
            raise CloudtracksError(f"{target} is not a composite of ours, and would be lost. Move it.")

        def outdated() -> bool:
            return bool(name and (held := self.held(granule_id)) and held.version > name.version)

        if is_remote(self.folder):
            # A bucket cannot rename, so the group's metadata is removed first and written last.
            with locked(self.staging / f"{granule_id}.lock") as check:
                if not outdated():
                    remove(target / _METADATA)
                    write_files(target, {key: files[key] for key in files if key != _METADATA})
                    check()
                    write_bytes(target / _METADATA, files[_METADATA])
            return
        staging = self.staging / uuid.uuid4().hex
        try:
            write_files(staging / "new", files)
            with locked(self.staging / "lock"):
                if not outdated():
                    if target.exists():
                        for other in set(files_under(target)) - files.keys():  # They are not ours.
                            (staging / "new" / other).parent.mkdir(parents=True, exist_ok=True)
                            shutil.copy2(target / other, staging / "new" / other, follow_symlinks=False)
                        target.rename(staging / "old")
                    (staging / "new").rename(target)
        finally:
            remove(staging)

    def _is_foreign(self, group: Path) -> bool:
        """Metadata that cannot be read is taken for ours, damaged."""
        try:
            return (
                not {"source", "recipe"}
                & json.loads((group / _METADATA).read_bytes()).get("attributes", {}).keys()
            )
        except (FileNotFoundError, ValueError, AttributeError, RecursionError):
            return False

    @property
    def staging(self) -> Path:
        return _staging(self.folder)


def _staging(folder: Path) -> Path:
    folder = folder.resolve()
    if is_remote(folder) and not folder.name:  # The store is a whole bucket.
        return folder / ".partial"
    return folder.with_name(f".{folder.name}.partial")


def _source(metadata: bytes) -> GranuleName | None:
    return GranuleName.parse(json.loads(metadata)["attributes"]["source"])
