"""Open and compare catalogues that are already there."""

import shutil
from pathlib import Path

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.detect.bundle import Bundle

RELEASED_BUNDLE = Path(__file__).parent / "released" / "bundle"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def open_writer(folder):
    return CatalogueWriter(folder, Description.read(folder), [])


def variant(folder, name, min_score=0.9):
    """A bundle with the released starter's weights, and another id."""
    manifest = Bundle.open(shutil.copytree(RELEASED_BUNDLE, folder)).manifest
    changes = {"name": name, "parameters": manifest.parameters | {"min_score": min_score}}
    return Bundle.seal(folder, manifest.model_copy(update=changes), list(manifest.files))
