"""The part of a catalogue that an analysis looks at, and what its rates count."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import pyarrow as pa
import shapely

from cloudtracks.catalogue import sums
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import warn_of_strays
from cloudtracks.catalogue.reader import pending
from cloudtracks.catalogue.schemas import VIEW_CLASS_EDGES
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import PRODUCTS, Platform
from cloudtracks.regions import Region, each_region, parse_region
from cloudtracks.storage import files

if TYPE_CHECKING:
    from cloudtracks.analysis.basis import Basis

PLATFORMS = tuple(PRODUCTS)
SCORES = ("low", "medium", "high")
EVERYWHERE = Region(sums.ALL, shapely.box(-180, -90, 180, 90))

type Catalogue = str | Path | Selection

_YEARS = range(1990, 2051)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Month:
    """One platform's file of a table."""

    path: Path
    platform: Platform
    first: date

    @property
    def last(self) -> date:
        return (self.first + timedelta(31)).replace(day=1) - timedelta(1)

    def of_table(self, table: str) -> "Month":
        return replace(self, path=self.path.parent.parent / table / self.path.name)

    @property
    def before(self) -> "Month":
        return self._holding(self.first - timedelta(1))

    @property
    def after(self) -> "Month":
        return self._holding(self.last + timedelta(1))

    def _holding(self, day: date) -> "Month":
        path = self.path.with_name(f"{self.platform}-{day:%Y-%m}.parquet")
        return Month(path, self.platform, day.replace(day=1))


