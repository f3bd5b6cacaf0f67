"""Days, months and years as people type them."""

import re
from datetime import UTC, date, datetime, timedelta

from cloudtracks.errors import CloudtracksError

type Day = str | int | date


def period(given: Day) -> tuple[date, date]:
    """The first and last day of a year, a month or a day."""
    if isinstance(given, date):
        day = given.date() if isinstance(given, datetime) else given
        return day, day
    match = re.fullmatch(r"\s*([12]\d{3})(?:[-/.](0?[1-9]|1[0-2]))?\s*", str(given))
    if not match:
        return parse_day(str(given)), parse_day(str(given))
    first = date(int(match[1]), int(match[2] or 1), 1)
    return first, (first + timedelta(31 if match[2] else 366)).replace(day=1) - timedelta(1)


def parse_day(text: str) -> date:
    """Year first, or with the month in words. 01/02/2020 means two different days, so it is refused."""
    cleaned = re.sub(r"[\s,./_\u2010-\u2015-]+", "-", re.sub(r"[T ]00:00(:00)?Z?$", "", text.strip()))
    layouts = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y")
    for layout in {7: ("%Y%j",), 8: ("%Y%m%d",)}.get(len(cleaned), ()) if cleaned.isdigit() else layouts:
        try:
            day = datetime.strptime(cleaned, layout).replace(tzinfo=UTC).date()
        except ValueError:
            continue
        if layout != "%Y%j" or f"{day:%Y%j}" == cleaned:
            return day
    raise CloudtracksError(f"'{text}' is not a day that exists, written year first: give it like 2016-06-26.")
