"""What the report says in words: the change in a sentence, and what was and was not observed."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import pandas

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.periods import Periods
from cloudtracks.analysis.trends import rates
from cloudtracks.analysis.wording import MONTHS, Sheet, percent_text
from cloudtracks.catalogue.reader import list_months
from cloudtracks.lines import runs

_ANSWER = ("verdict", "change", "95% interval")
_FINDINGS = {
    "fell": "fell after {day}",
    "rose": "rose after {day}",
    "no clear change": "shows no clear change at {day}",
    "lower that year": "was lower in the year after {day}, which may be that year's weather",
    "higher that year": "was higher in the year after {day}, which may be that year's weather",
}


def change_sentences(frame: pandas.DataFrame, sheet: Sheet, periods: Periods) -> list[str]:
    """One for each region of the `frame`, whose rows are the first of the `sheet`, in the sheet's words."""
    selection, day, found = periods.both, periods.day, []
    if not all(periods.observed) and len(selection.other_days):
        return [f"No change can be given at {day}, as the two sides were measured by different methods."]
    subject = f"rate of {'simulated ' * selection.description.holds_simulated_data}ship tracks"
    for row, cells in zip(frame.itertuples(), sheet.rows, strict=False):
        if row.min_score == selection.thresholds[selection.level]:
            where = f" in {row.region}" * (frame["region"].nunique() > 1)
            verdict, change, interval = (cells[sheet.header.index(name)] for name in _ANSWER)
            size = f"{change} like for like, with a 95% interval of {interval}"
            if pandas.notna(row.correction):
                size += f", corrected from {percent_text(row.raw_change_pct)} for what the detector missed"
            found.append(
                sentence(subject + where, day, verdict, size * bool(pandas.notna(row.change_low_pct)))
            )
    return found


def sentence(subject: str, day: date, verdict: str, size: str) -> str:
    """A verdict that says more than its finding does is quoted whole."""
    if verdict == "nothing to compare":
        return f"No change in the {subject} can be given at {day}, as the two sides share no looks."
    if verdict == "too little to tell":
        return f"There is too little data to tell whether the {subject} changed at {day}."
    if not size:
        return f"No change in the {subject} can be given at {day} (verdict: {verdict})."
    first = verdict.partition(",")[0]
    quoted = f" (verdict: {verdict})" * (verdict not in _FINDINGS)
    if first not in _FINDINGS:
        return f"The change in the {subject} at {day} is {size}{quoted}."
    return f"The {subject} {_FINDINGS[first].format(day=day)}: {size}{quoted}."


def why_no_change(selection: Basis, day: date) -> str:
    """For a selection that was observed on one side of the day only."""
    side = "before that day" if (selection.days >= day).all() else "from that day on"
    return f"No change can be given at {day}, as the selection has no looks {side}."


def why_empty(selection: Basis, statuses: Mapping[str, int]) -> str:
    """For a selection in which nothing was observed."""
    if not (months := list_months(selection.folder, "granules")):
        return "The catalogue is empty: no granule has been scanned."
    if statuses:
        return f"The selection is empty: its granules ({count_statuses(statuses)}) show none of its ocean."
    platforms = " and ".join(sorted({month.platform.title() for month in months}, reverse=True))
    span = _months_from(*(np.datetime64(month.first, "M") for month in (months[0], months[-1])))
    return f"The selection is empty: none of the catalogue's granules ({platforms}, {span}) falls in it."


def count_statuses(statuses: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {status}" for status, number in statuses.items())


def why_counts_differ(selection: Basis, yearly: pandas.DataFrame, count: int) -> list[str]:
    """The table's rows are rounded, so this adds up what a reader would."""
    if (tabled := int(yearly["tracks"].round().sum())) == count:
        return []
    reasons = {
        "A track has to lie at least half in low cloud.": selection.per == "low-cloud",
        "A track counts at its middle, and a 1° cell on a region's edge counts in part.": selection.regions,
        "It counts once in each region.": len(selection.regions) > 1,
        "The view angle is that at its middle.": selection.max_view,
        "Its day is that of its granule's start.": selection.start or selection.end,
        "Granules of an older method are left out.": len(selection.other_method),
    }
    given = [reason for reason, applies in reasons.items() if applies]
    text = (
        f"The top of this page counts all {count:,} tracks that touch the selection. Those in this table add "
        f"up to {tabled:,}, because a rate takes its tracks and its area from the same ground."
    )
    return [" ".join([text, *given])]


def unobserved_months(selection: Basis) -> list[str]:
    """A sentence for each region, and one for each satellite that missed other months too."""
    frame, found, listed = rates(selection, ["month", "platform"]), [], selection.months("granules")
    if not listed:
        return []
    frame = frame.assign(seen=frame["ocean_km2"] > 0)
    first, last = selection.start or listed[0].first, selection.end or listed[-1].first
    months = np.arange(np.datetime64(first, "M"), np.datetime64(last, "M") + np.timedelta64(1, "M"))
    for region, rows in frame.groupby("region", sort=False):
        where = f" in {region}" * (len(selection.regions) > 1)
        where += " by the newest method" * bool(len(selection.other_method))
        seen = {
            platform: np.isin(months, rows["month"][rows["seen"] & (rows["platform"] == platform)].to_numpy())
            for platform in selection.platforms
        }
        by_any = np.any(list(seen.values()), axis=0)
        if by_any.all():
            some = "Every month from" if len(months) > 1 else "Only"
            found.append(f"{some} {_months_from(months[0], months[-1])} was observed{where}.")
        else:
            found.append(f"Months that were not observed{where}: {name_months(months, ~by_any)}.")
        for platform, own in seen.items():
            if by_any.any() and not own.any():
                found.append(f"{platform.title()} observed nothing{where}.")
            elif (missed := by_any & ~own).any():
                found.append(
                    f"Months that only {platform.title()} missed{where}: {name_months(months, missed)}."
                )
    return found


def name_months(months: np.ndarray, chosen: np.ndarray) -> str:
    """`months` follow each other. Those that are chosen are named in runs."""
    return ", ".join(_months_from(months[start], months[stop - 1]) for start, stop in runs(chosen))


def _months_from(first: np.datetime64, last: np.datetime64) -> str:
    days: Sequence[date] = sorted({first.item(), last.item()})
    return " to ".join(f"{MONTHS[day.month - 1]} {day.year}" for day in days)
