"""Carry the catalogue's copy of its model into a release."""

from pathlib import Path

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.model_copy import copy_fault, copy_folder, copy_report
from cloudtracks.detect.bundle import MANIFEST, Manifest, read_manifest
from cloudtracks.errors import CloudtracksError
from cloudtracks.release.privacy import public_value
from cloudtracks.storage.files import write_bytes

# Nothing here counts towards the model's id.
_FREE_TEXT = ("trained_on", "training", "scores")


def copy_model(catalogue: Path, about: Description, out: Path) -> Manifest | None:
    """None if the catalogue never had a copy."""
    if copy_fault(catalogue, about):
        if about.keeps_model and (report := copy_report(catalogue, about)):
            raise CloudtracksError(report)
        return None
    source, target = (copy_folder(folder, about.model.id) for folder in (catalogue, out))
    manifest = read_manifest(source / MANIFEST)
    manifest = manifest.model_copy(update={key: public_value(getattr(manifest, key)) for key in _FREE_TEXT})
    for name in manifest.files:
        write_bytes(target / name, (source / name).read_bytes())
    write_bytes(target / MANIFEST, f"{manifest.model_dump_json(indent=2)}\n".encode())
    return manifest
