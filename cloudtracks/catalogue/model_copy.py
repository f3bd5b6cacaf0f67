"""A catalogue's copy of its model: an ordinary bundle, in a folder that is named by the model's id."""

import logging
from pathlib import Path

from cloudtracks.catalogue.contents import release_at
from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.layout import MODELS, lost_folder
from cloudtracks.detect.bundle import MANIFEST, Bundle, read_manifest
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import is_remote, leftovers, write_bytes
from cloudtracks.storage.receipts import checksum

# The starter of release 0.1.0, whose catalogues keep no copy, and where a checkout still has it.
RELEASED_STARTER, RELEASED_BUNDLE = "tracer-starter-c376a054ca6e", "tests/released/bundle"

_log = logging.getLogger(__name__)


def is_starter(model_id: str) -> bool:
    """Whether it is the starter model of this or any other version."""
    return model_id.rpartition("-")[0] == "tracer-starter"


def copy_folder(catalogue: Path, model_id: str) -> Path:
    """The id keeps it apart from any bundles that the user has put in the catalogue."""
    return catalogue / MODELS / model_id


def copy_fault(catalogue: Path, about: Description) -> str | None:
    """What keeps a scan from using the copy, if anything does."""
    place = copy_folder(catalogue, about.model.id)
    if not (wrong := _wrong_files(place, about.model)):
        return None
    if not about.keeps_model:
        return f"{catalogue} has no copy of its model {about.model.id}"
    return _file_fault(place / wrong[0], "model")


def pattern_copy_report(catalogue: Path, about: Description) -> str | None:
    """What keeps a scan from using the copy of the pattern model, with its cure. No scan uses a release's."""
    if not about.patterns or release_at(catalogue):
        return None
    place = copy_folder(catalogue, about.patterns.id)
    if not (wrong := _wrong_files(place, about.patterns)):
        return None
    return f"{_file_fault(place / wrong[0], 'pattern model')}. Scan once with --patterns naming that bundle."


def copy_report(catalogue: Path, about: Description) -> str | None:
    """That fault, with its cure."""
    # A simulated history had no model to copy.
    if not about.model.files or not (fault := copy_fault(catalogue, about)):
        return None
    if release_at(catalogue):
        return f"{fault}."
    if about.model.id == Bundle.open().model_id:
        return f"{fault}. The next scan copies it from the installed starter."
    if about.model.id == RELEASED_STARTER:
        return (
            f"{fault}, the starter of release 0.1.0. Rescan into another --out with the installed one, "
            f"or scan once with `--model {RELEASED_BUNDLE}`, from a checkout of cloudtracks."
        )
    return f"{fault}. Scan once with --model naming that bundle."


def keep_copy(catalogue: Path, model: Model, bundle: Bundle) -> None:
    """Make or mend the copy, under the catalogue's lock. After a kill, the next call does the rest."""
    place = copy_folder(catalogue, model.id)
    for partial, _ in () if is_remote(place) else leftovers(place):
        partial.unlink()
    wrong, lost = _wrong_files(place, model), lost_folder(catalogue, model.id)
    for name in wrong:
        if (place / name).exists():  # It may be someone's edit.
            write_bytes(lost / name, (place / name).read_bytes())
            _log.warning("%s was edited or damaged, and is replaced. As it was: %s", place / name, lost)
        write_bytes(place / name, (bundle.folder / name).read_bytes())
    if wrong and _wrong_files(place, model):
        raise CloudtracksError(f"{bundle.folder} changed while it was being copied. Run the scan again.")


def _file_fault(file: Path, model: str) -> str:
    return f"{file}, of the catalogue's copy of its {model}, is {'damaged' if file.exists() else 'missing'}"


def _wrong_files(place: Path, model: Model) -> list[str]:
    """The manifest comes last, so that a folder is no bundle until its weights are there."""
    wrong = [
        name
        for name, expected in model.files.items()
        if not (place / name).exists() or checksum(place / name) != expected
    ]
    try:
        sound = Bundle(place, read_manifest(place / MANIFEST)).model_id == model.id
    except CloudtracksError:
        sound = False
    return wrong if sound else [*wrong, MANIFEST]
