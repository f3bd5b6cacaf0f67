"""Changes by place as people read them: the cells of the map, and the zones of the control area."""

from typing import Any

import pandas

from cloudtracks.analysis.periods import Periods
from cloudtracks.analysis.wording import (
    Sheet,
    cautions_for,
    digits_for,
    marked,
    not_covered,
    number_text,
    percent_text,
    percents_text,
)
from cloudtracks.analysis.zones import BAND

_SIGNIFICANT = {True: "yes", False: "no"}


def cell_sheet(cells: pandas.DataFrame, periods: Periods) -> Sheet:
    rows = [
        [f"{row.lon:g}", f"{row.lat:g}", *_change(row), _SIGNIFICANT.get(row.significant, "-")]
        for row in cells.itertuples()
    ]
    header = ["lon", "lat", "before", "after", "change", "95% interval", "significant"]
    notes = [
        "Significant allows for the number of cells. A cell with too few tracks has no change.",
        correction_note(cells, periods),
    ]
    return _titled("Tracks in each cell", header, rows, notes, periods)


def control_area_sheets(zones: pandas.DataFrame, periods: Periods) -> list[Sheet]:
    """Inside against outside, and then each distance from the edge."""
    header, bands = ["before", "after", "change", "95% interval"], zones["zone"] == BAND
    rows = [[row.zone, *_change(row), row.verdict] for row in zones[~bands].itertuples()]
    notes = [
        "Outside reaches 800 km from the edge. The last row sets the two against each other, as a ratio."
    ]
    notes += [correction_note(zones, periods)] * bool(zones["raw_change_pct"].count())
    whole = _titled("Tracks in and around eca-pacific", ["zone", *header, "verdict"], rows, notes, periods)
    rows = [
        [
            f"{'deeper' if pandas.isna(row.from_km) else f'{row.from_km:.0f}'} to {row.to_km:.0f}",
            *_change(row),
        ]
        for row in zones[bands].itertuples()
    ]
    return [whole, Sheet("By distance from the edge. Inside is negative", ["km", *header], rows, [], [])]


def correction_note(rows: pandas.DataFrame, periods: Periods) -> str:
    """Whether the changes of cells or zones allow for the detector."""
    given = rows[rows["raw_change_pct"].notna()]
    if given["correction"].notna().any():
        return "The change in each place is corrected for what the detector missed in the area as a whole."
    if given["change_pct"].isna().any():
        return "Too few planted tracks came back to tell a change from one in the detector."
    return f"The detector is unchecked. {not_covered(periods.both)}"


def _change(row: Any) -> list[str]:
    rates = [number_text(rate, digits_for(rate)) for rate in (row.rate_before, row.rate_after)]
    return [*rates, percent_text(row.change_pct), percents_text(row.change_low_pct, row.change_high_pct)]


def _titled(
    title: str, header: list[str], rows: list[list[str]], notes: list[str], periods: Periods
) -> Sheet:
    selection = periods.both
    title = marked(f"{title}, {periods}".rstrip(", "), selection)
    notes = [f"Before and after are in {selection.units}.", *notes]
    return Sheet(title, header, rows, notes, periods.notes + cautions_for(selection))
