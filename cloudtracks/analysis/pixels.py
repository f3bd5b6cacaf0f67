"""Go back from a catalogue's rows to its composites."""

from pathlib import Path
from typing import TYPE_CHECKING

from cloudtracks.analysis.selection import Selection
from cloudtracks.composites.store import STORE, CompositeStore, is_store
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage import files

if TYPE_CHECKING:
    from cloudtracks.composites.scene import Scene


def open_store(selection: Selection, composites: str | Path | None) -> CompositeStore:
    folder = files.locate(composites) if composites else selection.folder / STORE
    if not composites and not is_store(folder):
        raise CloudtracksError(
            f"{selection.folder} keeps no composites. If they lie elsewhere, give --composites."
        )
    return CompositeStore(folder)


def read_scene(store: CompositeStore, granule_id: str) -> "Scene":
    from cloudtracks.composites.groups import read_stored

    if not store.held(granule_id):
        raise CloudtracksError(f"{store.folder} has no composite of {granule_id}.")
    return read_stored(store, granule_id)
