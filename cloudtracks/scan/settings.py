"""What to scan. The command, the flow and the Python API all make one of these."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, ValidationInfo, field_validator, model_validator

from cloudtracks.dates import period
from cloudtracks.earthdata.retry import DEFAULT_POLICY, RetryPolicy
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import Collection, Platform, parse_collection
from cloudtracks.regions import each_region
from cloudtracks.settings import Settings
from cloudtracks.storage.files import is_remote, locate

# Terra's first light, and Aqua's launch.
_FIRST_DAY: dict[Platform, date] = {"terra": date(2000, 2, 24), "aqua": date(2002, 5, 4)}


# The first and last day to scan in one month.
type Days = tuple[date, date]
type Place = Annotated[Path, PlainValidator(lambda value: locate(str(value)))]


def _model(value: object) -> Path | str | None:
    return None if value is None else "starter" if value == "starter" else locate(str(value))


class ScanSettings(Settings):
    """What to scan, and how. Give `start` and `end`, or a `source`. None means the default.

    Attributes:
        out: The catalogue to make or add to: a folder or an s3:// address.
        start: The first day, month or year, in UTC, like `"2016-06-26"` or `2016`.
        end: The last, which is included.
        regions: One or several names, boxes (`"W,S,E,N"` in degrees) or polygon files. By default a search
            covers six stratocumulus regions, and a `source` is scanned whole.
        platforms: `"terra"`, `"aqua"` or both.
        source: Level 1B files, a composite store or a catalogue, to scan in place of NASA's archive.
        model: A model bundle's folder. The default is the catalogue's own model or, for a new catalogue, the
            starter. `"starter"` does the same, but refuses a catalogue of any other model than a starter.
        patterns: A bundle from `patterns train`, with which to map cloud patterns too, in finished granules
            as well. The default is the catalogue's own pattern model, if it has one.
        composites: The composite store. The default is `composites.zarr` in the catalogue.
        keep_composites: Whether to store composites, which take about 14 MB a granule.
        scratch: A local folder for downloads. The default is in the catalogue.
        workers: How many processes compute granules. The default is one for each core.
        scheduler: The address of a Dask scheduler, whose workers then do the granules.
        inference_batch: Images for each run of the network. The default is 4 on a GPU, and otherwise 1.
        collection: The MODIS collection, `"6.1"` or `"7"`.
        access: `"https"`, or `"s3"`, which works only inside AWS us-west-2.
        whole_files: Download whole files, and not just the bands in use.
        catch_up: Take only the months that are new, recent or hold failures. `end` may then be left out.
        hours: Start no new month after this many hours.
        downloads: How many files are fetched ahead of the workers.
        timeout_s: The seconds of silence that end a request. A search gets ten times as long.
        attempts: How many times a request is tried.

    Raises:
        CloudtracksError: A value is bad, or two do not go together.

    Example:
        ```python
        from cloudtracks.scan import ScanSettings

        june = ScanSettings(start="2016-06", end="2016-06", regions="ne-pacific", out="catalogue")
        ```
    """

    out: Place
    start: date | None = None
    end: date | None = None
    regions: tuple[str, ...] = ()
    platforms: tuple[Platform, ...] = ("terra", "aqua")
    source: Place | None = None
    model: Annotated[Path | Literal["starter"] | None, PlainValidator(_model)] = None
    patterns: Place | None = None
    composites: Place | None = None
    keep_composites: bool = True
    scratch: Place | None = None
    workers: int | None = Field(default=None, ge=1, le=512)
    scheduler: str | None = None
    inference_batch: int | None = Field(default=None, ge=1, le=64)
    collection: Collection = "6.1"
    access: Literal["https", "s3"] = "https"
    whole_files: bool = False
    catch_up: bool = False
    hours: float | None = Field(default=None, gt=0)
    downloads: int = Field(default=8, ge=1, le=64)
    timeout_s: float = Field(default=DEFAULT_POLICY.timeout_s, gt=0, le=3600)
    attempts: int = Field(default=DEFAULT_POLICY.attempts, ge=1, le=20)

    if TYPE_CHECKING:  # or mypy would take the fields' types for those of the arguments

        def __init__(self, **values: Any) -> None: ...

    @field_validator("start", "end", mode="before")
    @classmethod
    def _day(cls, value: Any, info: ValidationInfo) -> date | None:
        return None if value is None else period(value)[info.field_name == "end"]

    @field_validator("regions", mode="before")
    @classmethod
    def _regions(cls, value: Any) -> object:
        return [str(item) for item in each_region(value)]

    @field_validator("platforms", mode="before")
    @classmethod
    def _platforms(cls, value: Any) -> object:
        text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        return list(dict.fromkeys(text.lower().replace(",", " ").split())) or list(_FIRST_DAY)

    @field_validator("collection", mode="before")
    @classmethod
    def _collection(cls, value: Any) -> object:
        return parse_collection(value)

    @field_validator("access", mode="before")
    @classmethod
    def _access(cls, value: object) -> object:
        return str(value).strip().lower()

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not self.source and not (self.start and (self.end or self.catch_up)):
            raise CloudtracksError("Say what to scan: give --start and --end days, or --from a folder.")
        if self.start and self.end and self.start > self.end:
            raise CloudtracksError(f"The start day {self.start} is after the end day {self.end}: swap them.")
        if self.start and self.start > datetime.now(UTC).date():
            raise CloudtracksError(f"The start day {self.start} is in the future: give an earlier one.")
        first = min(_FIRST_DAY[platform] for platform in self.platforms)
        if self.end and self.end < first:
            names = " or ".join(platform.title() for platform in self.platforms)
            raise CloudtracksError(f"There is no {names} data before {first}: give a later end day.")
        if self.composites and not self.keep_composites:
            raise CloudtracksError("Give either --composites or --no-composites, not both.")
        if self.workers and self.scheduler:
            raise CloudtracksError("Give either --workers or --scheduler, not both.")
        if self.source and (self.catch_up or self.hours):
            raise CloudtracksError("--catch-up and --hours go month by month through a search: drop --from.")
        if self.scratch and is_remote(self.scratch):
            raise CloudtracksError(f"--scratch must be a local folder, not {self.scratch}.")
        return self

    def __repr__(self) -> str:
        given = {name: value for name, value in self if value != type(self).model_fields[name].default}
        shown = {name: str(v) if isinstance(v, Path | date) else v for name, v in given.items()}
        return f"ScanSettings({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    @property
    def bundle(self) -> Path | None:
        """The folder that `model` names, if it names one."""
        return None if isinstance(self.model, str) else self.model

    @property
    def policy(self) -> RetryPolicy:
        return RetryPolicy(self.attempts, self.timeout_s)

    def months(self) -> Iterator[Days]:
        """The first and last day to scan in each month that can have data."""
        assert self.start
        day = max(self.start, min(_FIRST_DAY.values()))
        end = min(self.end or date.max, datetime.now(UTC).date())
        while day <= end:
            following = (day.replace(day=28) + timedelta(4)).replace(day=1)
            yield day, min(following - timedelta(1), end)
            day = following
