"""The reviews' precision and recall as people read them: one frame, and its table and chart."""

import numpy as np
import pandas
import pyarrow as pa
from pyarrow import compute

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.framing import curve, new_chart
from cloudtracks.analysis.charts.parts import COLOURS, Chart, Panel
from cloudtracks.analysis.periods import Periods
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.reviews.scores import FEWEST_LINES, FEWEST_SCENES, review_scores
from cloudtracks.analysis.wording import VIEW_CLASSES, Sheet, marked, percent_text, percents_text
from cloudtracks.catalogue.reviews import read_reviews

_MEANING = (
    "Precision is the share of the catalogue's {0} that reviewers accepted. "
    "Recall is the share of the {0} that they saw which the catalogue has."
)
_TOO_FEW = (
    f"A value needs {FEWEST_LINES} lines in {FEWEST_SCENES} dealt scenes, and scenes from each of its years. "
    "`cloudtracks review` deals more."
)
_NONE = "No reviewed scene counts here, so precision and recall are unknown. See `cloudtracks review`."
_COLOURS = {"precision": COLOURS["both"], "recall": "#3f9f78"}


def review_summary(basis: Basis, periods: Periods | None = None) -> pandas.DataFrame:
    """`review_scores` of everything, of a comparison's two `periods`, of each year and of each view class.

    The column `by` is all, period, year or view, and `group` names the row.
    """
    parts = [review_scores(basis).assign(by="all", group="all")]
    if periods and len(spans := list(filter(None, periods.observed))) == 2:
        for side, (first, last) in zip(periods.sides, spans, strict=True):
            parts.append(review_scores(side).assign(by="period", group=f"{first} to {last}"))
    years, views = review_scores(basis, "year"), review_scores(basis, "view")
    parts.append(years.assign(by="year", group=years["year"].astype(str)))
    parts.append(views.assign(by="view", group=[VIEW_CLASSES[view] for view in views["view_class"]]))
    columns = ["by", "group", *parts[0].columns[:-2]]
    return pandas.concat([part[columns] for part in parts if len(part)], ignore_index=True)


def review_sheet(summary: pandas.DataFrame, basis: Basis) -> Sheet:
    """The table of a `review_summary`."""
    rows = [
        [
            f"view {row.group}" if row.by == "view" else row.group,
            *(f"{count:,}" for count in (row.scenes, row.lines)),
            percent_text(row.precision_pct, signed=False),
            percents_text(row.precision_low_pct, row.precision_high_pct, signed=False),
            percent_text(row.recall_pct, signed=False),
            percents_text(row.recall_low_pct, row.recall_high_pct, signed=False),
            percent_text(row.doubted_pct, signed=False),
        ]
        for row in summary.itertuples()
    ]
    header = ["", "scenes", "lines", "precision", "95% interval", "recall", "95% interval", "doubted"]
    title = f"Precision and recall by review, at scores from {basis.thresholds[basis.level]:g}"
    title = marked(title, basis)
    counted = int(summary["scenes"].iloc[0])
    notes = [_meaning(basis), *_notes(summary)] if counted else [_NONE]
    return Sheet(
        title, header, rows if counted else rows[:1], notes + _waiting(basis, counted), basis.warnings
    )


def review_chart(question: Question) -> Chart:
    """By year and by view angle. Its numbers are the `review_summary`."""
    basis = question.basis
    summary = review_summary(basis, question.periods if question.has_both_sides else None)
    years, views = (summary[summary["by"] == by] for by in ("year", "view"))
    panels = [
        _panel("By year", "", years, years["group"].to_numpy(int)),
        _panel("By view angle", "view zenith angle", views, np.arange(len(views))),
    ]
    caption = " ".join([_meaning(basis), "Bars are 95% intervals.", *_notes(summary)])
    instead = _TOO_FEW if summary["scenes"].any() else _NONE
    return new_chart(
        basis, "Precision and recall by review", panels, summary, caption=caption, columns=2, instead=instead
    )


def _panel(title: str, x_label: str, rows: pandas.DataFrame, x: np.ndarray) -> Panel:
    curves = []
    for (name, colour), shift in zip(_COLOURS.items(), (-0.1, 0.1), strict=True):
        columns = [f"{name}{end}_pct" for end in ("", "_low", "_high")]
        if rows[columns[0]].notna().any():
            curves.append(curve(name, colour, x + shift, rows, columns, style="points"))
    ticks = dict(list(zip(x.tolist(), rows["group"], strict=True))[:: len(x) // 8 + 1])
    x_range = (x.min() - 0.6, x.max() + 0.6) if len(x) else None
    return Panel(title, "%", curves, x_label, x_range, (0, 103), ticks, instead="Too little was reviewed.")


def _meaning(basis: Basis) -> str:
    return _MEANING.format("tracks" if basis.measure == "tracks" else "km of track")


def _notes(summary: pandas.DataFrame) -> list[str]:
    notes = ["Doubted lines count in neither."] if (summary["doubted_pct"] > 0).any() else []
    return notes + [_TOO_FEW] * bool(summary[["precision_pct", "recall_pct"]].isna().any(axis=None))


def _waiting(basis: Basis, counted: int) -> list[str]:
    reviews = read_reviews(basis.folder).items()
    finished = pa.array([name for name, own in reviews if any(one.finished for one in own)], pa.string())
    selected = basis.granules().filter(compute.field("inside") & compute.field("granule_id").isin(finished))
    if (left := len(selected) - counted) <= 0:
        return []
    return [
        f"Not counted: {left:,} finished scene{'s' * (left > 1)}. A scene counts once it has been dealt, and "
        "those that come before it in the deal are finished."
    ]
