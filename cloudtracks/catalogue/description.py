"""catalogue.json: what a catalogue holds, and what made it."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field

from cloudtracks.catalogue.layout import FILE
from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import FORMAT_VERSION, check_version
from cloudtracks.storage.files import write_bytes

if TYPE_CHECKING:
    from cloudtracks.regions import Region


class Model(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    kind: str
    trained_on: str
    parameters: dict[str, Any]
    files: dict[str, str]


class Description(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    software_version: str = Field(default_factory=lambda: version("cloudtracks"))
    model: Model
    keeps_model: bool = Field(default=False, description="A copy of the model has been put in models/.")
    patterns: Model | None = Field(default=None, description="The pattern model, also copied to models/.")
    recipe: str
    channels: dict[str, str] = Field(default={}, description="What the red, green and blue columns measure.")
    oldest_method: int = Field(default=1, description="No granule was measured by an older one.")
    holds_simulated_data: bool = False
    settings: dict[str, Any] = Field(default={}, description="Those of the latest scan.")
    regions: dict[str, str] = Field(default={}, description="WKT of every region scanned so far.")

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        if not path.exists():
            raise CloudtracksError(f"{folder} is not a catalogue: it has no {FILE}.")
        try:
            text = path.read_text("utf-8-sig")
            check_version(json.loads(text)["format_version"], folder)
            # pydantic's own parser refuses nesting that it could not write back.
            return cls.model_validate_json(text)
        except RecursionError as error:
            raise CloudtracksError(f"{path} is nested too deeply to be a cloudtracks catalogue's.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise CloudtracksError(f"{path} is damaged, or is not a cloudtracks catalogue's.") from error

    def extended(self, folder: Path, wanted: "Description", regions: Sequence["Region"]) -> Self:
        """This catalogue's description once the `wanted` scan has joined it, if that may."""
        if (self.model.id, self.recipe) != (wanted.model.id, wanted.recipe):
            raise CloudtracksError(
                f"{folder} holds model {self.model.id} ({self.recipe}), and this scan uses "
                f"{wanted.model.id} ({wanted.recipe}). "
                "Run it with no --model to go on with the catalogue's, or give another --out."
            )
        if self.patterns and wanted.patterns and self.patterns.id != wanted.patterns.id:
            raise CloudtracksError(
                f"{folder} holds pattern model {self.patterns.id}, and this scan uses {wanted.patterns.id}. "
                "Run it with no --patterns to go on with the catalogue's, or give another --out."
            )
        shapes = dict(self.regions)
        for region in regions:
            if shapes.setdefault(region.name, region.geometry.wkt) != region.geometry.wkt:
                raise CloudtracksError(f"{folder} has another region named {region.name}. Rename the file.")
        latest = wanted.model_dump(include={"settings", "software_version"})
        latest["patterns"] = self.patterns or wanted.patterns
        return self.model_copy(update=latest | {"regions": shapes, "format_version": FORMAT_VERSION})

    def write(self, folder: Path) -> None:
        write_bytes(folder / FILE, f"{self.model_dump_json(indent=2)}\n".encode())
