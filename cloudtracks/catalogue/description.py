"""catalogue.json: what a catalogue holds, and what made it."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from cloudtracks.atomic import replacing
from cloudtracks.errors import CloudtracksError

FORMAT_VERSION = 1
FILE = "catalogue.json"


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
    recipe: str
    channels: dict[str, str] = Field(default={}, description="What the red, green and blue columns measure.")
    holds_simulated_data: bool = False
    settings: dict[str, Any] = Field(default={}, description="Those of the latest scan.")
    regions: dict[str, str] = Field(default={}, description="WKT of every region scanned so far.")

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        if not path.is_file():
            raise CloudtracksError(f"{folder} is not a catalogue: it has no {FILE}.")
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise CloudtracksError(f"{folder} was written by a newer cloudtracks. Upgrade to read it.")
            return cls.model_validate(content)
        except (ValueError, KeyError, TypeError) as error:
            raise CloudtracksError(f"{path} is damaged, or is not a cloudtracks catalogue's.") from error

    def write(self, folder: Path) -> None:
        with replacing(folder / FILE) as partial:
            partial.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
