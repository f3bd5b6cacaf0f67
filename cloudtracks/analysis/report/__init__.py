"""One HTML page about a catalogue, with everything that it shows inside it."""

import shlex
from datetime import date
from pathlib import Path
from typing import Any

import pandas

from cloudtracks.analysis import wording
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.change import compare_periods
from cloudtracks.analysis.charts.kinds import PATTERN_CHARTS, charts_for
from cloudtracks.analysis.charts.parts import Chart
from cloudtracks.analysis.effects import cloud_effects, has_clouds
from cloudtracks.analysis.files import output
from cloudtracks.analysis.frequency import pattern_frequency
from cloudtracks.analysis.mapped import has_patterns, in_whole_months, mapped_ground
from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE
from cloudtracks.analysis.place_sheets import control_area_sheets
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.report import answer
from cloudtracks.analysis.report.page import Section, render
from cloudtracks.analysis.report.pictures import track_pictures
from cloudtracks.analysis.report.sample import Sample, sample_tracks
from cloudtracks.analysis.reviews.summary import review_sheet
from cloudtracks.analysis.selection import Catalogue
from cloudtracks.analysis.ships.results import ship_results
from cloudtracks.analysis.tracks import open_store
from cloudtracks.analysis.trends import rates
from cloudtracks.analysis.wording import Sheet
from cloudtracks.composites.store import STORE, CompositeStore, is_store
from cloudtracks.dates import Day, period
from cloudtracks.storage.files import is_remote

MAP_TRACKS = 30_000

_REWEIGHTED = (
    "Before and after are reweighted, so that both periods have the same mix of places, months, satellites "
    "and view angles. They therefore differ from the yearly rates below, which are plain totals over all "
    "that was seen."
)
_PATTERNS = (
    "Fish, flower, gravel and sugar are the patterns of trade-wind cloud that the scientists of Rasp et al. "
    "(2020) labelled. Here they are model-labelled. A frequency is a pattern's expected share of the ocean "
    "that was mapped, and a rate is over the ground under that pattern's masks."
)


def write_report(
    catalogue: Catalogue,
    out: str | Path,
    day: Day = GLOBAL_SULPHUR_RULE,
    baseline_years: int | None = None,
    *,
    composites: str | Path | None = None,
    **options: Any,
) -> None:
    """Write one self-contained HTML page: the change, charts, provenance and a map of the tracks.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        out: The page's file or s3:// address. One that has been edited is never replaced.
        day: The date to give the change at, if there are looks on both sides of it.
        baseline_years: How many years before `day` to compare with, as in `compare`.
        composites: The composite store for the tracks' pictures, if it has been moved.
        **options: Those of `Selection`, such as `regions`, `start` and `end`.

    Example:
        ```python
        write_report("catalogue", "report.html", regions="ne-pacific")
        ```
    """
    selection = Basis.of(catalogue, **options)
    question = Question(selection, period(day)[0], baseline_years)
    store = open_store(selection, composites) if composites or is_store(selection.folder / STORE) else None
    with output(out) as file:
        statuses = question.ledger["status"].value_counts().to_dict()
        yearly, sample = rates(selection, "year"), sample_tracks(selection, MAP_TRACKS)
        if observed := bool(sample.count or yearly["ocean_km2"].any()):
            sentences, change = _change(question)
            sections = _sections(question, change, yearly, sample, store)
        else:
            sentences, sections = [answer.why_empty(selection, statuses)], []
        page = render(
            sections,
            answers=sentences,
            selection=selection,
            about=selection.description,
            cautions=wording.cautions_for(selection),
            count=sample.count if observed else None,
            span=selection.span(date.min, date.max),
            granules=answer.count_statuses(statuses),
        )
        file.write_text(page, encoding="utf-8")