class Selection:
    """A catalogue, cut by place, time, platform, view angle and score.

    `regions` are names, boxes, polygon files or shapely areas. Without any, rates are of the scanned regions,
    and tracks are read from everywhere. `start` and `end` are days, months or years, both included. A rate is
    `measure` (km or tracks) `per` area (low-cloud or ocean). `score` picks one of the catalogue's three
    thresholds. It remembers what it has read, so make a new one after a scan.
    """

    def __init__(
        self,
        catalogue: str | Path,
        *,
        regions: Any = None,
        platforms: str | Sequence[str] | None = None,
        start: Day | None = None,
        end: Day | None = None,
        max_view: int | None = None,
        score: str = "low",
        measure: str = "km",
        per: str = "low-cloud",
    ) -> None:
        self.folder = files.locate(catalogue)
        with files.explained(self.folder):
            self.description = Description.read(self.folder)
            behind = pending(self.folder)
            warn_of_strays(self.folder, "tracks", "granules", "segments", "sums", "clouds")
        self.named_areas = sums.named_areas(self.description)
        self.scanned = {name: shapely.from_wkt(wkt) for name, wkt in self.description.regions.items()}
        self.thresholds = sums.score_thresholds(self.description)
        self.regions = self._regions(regions)
        self.platforms = choices("platform", platforms, PLATFORMS) or PLATFORMS
        self.start, self.end = period(start)[0] if start else None, period(end)[1] if end else None
        if self.start and self.end and self.start > self.end:
            raise CloudtracksError(f"The start {self.start} is after the end {self.end}: swap them.")
        for day in filter(None, (self.start, self.end)):
            check_day(day)
        if max_view not in (None, *VIEW_CLASS_EDGES):
            raise CloudtracksError(f"The view angle {max_view} is no class's edge: give 30, 45 or 55.")
        self.max_view = max_view
        self.level = SCORES.index(choice("score", score, SCORES))
        self.measure = choice("measure", measure, ("km", "tracks"))
        self.per = choice("area", per, ("low-cloud", "ocean"))
        self.memory: dict[object, Any] = {}
        self.ledgers: dict[Path, pa.Table] = {}
        self.basis: Basis | None = None
        if behind:
            _log.warning(
                "A scan is at work on %s, or was stopped there. Rates leave out its latest granules until a "
                "scan finishes.",
                behind[0] + (f" and {len(behind) - 1} more" if behind[1:] else ""),
            )

    @classmethod
    def of(cls, catalogue: Catalogue, **options: Any) -> "Selection":
        if isinstance(catalogue, Selection) and options:
            raise CloudtracksError("Give options to the Selection itself, not beside it.")
        return catalogue if isinstance(catalogue, Selection) else cls(catalogue, **options)

    def changed(self, **attributes: Any) -> Self:
        """A copy that shares what has been read."""
        other = copy(self)
        vars(other).update(attributes)
        return other

    @property
    def view_classes(self) -> int:
        return 1 + (VIEW_CLASS_EDGES.index(self.max_view) if self.max_view else len(VIEW_CLASS_EDGES))

    @property
    def numerator(self) -> str:
        return "track_km" if self.measure == "km" else "tracks"

    @property
    def denominator(self) -> str:
        return "ocean_km2" if self.per == "ocean" else "low_cloud_km2"

    def amount(self, name: str, level: int | None = None) -> str:
        """The sums' column for an area, or for the tracks or track_km that go with this denominator."""
        if name.endswith("km2"):
            return name
        return f"{'ocean_' * (self.per == 'ocean')}{name}_{self.level if level is None else level}"

    @property
    def method(self) -> int | None:
        return self.basis.method if self.basis else None

    @property
    def units(self) -> str:
        counted = "km of track" if self.measure == "km" else "tracks"
        return f"{counted} per million km² of {self.per.replace('-', ' ')}"

    @property
    def provenance(self) -> dict[str, Any]:
        return {"model_id": self.description.model.id, "simulated": self.description.holds_simulated_data}

    @property
    def area(self) -> shapely.Geometry:
        return shapely.union_all([region.geometry for region in self.regions or [EVERYWHERE]])

    def months(self, table: str, margin_days: int = 0) -> list[Month]:
        """A table's files that reach into the selection, in time order."""
        found, margin = [], timedelta(margin_days)
        with files.explained(self.folder):
            names = files.listing(self.folder / table)
        for name in names:
            if match := re.fullmatch(r"(terra|aqua)-(\d{4})-(\d\d)\.parquet", name):
                platform, first = cast(Platform, match[1]), date(int(match[2]), int(match[3]), 1)
                month = Month(self.folder / table / name, platform, first)
                after_start = not self.start or month.last + margin >= self.start
                before_end = not self.end or month.first - margin <= self.end
                if month.platform in self.platforms and after_start and before_end:
                    found.append(month)
        return sorted(found, key=lambda month: (month.first, month.platform))

    def read_each[T](self, months: Iterable[Month], read: Callable[[Month], T]) -> list[T]:
        def attempt(month: Month) -> T:
            with reading(month.path):
                return read(month)

        with ThreadPoolExecutor(16 if files.is_remote(self.folder) else min(pa.cpu_count(), 4)) as pool:
            return list(pool.map(attempt, months))

    def _regions(self, given: Any) -> list[Region]:
        regions = []
        for number, item in enumerate([] if given is None else each_region(given), 1):
            if isinstance(item, shapely.Geometry):
                if not (item.area and item.is_valid and EVERYWHERE.geometry.covers(item)):
                    raise CloudtracksError(f"Region {number} is not a valid lon/lat area within ±180°.")
                regions.append(Region(f"region-{number}", item))
                continue
            if (text := str(item).strip()).lower() == sums.ALL and isinstance(item, str):
                regions.append(EVERYWHERE)
            elif text in self.scanned and isinstance(item, str):
                regions.append(Region(text, self.scanned[text]))
            else:
                regions.append(parse_region(text))
        by_name: dict[str, Region] = {}
        for region in regions:
            if by_name.setdefault(region.name, region) != region:
                raise CloudtracksError(f"Two regions would be labelled {region.name!r}: rename one's file.")
        return list(by_name.values())


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        with files.explained(path):
            yield
    except pa.ArrowException as error:
        advice = "Delete it, and run `cloudtracks clouds`" if path.parent.name == "clouds" else None
        raise CloudtracksError(
            f"{path} is damaged. {advice or 'Run `cloudtracks verify --repair`'}."
        ) from error


def check_day(day: date) -> None:
    if day.year not in _YEARS:
        raise CloudtracksError(f"{day} is far from MODIS's years: give one from {_YEARS[0]} to {_YEARS[-1]}.")


def choices(subject: str, given: str | Sequence[str] | None, known: Sequence[str]) -> tuple[str, ...]:
    """Several of the known words, given as a list or with commas."""
    text = given if isinstance(given, str) else ",".join(given or ())
    return tuple(dict.fromkeys(choice(subject, word, known) for word in text.replace(",", " ").split()))


def choice(subject: str, given: str, known: Sequence[str]) -> str:
    if (word := re.sub(r"[\s_]+", "-", str(given).strip().lower())) not in known:
        raise CloudtracksError(f"There is no {subject} {given!r}: choose from {', '.join(known)}.")
    return word
