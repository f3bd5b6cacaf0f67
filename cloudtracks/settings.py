"""The base of the frozen settings objects that commands, flows and the Python API share."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from cloudtracks.errors import CloudtracksError


class Settings(BaseModel):
    """None means the default, and a bad value raises a CloudtracksError."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            first, subject = error.errors()[0], type(self).__name__.removesuffix("Settings")
            given = "" if first["type"] == "missing" else f" {first['input']!r}"
            raise CloudtracksError(f"{subject} setting {first['loc'][0]}{given}: {first['msg']}.") from None
