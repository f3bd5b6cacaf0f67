"""Model bundles: a folder with bundle.json and the weight files that it lists. No pickles."""

import hashlib
import json
import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from cloudtracks.detect.parameters import PARAMETERS
from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import FORMAT_VERSION, check_version
from cloudtracks.storage.files import replacing
from cloudtracks.storage.receipts import checksum

MANIFEST = "bundle.json"
WEIGHTS = "weights.safetensors"
UNKNOWN_RECIPE = "unknown"
STARTER = Path(__file__).parent / "starter"


class Manifest(BaseModel):
    """The content of bundle.json."""

    model_config = ConfigDict(frozen=True)

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    name: str = Field(pattern=r"^[\w.-]+$")
    kind: str = Field(description="Which detector runs the weights.")
    recipe: str = Field(description="The composite, stretch included, that the model learnt from.")
    trained_on: str = Field(description="The training data in words. Every catalogue repeats it.")
    parameters: dict[str, Any] = Field(default={}, description="Thresholds and whatever else sets results.")
    training: dict[str, Any] = Field(default={}, description="How the weights were made.")
    scores: dict[str, Any] = {}
    files: dict[str, str] = Field(default={}, description="SHA-256 of each weight file.")


@dataclass(frozen=True)
class Bundle:
    """A trained model: a folder with its weights, thresholds, recipe, training data and scores.

    Attributes:
        folder: Where bundle.json and the weight files are.
        manifest: The content of bundle.json.

    Example:
        ```python
        from cloudtracks import Bundle

        starter = Bundle.open()
        print(starter.model_id, starter.manifest.recipe)
        ```
    """

    folder: Path
    manifest: Manifest

    @property
    def model_id(self) -> str:
        """The name and a digest of all that decides what the model finds."""
        decisive = self.manifest.model_dump(include={"kind", "recipe", "parameters", "files"})
        digest = hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()
        return f"{self.manifest.name}-{digest[:12]}"

    def file(self, name: str) -> Path:
        """A file whose checksum has been verified."""
        if name not in self.manifest.files:
            raise CloudtracksError(f"{self.folder}: the bundle lists no {name}.")
        return self.folder / name

    @classmethod
    def open(cls, folder: Path | str | None = None) -> Self:
        """Open a bundle, and verify its values and checksums.

        Args:
            folder: The folder that holds bundle.json. Without one, the starter model is opened.

        Raises:
            CloudtracksError: The folder is not a bundle, or a file in it is missing or damaged.
        """
        folder = Path(folder or STARTER).expanduser().resolve()
        if folder.name == MANIFEST:
            folder = folder.parent
        manifest = read_manifest(folder / MANIFEST)
        if manifest.kind in PARAMETERS:
            validated(PARAMETERS[manifest.kind], manifest.parameters, folder / MANIFEST, "parameter")
        for name, expected in manifest.files.items():
            if Path(name).name != name or not (folder / name).is_file():
                raise CloudtracksError(f"{folder}: the bundle lacks {name}. Copy the whole folder again.")
            if checksum(folder / name) != expected:
                raise CloudtracksError(f"{folder / name}: wrong checksum. Copy the bundle again.")
        return cls(folder, manifest)

    @classmethod
    def seal(cls, folder: Path, manifest: Manifest, files: list[str]) -> Self:
        """Make a bundle of weight files that are already in `folder`."""
        manifest = manifest.model_copy(update={"files": {name: checksum(folder / name) for name in files}})
        with replacing(folder / MANIFEST) as partial:
            partial.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        return cls(folder, manifest)

    def check_still(self, model_id: str) -> None:
        """Raise unless this is the model that a scan began with."""
        if self.model_id != model_id:
            raise CloudtracksError(
                f"{self.folder} was replaced during the scan. Scan with a copy that stays as it is."
            )

    def __repr__(self) -> str:
        return f"<Bundle {self.model_id}: {self.manifest.kind}, for {self.manifest.recipe}, in {self.folder}>"


def read_manifest(path: Path) -> Manifest:
    if not path.is_file():
        raise CloudtracksError(f"{path.parent} is not a model bundle: give the folder that holds {MANIFEST}.")
    try:
        # Unlike the json module, this parser limits nesting, so whatever it reads can be written again.
        content = from_json((raw := path.read_bytes()).decode(json.detect_encoding(raw)))
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        raise CloudtracksError(f"{path} is not a bundle manifest ({cause}).") from error
    if not isinstance(content, dict) or "format_version" not in content:
        raise CloudtracksError(f"{path} is not a bundle manifest (it has no format_version).")
    check_version(validated(int, content["format_version"], path, "format_version"), path)
    return validated(Manifest, content, path)


def validated[T](model: type[T], content: object, path: Path, part: str = "field") -> T:
    """A manifest, or a part of one. An error names the file, the field and its value."""
    try:
        return TypeAdapter(model).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        field, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        value = "" if first["type"] in ("missing", "value_error") else reprlib.repr(first["input"])
        subject = " ".join(filter(None, (part, field, value)))
        cause = cause.replace("Unexpected keyword argument", "there is no such parameter")
        raise CloudtracksError(f"{path} has a bad {subject}: {cause}.") from error
