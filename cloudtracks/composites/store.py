"""The composite store: a Zarr group per granule, which xarray opens."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from cloudtracks.atomic import replacing
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName

FORMAT_VERSION = 1

_METADATA = "zarr.json"


def is_store(folder: Path) -> bool:
    return (folder / _METADATA).is_file()


class CompositeStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            attributes = json.loads((folder / _METADATA).read_bytes())["attributes"]
            version, self.recipe = attributes["cloudtracks_format_version"], attributes["recipe"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CloudtracksError(f"{folder} is not a cloudtracks composite store.") from error
        if version > FORMAT_VERSION:
            raise CloudtracksError(f"{folder} was written by a newer cloudtracks. Upgrade to read it.")

    @classmethod
    def for_recipe(cls, folder: Path, recipe: str) -> "CompositeStore":
        """Open the store, making it if there is none. One store holds one recipe."""
        if not is_store(folder):
            attributes = {"cloudtracks_format_version": FORMAT_VERSION, "recipe": recipe}
            with replacing(folder / _METADATA) as partial:
                partial.write_text(
                    json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})
                )
        store = cls(folder)
        if store.recipe != recipe:
            raise CloudtracksError(
                f"{folder} holds {store.recipe} composites, but the model needs {recipe}. "
                "Scan the L1B files into another store."
            )
        return store

    def names(self) -> list[GranuleName]:
        """The granules held, with their production times where their metadata can be read."""
        found = (
            self.held(path.name) or GranuleName.parse(path.name) for path in sorted(self.folder.iterdir())
        )
        return [name for name in found if name]

    def held(self, granule_id: str) -> GranuleName | None:
        try:
            metadata = json.loads((self.folder / granule_id / _METADATA).read_bytes())
            return GranuleName.parse(metadata["attributes"]["source"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    @contextmanager
    def replacing(self, granule_id: str) -> Iterator[Path]:
        """Yield a folder beside the store that is then moved in, so that a group is whole or absent."""
        staging, target = self.staging / uuid.uuid4().hex, self.folder / granule_id
        try:
            yield staging / "new"
            with FileLock(self.staging / "lock"):
                if target.exists():
                    target.rename(staging / "old")
                (staging / "new").rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    @property
    def staging(self) -> Path:
        folder = self.folder.resolve()
        return folder.with_name(f".{folder.name}.partial")
