"""Results as people read them, in the terminal and in the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import pandas

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.completeness.sample import has_planted
from cloudtracks.analysis.mapped import WHOLLY
from cloudtracks.analysis.periods import Periods
from cloudtracks.analysis.selection import Selection
from cloudtracks.analysis.verdicts import FEWEST_YEARS
from cloudtracks.catalogue.model_copy import is_starter
from cloudtracks.catalogue.schemas import CLOUD_PROPERTIES, VIEW_CLASS_EDGES

VIEW_CLASSES = [
    f"{low}-{high}°" for low, high in zip((0, *VIEW_CLASS_EDGES), (*VIEW_CLASS_EDGES, 66), strict=True)
]
MONTHS = [f"{date(2000, month, 1):%b}" for month in range(1, 13)]
PROPERTIES = {name: text for name, (_, text) in CLOUD_PROPERTIES.items()} | {
    "liquid_fraction": "liquid cloud fraction (points)"
}

_LABELS: dict[str, Any] = {
    "region": str,
    "month": "{:%Y-%m}".format,
    "year": str,
    "season": lambda month: MONTHS[month - 1],
    "view_class": VIEW_CLASSES.__getitem__,
    "platform": str,
    "lon": "{:g}".format,
    "lat": "{:g}".format,
    "pattern": str,
    "filter": str,
    "property": PROPERTIES.__getitem__,
    "period": str,
    "background_re_um": "from {:g} µm".format,
    "age_h": "{:g}".format,
    "from_head_km": "from {} km".format,
}
_LEAST_MATCHED_PCT = 80
_TWO_WEEKS = "An interval needs looks in at least two different weeks."
_SHARES = "The last two columns are the area's share in the labelled regions, and there in their months."
SAMPLING_ONLY = "Intervals cover sampling and weather, and not the pattern model's own error."
EXTRAPOLATED = (
    "Results from outside the regions and months in which the patterns were labelled are extrapolations."
)


@dataclass(frozen=True)
class Sheet:
    """A table of text, with what to know before and after reading it.

    `cautions` are the notes that hold for the numbers wherever they are written.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    cautions: list[str]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        table = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in (self.header, *self.rows)]
        return "\n".join(
            [
                self.title,
                "",
                *(table if self.rows else ["Nothing was observed here."]),
                "",
                *self.notes,
                *self.cautions,
            ]
        )


def marked(title: str, selection: Selection) -> str:
    return f"SIMULATED. {title}" if selection.description.holds_simulated_data else title


def cautions_for(selection: Basis, of_tracks: bool = True) -> list[str]:
    """What a selection's rates leave out, and how far the model of its tracks can be trusted."""
    found = []
    if selection.by_default:
        found.append("Only the scanned regions are counted. `--region all` counts all that the granules saw.")
    found += selection.warnings
    if of_tracks and is_starter(selection.description.model.id):
        found.append("The starter model is unvalidated: it learnt from simulated tracks only.")
    return found


def rate_sheet(frame: pandas.DataFrame, selection: Basis) -> Sheet:
    anomalies = bool(frame["anomaly_pct"].notna().any())
    rows = [
        [number_text(row.tracks), number_text(area / 1e6, digits_for(area / 1e6))]
        + [
            number_text(row.rate, digits_for(row.rate), _why_no_rate(area, selection.mapped)),
            span_text(row.rate_low, row.rate_high, digits_for(row.rate)),
        ]
        + [percent_text(row.anomaly_pct), percents_text(row.anomaly_low_pct, row.anomaly_high_pct)]
        * anomalies
        for row, area in zip(frame.itertuples(), frame[selection.denominator], strict=True)
    ]
    header = ["tracks", "million km²", "rate", "95% interval"] + ["like for like", "95% interval"] * anomalies
    notes = ["A plain rate moves when the coverage does."]
    if anomalies:
        notes[0] += " Like for like sets each row against the others, with the same coverage."
    if anomalies and (frame["rate"].notna() & frame["anomaly_pct"].isna()).any():
        notes.append("A row with too few tracks on ground that others share has no like-for-like value.")
    if (frame["rate"].notna() & frame["rate_low"].isna()).any():
        notes.append(_TWO_WEEKS)
    title = f"Rate in {selection.units}, at scores from {selection.thresholds[selection.level]:g}"
    return _sheet(
        title + _observed(selection), frame, header, rows, notes, cautions_for(selection), selection
    )