def _sections(
    question: Question,
    change: list[Sheet],
    yearly: pandas.DataFrame,
    sample: Sample,
    store: CompositeStore | None,
) -> list[Section]:
    selection = question.basis
    years = [wording.rate_sheet(yearly, selection)]
    rate_text = [
        *answer.unobserved_months(selection),
        *answer.why_counts_differ(selection, yearly, sample.count),
    ]
    clouds = [wording.effect_sheet(cloud_effects(selection), selection)] if has_clouds(selection) else []
    left = charts_for(question)
    zones = []
    if "eca" in left and left["eca"].numbers["change_pct"].notna().any():
        zones = control_area_sheets(left["eca"].numbers, question.control_periods)

    errors = [review_sheet(left["review"].numbers, selection)] if "review" in left else []
    ships = ship_results(selection)

    def charts(*names: str) -> dict[str, Chart]:
        return {name: left.pop(name) for name in names if name in left}

    return [
        Section("Before and after", [_REWEIGHTED] * len(change), change, charts("change")),
        Section("Rates", rate_text, years, charts("series", "season")),
        Section("Where", charts=charts("density"), track_map=_track_map(selection, sample, store)),
        Section("Emission control area", [], zones, charts("eca")),
        Section("Cloud properties", [], clouds, charts("clouds")),
        _patterns(selection, charts(*PATTERN_CHARTS)),
        Section("The detector's errors", [], errors, charts("recall", "review")),
        Section("Ships and winds", [], list(ships.sheets.values()), ships.charts),
        Section("Checks of a trend", charts=charts("coverage", "view", "contrast")),
        Section("Other charts", charts=left),
    ]


def _patterns(selection: Basis, charts: dict[str, Chart]) -> Section:
    heading = "Cloud patterns"
    if not has_patterns(selection):
        return Section(heading)
    ground = mapped_ground(selection)
    sheets = [wording.frequency_sheet(pattern_frequency(ground, ()), ground)]
    if in_whole_months(ground):
        sheets.append(wording.rate_sheet(rates(ground, "pattern"), ground))
    # The section's text says these once, in place of every table and chart.
    common = [wording.SAMPLING_ONLY, *(note for note in ground.warnings if note not in selection.warnings)]
    common += [wording.EXTRAPOLATED] * (wording.EXTRAPOLATED in sheets[0].cautions)
    return Section(heading, [_PATTERNS, " ".join(common)], sheets, charts, said=common)


def _change(question: Question) -> tuple[list[str], list[Sheet]]:
    selection = question.basis
    if not question.has_both_sides:
        return [answer.why_no_change(selection, question.day)], []
    periods, changes = question.periods, [question.change]
    if selection.by_default and len(selection.scanned) > 1:
        changes.append(compare_periods(periods, "region"))
    sheet = wording.change_sheet(frame := pandas.concat(changes), periods)
    sentences = answer.change_sentences(changes[0], sheet, periods)
    return sentences, [sheet] if frame.filter(like="change_pct").count().any() else []


def _track_map(selection: Basis, sample: Sample, store: CompositeStore | None) -> dict[str, Any] | None:
    if not sample.count:
        return None
    command = ["cloudtracks", "plot", _as_typed(selection.folder, "CATALOGUE")]
    if store and store.folder != selection.folder / STORE:
        command += ["--composites", _as_typed(store.folder, "STORE")]
    return {
        "rows": sample.rows(),
        "pictures": track_pictures(selection, sample.tracks, store) if store else {},
        "command": shlex.join(command),
        "complete": len(sample.tracks) == sample.count,
        "stored": bool(store),
    }


def _as_typed(path: Path, stand_in: str) -> str:
    """A page that is passed on must name no folder outside the working one, such as a home folder."""
    if is_remote(path):
        return str(path)
    if not (path := path.absolute()).is_relative_to(Path.cwd()) or ".." in path.parts:
        return stand_in
    return f"./{text}" if (text := path.relative_to(Path.cwd()).as_posix()).startswith(("-", "~")) else text
