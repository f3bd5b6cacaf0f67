"""What `--from` names: a composite store, or a folder whose files may be granules."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from cloudtracks.catalogue import description, layout
from cloudtracks.composites.store import STORE, is_store
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.l1b import GRANULE_MAGIC, packing_of
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.storage.files import is_remote

_SUFFIXES = {".hdf", ".hdf4", ".h4", ".he4"}
# What NASA's ordering service puts in the name of a file that it has cut down or reprojected.
_SUBSET = re.compile(r"\.ps[a-z]*_\d+", re.IGNORECASE)


@dataclass
class Found:
    """A `store`, or files: `granules` claim by their names to be so, and `others` may be by content."""

    store: Path | None = None
    granules: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def find_source(settings: ScanSettings) -> Found:
    """A catalogue stands for its store, which --composites names if it is kept elsewhere."""
    source, elsewhere = settings.source, settings.composites
    assert source
    files = Found() if is_remote(source) or is_store(source) else _find_files(source)
    if files.granules:
        return files
    stores = [source, source / STORE]
    if (is_catalogue := (source / description.FILE).exists()) and elsewhere:
        # A rescan into another catalogue may name a store that has nothing to do with this one.
        stores.insert(0 if source.resolve() == settings.out.resolve() else len(stores), elsewhere)
    if store := next(filter(is_store, stores), None):
        return Found(store)
    if files.others:
        return files
    if is_catalogue:
        cause = f"{elsewhere} is not a composite store" if elsewhere else f"{source} holds no composite store"
        advice = "Give --composites STORE to say where the catalogue's store is."
        if settings.patterns:
            advice += " With no store, give --start and --end in place of --from, to download its days again."
        raise CloudtracksError(f"{cause}. {advice}")
    others = "L1B files must be in a folder" if is_remote(source) else "it holds no L1B granule"
    raise CloudtracksError(
        " ".join([f"{source} is not a composite store, and {others}.", *files.passed_over[:3]])
    )


def _find_files(source: Path) -> Found:
    """At any depth. Hidden files, stores and catalogues are not looked at."""
    if not source.exists():
        raise CloudtracksError(f"{source} does not exist: give a folder of L1B files or a composite store.")
    files = [source] if source.is_file() else []
    for folder, inner, names in source.walk(follow_symlinks=True):
        if description.FILE in names and "tracks" in inner:  # The user may keep downloads in a catalogue.
            inner[:] = [name for name in inner if name not in (*layout.FOLDERS, layout.LOST, layout.MODELS)]
            names.remove(description.FILE)
        inner[:] = [name for name in inner if not name.startswith(".") and not name.endswith(".zarr")]
        files += [folder / name for name in names if not name.startswith(".")]
    found, unlikely = Found(), []
    for path in sorted(files):
        named, suffix = GranuleName.parse(path.name), path.suffix.lower()
        if named and _SUBSET.search(path.name):
            found.passed_over.append(f"{path.name} is a subset. Only whole granules can be scanned.")
        elif path == source or suffix in _SUFFIXES or (named and suffix == ".nc"):
            found.granules.append(path)
        elif (start := _start_of(path)).startswith(GRANULE_MAGIC):
            (found.granules if named else found.others).append(path)
        elif packing := packing_of(start):
            found.passed_over.append(f"{path.name} is {packing}. Unpack it to scan it.")
        else:
            unlikely.append(f"{path.name} is not an HDF4 or netCDF-4 file.")
    found.passed_over += unlikely  # Last, so that a summary shows the others.
    return found


def _start_of(path: Path) -> bytes:
    if not path.is_file():  # A pipe would never answer.
        return b""
    try:
        with path.open("rb") as file:
            return file.read(512)
    except PermissionError:
        return GRANULE_MAGIC[0]  # Opening it as a granule names the cause.
