"""The tables and summaries that a release carries. One more takes an entry in TABLES or SUMMARIES."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas
import pyarrow as pa

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.completeness.recall import recall_frame
from cloudtracks.analysis.completeness.sample import has_planted
from cloudtracks.analysis.effects import still_valid
from cloudtracks.analysis.frequency import pattern_frequency
from cloudtracks.analysis.mapped import has_patterns
from cloudtracks.analysis.reviews.scores import has_reviews
from cloudtracks.analysis.reviews.summary import review_summary
from cloudtracks.analysis.reviews.tally import REVIEWED, tally_table
from cloudtracks.analysis.ships.rows import has_ships
from cloudtracks.analysis.ships.statistics import ship_shares
from cloudtracks.analysis.trends import rates
from cloudtracks.catalogue import schemas
from cloudtracks.catalogue.layout import Month
from cloudtracks.release.privacy import public_ledger
from cloudtracks.ships.schemas import IDENTIFYING, SCHEMAS
from cloudtracks.ships.tables import ShipTables


@dataclass(frozen=True)
class Table:
    """A folder of the catalogue with a file for each platform and month. One that is absent is passed over.

    Attributes:
        about: A sentence for the README.
        years: How many go into one file. Zenodo takes 100 files.
        shape: The kind of geometry, if it is GeoParquet.
        public: What may be published of some rows from the file at this path, in the same columns.
        withheld: Columns that are published as null.
        gather: For a folder that is not kept by month: gives all its rows, which go into one file.
        as_stored: Keep the columns that the files have, and add `platform` and `month`. Otherwise the
            files of an older version are given the schema's.
    """

    name: str
    schema: pa.Schema
    about: str
    years: int = 5
    shape: str | None = None
    public: Callable[[pa.Table, Path], pa.Table] = lambda rows, path: rows
    withheld: Sequence[str] = ()
    gather: Callable[[Path], pa.Table] | None = None
    as_stored: bool = False


@dataclass(frozen=True)
class Summary:
    """A CSV file. Both functions get the whole catalogue, and `applies` says if that has anything for it."""

    file: str
    about: str
    compute: Callable[[Basis], pandas.DataFrame]
    applies: Callable[[Basis], bool] = lambda whole: True


def _current_clouds(rows: pa.Table, path: Path) -> pa.Table:
    """Rows from before a rescan would join the wrong segments."""
    return still_valid(rows, month) if (month := Month.at(path)) else rows


_ALL_YEARS = 100
_SHIP_TABLES = {
    "ships": "A row for each track, with its ship or the reason why it has none.",
    "ages": "The age of the exhaust in each segment of a track that has a ship.",
    "passages": "A row for each ship that an overpass saw under way, with or without a track.",
    "links": "Pairs of Terra's and Aqua's sightings of one track.",
}
TABLES = (
    Table("tracks", schemas.TRACKS, "A row for each track and overpass.", 1, "LineString"),
    Table(
        "granules",
        schemas.GRANULES,
        "A row for each granule that was looked for, with its footprint and what came of it.",
        shape="Polygon",
        public=lambda rows, path: public_ledger(rows),
    ),
    Table("segments", schemas.SEGMENTS, "A row for every 10 km of track, from head to tail."),
    Table(
        "sums",
        schemas.SUMS,
        "The area seen and the track in it. Each `area` is a table of its own: never add two together.",
        as_stored=True,
    ),
    Table(
        "patterns",
        schemas.PATTERNS,
        "A row for each mapped granule and cloud pattern, with its model-labelled mask.",
        shape="Polygon",
    ),
    Table(
        "pattern_sums",
        schemas.PATTERN_SUMS,
        "As `sums`, for the ground that was mapped, with a row for each `pattern` that lay over it.",
        as_stored=True,
    ),
    Table(
        "clouds",
        schemas.CLOUDS,
        "Cloud properties in and beside the tracks, with four rows for each segment.",
        public=_current_clouds,
    ),
    Table(
        "planted",
        schemas.PLANTED,
        "Tracks that were planted to measure what the detector misses.",
        _ALL_YEARS,
    ),
    Table("reviewed", REVIEWED, "What reviewers made of a random sample of scenes.", gather=tally_table),
)
SUMMARIES = (
    Summary("rates-by-year.csv", "What `cloudtracks stats` gives.", lambda whole: rates(whole, "year")),
    Summary("rates-by-month.csv", "The same with `--by month`.", lambda whole: rates(whole, "month")),
    Summary(
        "patterns-by-year.csv",
        "The frequency of each cloud pattern, as `cloudtracks stats --patterns` gives it.",
        lambda whole: pattern_frequency(whole, "year"),
        has_patterns,
    ),
    Summary(
        "patterns-by-place.csv",
        "The same with `--by cell`.",
        lambda whole: pattern_frequency(whole, "cell"),
        has_patterns,
    ),
    Summary(
        "patterns-by-season.csv",
        "The same with `--by season`.",
        lambda whole: pattern_frequency(whole, "season"),
        has_patterns,
    ),
    Summary(
        "rates-by-pattern.csv",
        "The rate of tracks under each cloud pattern.",
        lambda whole: rates(whole, "pattern"),
        has_patterns,
    ),
    Summary(
        "recall.csv",
        "The share of the planted tracks that came back, by their traits.",
        lambda whole: recall_frame(whole)[0],
        has_planted,
    ),
    Summary(
        "ship-shares.csv",
        "The share of ships under low cloud that made a track, by year and type.",
        lambda whole: ship_shares(whole, ["year", "type"]),
        has_ships,
    ),
    Summary(
        "review-scores.csv",
        "The detector's precision and recall, by those reviews.",
        review_summary,
        has_reviews,
    ),
)


def ship_tables(catalogue: Path, identities: bool) -> list[Table]:
    """Without the rows that a rescan has outdated, which would join the wrong tracks."""
    held = ShipTables(catalogue)

    def current(rows: pa.Table, path: Path) -> pa.Table:
        return held.current(month, rows) if (month := Month.at(path)) else rows

    withheld = {} if identities else IDENTIFYING
    return [
        Table("overpasses", SCHEMAS["overpasses"], "What the four tables below were made from.", _ALL_YEARS),
        *(
            Table(name, SCHEMAS[name], about, _ALL_YEARS, public=current, withheld=withheld.get(name, ()))
            for name, about in _SHIP_TABLES.items()
        ),
    ]
