"""Open and compare catalogues that are already there."""

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.writer import CatalogueWriter


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def open_writer(folder):
    return CatalogueWriter(folder, Description.read(folder), [])
