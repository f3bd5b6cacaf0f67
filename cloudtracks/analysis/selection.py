"""The part of a catalogue that an analysis looks at, and what its rates count."""

import logging
import re
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any, Self

import shapely
from pyarrow import compute

from cloudtracks.catalogue import sums
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import TABLES, Month, update_command, warn_of_strays
from cloudtracks.catalogue.reader import list_months, pending
from cloudtracks.catalogue.schemas import KINDS, VIEW_CLASS_EDGES
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import FORMAT_VERSION
from cloudtracks.modis.names import PRODUCTS
from cloudtracks.regions import Region, each_region, parse_region
from cloudtracks.storage import files

PLATFORMS = tuple(PRODUCTS)
SCORES = ("low", "medium", "high")
EVERYWHERE = Region(sums.ALL, shapely.box(-180, -90, 180, 90))

type Catalogue = str | Path | Selection

# The sum that each measure counts, and its words.
_MEASURES = {
    "km": ("track_km", "km of track"),
    "tracks": ("tracks", "tracks"),
    "area": ("track_km2", "km² of track"),
}
_YEARS = range(1990, 2051)
_log = logging.getLogger(__name__)


class Selection:
    """A catalogue, cut by place, time, platform, view angle and score.

    Every analysis takes these options, or a `Selection` in place of the catalogue.

    Args:
        catalogue: A catalogue's folder or s3:// address.
        regions: One or several names, boxes (`"W,S,E,N"` in degrees), polygon files or shapely areas.
            `"all"` is everywhere. Without any, rates are of the scanned regions, and tracks are read from
            everywhere.
        platforms: `"terra"`, `"aqua"` or, by default, both.
        start: The first year, month or day, in UTC, like `2016` or `"2016-06-26"`.
        end: The last, which is included.
        max_view: Leave out view zenith angles from 30, 45 or 55 degrees up.
        score: `"low"`, `"medium"` or `"high"`: which of the catalogue's three score thresholds a track
            has to reach.
        measure: What a rate counts: `"km"` of track, `"tracks"`, or their `"area"` in km².
        per: The area that a rate is divided by: `"low-cloud"` or `"ocean"`.
        pattern: `"fish"`, `"flower"`, `"gravel"`, `"sugar"` or `"none"`: keep only the tracks, or the
            ground, under that cloud pattern. `rates`, `pattern_frequency` and the functions that read or
            export tracks take it. Comparisons, maps, plots and reports refuse it.

    Example:
        ```python
        pacific = Selection("catalogue", regions="ne-pacific", start=2016, end="2020-06")
        monthly, tracks = rates(pacific, by="month"), read_tracks(pacific)
        ```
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
        pattern: str | None = None,
    ) -> None:
        self.folder = files.locate(catalogue)
        with files.explained(self.folder):
            self.description = Description.read(self.folder)
            behind = pending(self.folder)
            warn_of_strays(self.folder, *TABLES)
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
        self.measure = choice("measure", measure, list(_MEASURES))
        if self.measure == "area":
            self.need_current_format("track area")
        self.per = choice("area", per, ("low-cloud", "ocean"))
        # Whether sums are of the ground that was mapped for patterns, and not of all that was seen.
        self.mapped = False
        self.pattern: str | None = None
        if pattern is not None:
            kinds = {kind.lower(): kind for kind in KINDS}
            self.pattern = kinds[choice("pattern", pattern, list(kinds))]
            self.need_patterns()
        if behind:
            _log.warning(
                "A scan is at work on %s, or was stopped there. Rates leave out its latest granules until a "
                "scan finishes.",
                behind[0] + (f" and {len(behind) - 1} more" if behind[1:] else ""),
            )

    def __repr__(self) -> str:
        options = {
            "regions": [region.name for region in self.regions],
            "platforms": self.platforms != PLATFORMS and list(self.platforms),
            "start": self.start and str(self.start),
            "end": self.end and str(self.end),
            "max_view": self.max_view,
            "score": SCORES[self.level],
            "measure": self.measure,
            "per": self.per,
            "pattern": self.pattern,
        }
        given = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"Selection({str(self.folder)!r}{given})"

    @classmethod
    def of(cls, catalogue: Catalogue, **options: Any) -> "Selection":
        if isinstance(catalogue, Selection) and options:
            raise CloudtracksError("Give options to the Selection itself, not beside it.")
        return catalogue if isinstance(catalogue, Selection) else cls(catalogue, **options)

    def changed(self, **attributes: Any) -> Self:
        """A copy with other values, which are not checked."""
        other = copy(self)
        vars(other).update(attributes)
        return other

    def once[T](self, key: Hashable, work: Callable[[], T]) -> T:
        """A `Basis` keeps the result under this key. A selection follows the catalogue as it grows."""
        return work()

    def need_current_format(self, wanted: str) -> None:
        if self.description.format_version < FORMAT_VERSION:
            raise CloudtracksError(
                f"{self.folder} is at an older format, which has no sums of {wanted}. "
                f"{update_command(self.folder)} adds them."
            )

    def refuse_pattern(self) -> None:
        if self.pattern:
            raise CloudtracksError("Only rates, frequencies and lists of tracks can be cut by pattern.")

    def need_patterns(self) -> None:
        if not self.description.patterns:
            command = update_command(self.folder, " --patterns BUNDLE")
            raise CloudtracksError(f"{self.folder} has no cloud patterns. {command} adds them.")

    @property
    def sums_table(self) -> str:
        return "pattern_sums" if self.mapped else "sums"

    @property
    def totals(self) -> list[str]:
        """The sums that a result gives beside its rate."""
        return list(dict.fromkeys(("tracks", "track_km", self.numerator, "ocean_km2", "low_cloud_km2")))

    @property
    def view_classes(self) -> int:
        return 1 + (VIEW_CLASS_EDGES.index(self.max_view) if self.max_view else len(VIEW_CLASS_EDGES))

    @property
    def numerator(self) -> str:
        return _MEASURES[self.measure][0]

    @property
    def denominator(self) -> str:
        return "ocean_km2" if self.per == "ocean" else "low_cloud_km2"

    def amount(self, name: str, level: int | None = None) -> str:
        """The sums' column for an area seen, or for an amount of track that goes with this denominator."""
        if not name.startswith("track"):
            return name
        return f"{'ocean_' * (self.per == 'ocean')}{name}_{self.level if level is None else level}"

    @property
    def units(self) -> str:
        return f"{_MEASURES[self.measure][1]} per million km² of {self.per.replace('-', ' ')}"

    @property
    def provenance(self) -> dict[str, Any]:
        about = self.description
        mapper = {"pattern_model_id": about.patterns.id} if self.mapped and about.patterns else {}
        return {"model_id": about.model.id, **mapper, "simulated": about.holds_simulated_data}

    @property
    def area(self) -> shapely.Geometry:
        return shapely.union_all([region.geometry for region in self.regions or [EVERYWHERE]])

    @property
    def in_time(self) -> compute.Expression:
        """A filter for the rows of the selected days."""
        tests = compute.scalar(True)
        if self.start:
            tests &= compute.field("time") >= datetime.combine(self.start, time.min, UTC)
        if self.end:
            tests &= compute.field("time") <= datetime.combine(self.end, time.max, UTC)
        return tests

    def months(self, table: str, margin_days: int = 0) -> list[Month]:
        """A table's files that reach into the selection, in time order."""
        margin = timedelta(margin_days)
        return [
            month
            for month in self.once(("months", table), lambda: list_months(self.folder, table))
            if month.platform in self.platforms
            and month.last + margin >= (self.start or date.min)
            and month.first - margin <= (self.end or date.max)
        ]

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
