"""Days, months and years as people type them. Every day is a UTC day."""

import calendar
import logging
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time

from cloudtracks.errors import CloudtracksError

type Day = str | int | date

# Each shape of text, once its separators are hyphens, and what it may mean. strptime alone is too lax:
# it would take 2016-06 for the sixth day of the year.
_LAYOUTS = {
    r"[12]\d{3}": ("%Y",),
    r"[12]\d{5}": ("%Y%m",),
    r"a?\d{7}": ("%Y%j", "a%Y%j"),
    r"\d{8}": ("%Y%m%d",),
    r"\d{4}-\d{3}": ("%Y-%j",),
    r"[12]\d{3}-\w+": ("%Y-%m", "%Y-%b", "%Y-%B"),
    r"\w+-[12]\d{3}": ("%m-%Y", "%b-%Y", "%B-%Y"),
    r"\d{4}-\w+-\w+": ("%Y-%m-%d", "%Y-%b-%d", "%Y-%B-%d"),
    r"\w+-\w+-\d{4}": ("%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"),
}
_CLOCK = re.compile(r"(.+?\d)(?:t(\d\d.*)|[ ,_]+(\d\d?:.*))")
_log = logging.getLogger(__name__)


def period(given: Day) -> tuple[date, date]:
    """The first and last day of a year, a month or a day. A time stands for the UTC day that it is in."""
    if isinstance(given, datetime) and given == given:  # pandas' NaT is a datetime too
        return _day_of(given)
    if isinstance(given, date) and not isinstance(given, datetime):
        return given, given
    text = str(given).strip().strip("\"'").lower()
    timed = _CLOCK.fullmatch(text)
    readings = sorted(set(_readings(timed[1] if timed else text)))
    if len(readings) > 1:
        days = " or ".join(str(first) for first, _ in readings)
        raise CloudtracksError(f"{given!r} could mean {days}: write it year first.")
    if not readings:
        raise CloudtracksError(
            f"{given!r} is not a day that exists, a month or a year: "
            "give it like 2016-06-26, 2016-178, 2016-06 or 2016."
        )
    first, last = readings[0]
    if not timed:
        return first, last
    with suppress(ValueError, OverflowError):
        clock = re.sub(
            r"^(?=\d:)", "0", re.sub(r"(z|utc|gmt)$", "Z", (timed[2] or timed[3]).replace(" ", ""))
        )
        if first == last:
            return _day_of(datetime.combine(first, time.fromisoformat(clock)))
    raise CloudtracksError(f"{given!r} is not a day and a time: give it like 2016-06-26T23:59:59Z.")


def _readings(text: str) -> list[tuple[date, date]]:
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b( of\b)?|(?<=sep)t\b", "", text)
    text = re.sub(r"[\s,./_\u2010-\u2015\u2212-]+|(?<=\d)(?=[a-z])|(?<=[a-z]{3})(?=\d)", "-", text)
    found = []
    for layout in next((known for shape, known in _LAYOUTS.items() if re.fullmatch(shape, text)), ()):
        with suppress(ValueError):
            first = last = datetime.strptime(text, layout).replace(tzinfo=UTC).date()
            if "%j" in layout and f"{first:%j}" != text[-3:]:  # strptime lets day 366 run into the next year
                continue
            if layout == "%Y":
                last = first.replace(month=12, day=31)
            elif not re.search("%[dj]", layout):
                last = first.replace(day=calendar.monthrange(first.year, first.month)[1])
            found.append((first, last))
    return found


def _day_of(moment: datetime) -> tuple[date, date]:
    """A time without a zone is UTC, never this machine's."""
    utc = moment.astimezone(UTC) if moment.tzinfo else moment
    if time() < utc.time() < time(23, 59):
        _log.warning("Only whole UTC days can be chosen, so %s stands for all of %s.", moment, utc.date())
    return utc.date(), utc.date()