def frequency_sheet(frame: pandas.DataFrame, ground: Basis) -> Sheet:
    anomalies = bool(frame["anomaly_pct"].notna().any())
    rows = [
        [
            number_text(row.mapped_km2 / 1e6, digits_for(row.mapped_km2 / 1e6)),
            number_text(
                row.frequency_pct / 100, ".1%", "too little mapped" if row.mapped_km2 > 0 else "not mapped"
            ),
            percents_text(row.frequency_low_pct, row.frequency_high_pct, signed=False),
            *[percent_text(row.anomaly_pct), percents_text(row.anomaly_low_pct, row.anomaly_high_pct)]
            * anomalies,
        ]
        for row in frame.itertuples()
    ]
    header = ["million km²", "frequency", "95% interval"] + ["like for like", "95% interval"] * anomalies
    notes = ["Patterns may overlap. A plain frequency moves when the coverage does."]
    if anomalies:
        notes.append("Like for like is relative to the pattern's other rows, with the same coverage.")
    if (frame["frequency_pct"].notna() & frame["frequency_low_pct"].isna()).any():
        notes.append(_TWO_WEEKS)
    title = f"Cloud patterns, as shares of the ocean that was mapped{_observed(ground)}"
    return _sheet(title, frame, header, rows, notes, cautions_for(ground, of_tracks=False), ground)


def _observed(selection: Basis) -> str:
    days = selection.span(date.min, date.max)
    return f", observed from {days[0]} to {days[1]}" if days else ""


def labelled_words(in_regions: float, in_months: float) -> str:
    """Where a result lies against the pattern model's labels, from its two labelled shares."""
    if pandas.isna(in_regions):
        return "-"
    if in_regions < WHOLLY:
        return "partly OUTSIDE" if in_regions else "OUTSIDE"
    if in_months < WHOLLY:
        return "partly OTHER MONTHS" if in_months else "OTHER MONTHS"
    return "inside"


def change_sheet(frame: pandas.DataFrame, periods: Periods) -> Sheet:
    selection, checked = periods.both, bool(frame["checked"].any())
    rows = [
        [
            f"{row.min_score:g}",
            *(number_text(rate, digits_for(row.rate_before)) for rate in (row.rate_before, row.rate_after)),
            percent_text(row.change_pct),
            percents_text(row.change_low_pct, row.change_high_pct),
            row.verdict,
            f"{row.years_before:.0f} + {row.years_after:.0f}",
            *[percent_text(row.raw_change_pct), _bracketed(row, "contrast")] * checked,
            percent_text(row.unadjusted_change_pct),
        ]
        for row in frame.itertuples()
    ]
    header = ["score from", "before", "after", "change", "95% interval", "verdict", "years"]
    header += ["raw", "contrast"] * checked + ["unadjusted"]
    notes = [
        f"Before and after are in {selection.units}.",
        "The change compares like places, calendar months, platforms and view angles; unadjusted does not.",
    ]
    found = frame[frame["raw_change_pct"].notna()]
    if (found["years_before"] + found["years_after"] < FEWEST_YEARS).any():
        notes.append("With one year on each side, a change cannot be told from one year's weather.")
    if (matched := found["matched_pct"].min()) < _LEAST_MATCHED_PCT:
        notes.append(f"As little as {matched:.0f}% of the later looks have earlier ones to compare with.")
    if (frame["raw_change_pct"].isna() & (frame["years_before"] > 0)).any():
        notes.append("A change needs 16 or more tracks on ground that both periods saw.")
    cautions = periods.notes + cautions_for(selection)
    if checked:
        notes += _correction_notes(found)
    elif len(found):
        cautions.append(f"The change may be the detector's. {not_covered(selection)}")
    return _sheet(_change_title(frame, periods), frame, header, rows, notes, cautions, selection)


def change_sentence(row: Any) -> str:
    """A row of `compare`, like "-25.0% (-33.0% to -16.0%), corrected from -46.0%: fell"."""
    parts = [_bracketed(row, "change")] * pandas.notna(row.change_pct)
    if row.checked and pandas.notna(row.raw_change_pct):
        parts.append(f"{'corrected from' if parts else 'uncorrected'} {percent_text(row.raw_change_pct)}")
    return ": ".join(filter(None, [", ".join(parts), row.verdict]))


def not_covered(selection: Selection, years: Sequence[int] = ()) -> str:
    """Why planted tracks cannot speak for a selection, or for these years of it, and the cure."""
    command = "`cloudtracks completeness`"
    if not has_planted(selection):
        return f"{command} measures what the detector misses."
    which = ", ".join(map(str, years)) or "these days"
    return f"Planted tracks do not cover all that is now scanned of {which}. {command} adds the rest."


