"""What a row of a comparison amounts to, in a few words."""

from collections.abc import Mapping
from typing import Any

FEWEST_YEARS = 3
UNCHECKED = "detector unchecked"

# "Not fewer" is said only if a loss of this much is ruled out (%), or a gain as large.
_LARGE_PCT = 33


def verdict(row: Mapping[str, Any]) -> str:
    """`row` has the known columns of `compare`. Without `checked`, the detector is not mentioned."""
    if not row["years_before"]:
        return "nothing to compare"
    if "change_low_pct" not in row and "raw_change_low_pct" not in row:
        return "too little to tell"
    look = "fainter" if row.get("contrast_high_pct", 0) < 0 else ""
    if row.get("contrast_low_pct", 0) > 0:
        look = "brighter"
    if "change_low_pct" not in row:
        return f"{look}, cannot tell how many" if look else "cannot tell"
    low, high = row["change_low_pct"], row["change_high_pct"]
    if not low <= 0 <= high:
        single = row["years_before"] + row["years_after"] < FEWEST_YEARS
        words = ("lower that year", "higher that year") if single else ("fell", "rose")
        number = words[int(low > 0)]
    elif look == "fainter":
        return "fainter, not fewer" if low > -_LARGE_PCT else "fainter, not clearly fewer"
    elif look:
        return "brighter, not more" if high < _LARGE_PCT else "brighter, not clearly more"
    else:
        number = "no clear change"
    if not row.get("checked", True):
        return f"{number}, {UNCHECKED}"
    return f"{number}, and {look}" if look else number
