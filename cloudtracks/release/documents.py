"""What a release says of itself: its README, its model card and its STAC collection."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import jinja2
import pyarrow as pa

from cloudtracks.analysis.wording import Sheet
from cloudtracks.catalogue import schemas
from cloudtracks.catalogue.checksums import CHECKSUMS
from cloudtracks.catalogue.contents import Release
from cloudtracks.catalogue.daily import GRID_UNITS
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.model_copy import is_starter
from cloudtracks.catalogue.status import Status
from cloudtracks.detect.bundle import Manifest
from cloudtracks.regions import LABELLED_REGIONS
from cloudtracks.release.credit import citation, licence_address
from cloudtracks.release.grids import Grids, meaning
from cloudtracks.release.tables import Summary, Table
from cloudtracks.storage.files import files_under, write_bytes
from cloudtracks.training.markdown import plain

_TYPES = {"double": "float64", "float": "float32", "binary": "WKB"}
_MEDIA = {
    ".parquet": "application/vnd.apache.parquet",
    ".nc": "application/netcdf",
    ".csv": "text/csv",
    ".json": "application/json",
    ".md": "text/markdown",
    ".cff": "application/yaml",
    "": "text/plain",
}


@dataclass(frozen=True)
class Facts:
    """`tables` have the schemas that they were published with. `warnings` are those of `stats`."""

    release: Release
    status: Status
    manifest: Manifest | None
    grids: Grids
    first_year: int
    tables: list[tuple[Table, pa.Schema]]
    summaries: list[Summary]
    warnings: list[str]
    frequencies: Sheet | None = None

    @property
    def span(self) -> tuple[datetime, datetime]:
        """From the first granule's start to the last one's end."""
        assert self.status.first and self.status.last
        return self.status.first, self.status.last + timedelta(minutes=5)

    @property
    def abstract(self) -> str:
        status, platforms = self.status, " and ".join(map(str.title, self.grids.platforms))
        found = (
            f"It lists {status.n_tracks:,} ship tracks in {status.granules['ok']:,} MODIS granules of "
            f"{platforms}, from {status.first:%Y-%m-%d} to {status.last:%Y-%m-%d}, with the area of ocean "
            "and of low cloud that was seen."
        )
        return " ".join([*cautions(status.description, self.manifest), found])


def cautions(about: Description, manifest: Manifest | None) -> list[str]:
    """What no one may use the data without knowing. Every file that has room for them repeats them."""
    found = []
    if about.holds_simulated_data:
        found.append("This release holds SIMULATED data, wholly or in part, and says nothing of real ships.")
    if is_starter(about.model.id):
        found.append(
            "Its tracks were found by the starter model, which learnt from simulated tracks only and is "
            "unvalidated: its rates of missed and false tracks in real scenes are not established."
        )
    elif manifest and manifest.scores.get("simulated") is True:
        found.append("Its model was trained and scored on simulated data, wholly or in part.")
    return found


def column_table(schema: pa.Schema) -> str:
    lines = ["| Column | Type | Unit | Meaning |", "|---|---|---|---|"]
    for column in schema:
        kind = str(column.type).split("[")[0].split("<")[0]
        units, text = (column.metadata[key].decode() for key in (b"units", b"description"))
        lines.append(f"| `{column.name}` | {_TYPES.get(kind, kind)} | {units} | {text} |")
    return "\n".join(lines)


def write_documents(folder: Path, facts: Facts) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("cloudtracks.release", "pages"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters |= {
        "plain": lambda text: plain(str(text)).replace("#", r"\#"),
        "columns": column_table,
        "meaning": meaning,
        "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    }
    about = facts.status.description
    values = vars(facts) | {
        "about": about,
        "cautions": cautions(about, facts.manifest),
        "is_starter": is_starter(about.model.id),
        "licence_address": licence_address(facts.release),
        "schemas": schemas,
        "units": GRID_UNITS,
        "labelled_regions": LABELLED_REGIONS,
        "version": version("cloudtracks"),
    }
    for name in ("README.md", "MODEL_CARD.md"):
        write_bytes(folder / name, pages.get_template(f"{name}.jinja").render(values).encode())
    write_bytes(folder / "CITATION.cff", citation(facts.release, facts.abstract).encode())
    collection = _collection(facts, [*sorted(files_under(folder)), CHECKSUMS])
    write_bytes(folder / "collection.json", f"{json.dumps(collection, indent=2)}\n".encode())


def _collection(facts: Facts, names: list[str]) -> dict[str, Any]:
    """Its files are its own assets, as items would be a file each. Extensions cannot be validated offline."""
    release = facts.release
    return {
        "type": "Collection",
        "stac_version": "1.1.0",
        "id": "-".join(re.findall(r"[a-z0-9]+", release.title.lower())) or "ship-tracks",
        "title": release.title,
        "description": facts.abstract,
        "keywords": ["ship tracks", "MODIS", *["simulated"] * facts.status.description.holds_simulated_data],
        "license": release.license,
        "providers": [{"name": name, "roles": ["producer"]} for name in release.authors],
        "extent": {
            "spatial": {"bbox": [facts.grids.bounds]},
            "temporal": {"interval": [[f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in facts.span]]},
        },
        "summaries": {"platform": facts.grids.platforms, "instruments": ["modis"]},
        "links": [
            {"rel": "root", "href": "./collection.json", "type": _MEDIA[".json"]},
            {"rel": "describedby", "href": "./README.md", "type": _MEDIA[".md"]},
            {"rel": "license", "href": licence_address(release), "type": "text/html"},
        ],
        "assets": {path.name: _asset(path) for path in map(PurePosixPath, names)},
    }


def _asset(path: PurePosixPath) -> dict[str, Any]:
    role = "data" if path.suffix in (".parquet", ".nc", ".csv") else "metadata"
    return {
        "href": f"./{path}",
        "type": _MEDIA.get(path.suffix, "application/octet-stream"),
        "roles": ["model" if path.parts[0] == "models" else role],
    }
