"""Clear an earlier demo out of a folder, and nothing else."""

from collections.abc import Iterable
from pathlib import Path

from cloudtracks import storage
from cloudtracks.catalogue import description, grids, layout
from cloudtracks.catalogue.records import partitions, read_records
from cloudtracks.composites.store import STORE
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import is_marked
from cloudtracks.receipts import would_be_lost

_NOTICE = "The catalogue and pictures here are simulated. Nothing was observed."


def make_room(out: Path, pictures: Iterable[str]) -> Path:
    """Where the catalogue goes. Everything is checked before anything is removed."""
    catalogue, notice = out / "catalogue", out / "SIMULATED.txt"
    with storage.explained(out):
        if notice.exists() and notice.read_bytes().strip() != _NOTICE.encode():
            raise would_be_lost(notice)
        for path in (out / name for name in pictures):
            if path.exists() and not is_marked(path):
                raise would_be_lost(path)
        if (catalogue / description.FILE).exists():
            if not notice.exists() or not _is_simulated(catalogue):
                raise CloudtracksError(
                    f"{catalogue} is not a demo's, and the demo would replace it. Choose another --out."
                )
            _remove(catalogue)
        storage.write_bytes(notice, f"{_NOTICE}\n".encode())
    return catalogue


def _is_simulated(catalogue: Path) -> bool:
    description.Description.read(catalogue)
    months = (read_records(catalogue, name, ["simulated"]) for name in partitions(catalogue))
    return not any(False in month["simulated"].to_pylist() for month in months)


def _remove(catalogue: Path) -> None:
    """Files beside the catalogue's own folders, such as a report, stay."""
    places = [catalogue / name for name in (*layout.FOLDERS, STORE)]
    others = [catalogue / name for name in layout.strays(catalogue)]
    for store in (catalogue / STORE, catalogue / grids.STORE):
        others += [group / name for group in store.glob("*/") for name in layout.strays_in_group(group)]
    others += [path for place in places for path in place.rglob("[._]*")]  # Listings leave these out.
    # What a killed write or a file browser leaves is nobody's work.
    if others := [path for path in others if path.suffix != ".partial" and path.name != ".DS_Store"]:
        raise would_be_lost(others[0])
    for place in (*places, catalogue / description.FILE):
        storage.remove(place)