def _correction_notes(found: pandas.DataFrame) -> list[str]:
    notes = [
        "The change and the later rate are corrected for what the detector missed; raw is not.",
        "Contrast is the change in the tracks' own brightness. Tracks that only faded count as still there.",
    ]
    if found["change_pct"].isna().any():
        notes.append("Where too few planted tracks like the catalogue's own came back, no change is given.")
    given = found[found["change_pct"].notna()]
    if given["precision_after_pct"].notna().any():
        notes.append("Where both periods were reviewed enough, the change also allows for false tracks.")
    elif len(given):
        notes.append("False tracks are not allowed for until both periods have been reviewed.")
    return notes


def effect_sheet(frame: pandas.DataFrame, selection: Selection) -> Sheet:
    rows = [
        [
            *(percent_text(row.change_pct), percents_text(row.change_low_pct, row.change_high_pct)),
            *(percent_text(row.null_pct), percents_text(row.null_low_pct, row.null_high_pct)),
            number_text(row.segments),
        ]
        for row in frame.itertuples()
    ]
    header = ["in tracks", "95% interval", "null", "95% interval", "segments"]
    notes = [
        "The null is the same line moved 50 km or more to the side. An interval needs two days of tracks."
    ]
    return _sheet(
        "Cloud in tracks, against the cloud on both sides", frame, header, rows, notes, [], selection
    )


def _sheet(
    title: str,
    frame: pandas.DataFrame,
    header: list[str],
    rows: list[list[str]],
    notes: list[str],
    cautions: list[str],
    selection: Selection,
) -> Sheet:
    keys = [name for name in frame.columns if name in _LABELS]
    labels: Sequence[Any] = list(zip(*(map(_LABELS[key], frame[key]) for key in keys), strict=True))
    names = [
        key.removesuffix("_class").removesuffix("_km").removesuffix("_re_um").replace("_", " ")
        for key in keys
    ]
    title = marked(title, selection)
    if "labelled_share" in frame:
        # The mark comes first, as a page may hide the end of a wide table.
        header = ["labels", *header, "in regions", "in months"]
        shares = zip(frame["labelled_share"], frame["labelled_season_share"], strict=True)
        rows = [
            [labelled_words(*own), *row, *(number_text(share, ".0%") for share in own)]
            for row, own in zip(rows, shares, strict=True)
        ]
        notes = [*notes, _SHARES]
        cautions = [SAMPLING_ONLY, *[EXTRAPOLATED] * bool(frame["extrapolated"].any()), *cautions]
    return Sheet(
        title, names + header, [[*own, *row] for own, row in zip(labels, rows, strict=True)], notes, cautions
    )


def _change_title(frame: pandas.DataFrame, periods: Periods) -> str:
    before, after = periods.observed
    if not (before and after):
        return f"Tracks before and after {periods.day}"
    title = f"Tracks from {after[0]} to {after[1]}, against {before[0]} to {before[1]}"
    if not (years := sorted({int(count) for count in frame["years_before"] if count})):
        return title
    return f"{title}: a baseline of {'up to ' * (len(years) > 1)}{years[-1]} year{'s' * (years[-1] > 1)}"


def _why_no_rate(area: float, by_pattern: bool) -> str:
    if pandas.isna(area):
        # A pattern may have no mask on ground that was observed.
        return "no ground under it" if by_pattern else "not observed"
    return "too little seen" if area else "no low cloud"


def digits_for(value: float) -> str:
    return ",.0f" if value >= 100 else ".3g"


def number_text(value: float, form: str = ",.0f", missing: str = "-") -> str:
    return missing if pandas.isna(value) else format(value, form)


def span_text(low: float, high: float, form: str) -> str:
    if pandas.isna(low) or pandas.isna(high):
        return "-"
    return (
        f"{low:{form if low < 100 else digits_for(low)}} to {high:{form if high < 100 else digits_for(high)}}"
    )


def percent_text(value: float, signed: bool = True) -> str:
    """A change has a sign, and a share has none."""
    return "-" if pandas.isna(value) else f"{value:{'+' * signed}z,.1f}%"


def _bracketed(row: Any, name: str) -> str:
    """A percentage with its interval."""
    value = row.change_pct if name == "change" else getattr(row, f"{name}_change_pct")
    span = percents_text(getattr(row, f"{name}_low_pct"), getattr(row, f"{name}_high_pct"))
    return percent_text(value) + f" ({span})" * (span != "-")


def percents_text(low: float, high: float, signed: bool = True) -> str:
    if pandas.isna(low) or pandas.isna(high):
        return "-"
    return f"{percent_text(low, signed)} to {percent_text(high, signed) if high < 1e5 else 'any'}"
