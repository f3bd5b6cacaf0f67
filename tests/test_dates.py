from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from cloudtracks.dates import period
from cloudtracks.errors import CloudtracksError

DAY = date(2016, 6, 26)
DAYS = st.dates(date(2000, 1, 1), date(2049, 12, 31))


@seed(0)
@given(DAYS)
def test_any_day_in_any_layout(day):
    numbers = [
        "%F",
        "%Y/%m/%d",
        "%Y%m%d",
        "%Y-%j",
        "%Y.%j",
        "A%Y%j",
        "%FT23:59:59Z",
        "%F 00:00",
        "%Y%m%dT000000",
    ]
    for layout in [*numbers, "%d %B %Y", "%b %d, %Y", "%d%b%Y", "%Y-%b-%d", "%Y-%jT00:00:00+00:00"]:
        assert period(day.strftime(layout)) == (day, day), layout


@seed(0)
@given(DAYS)
def test_any_month_or_year_runs_from_its_first_day_to_its_last(day):
    for layout in ("%Y-%m", "%Y/%m", "%Y%m", "%m/%Y", "%B %Y", "%b-%Y", "%Y %B", "%Y"):
        span = pd.Period(day, "Y" if layout == "%Y" else "M")
        assert period(day.strftime(layout)) == (span.start_time.date(), span.end_time.date()), layout


@seed(0)
@given(DAYS, st.times(), st.integers(-48, 56))
def test_an_instant_gives_its_utc_day_in_any_zone(day, clock, quarters):
    moment = datetime.combine(day, clock, UTC).astimezone(timezone(timedelta(minutes=15 * quarters)))
    assert period(moment) == period(moment.isoformat()) == period(str(moment)) == (day, day)


@seed(0)
@given(DAYS, st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]))
def test_a_year_last_is_read_only_if_it_can_mean_one_day(day, layout):
    if day.day > 12 or day.day == day.month:
        assert period(day.strftime(layout)) == (day, day)
    else:
        with pytest.raises(CloudtracksError, match=f"could mean .*{day}.*year first"):
            period(day.strftime(layout))


@pytest.mark.parametrize(
    "value",
    [
        20160626,
        2016178,
        "26th of June 2016",
        "2016\u201306\u201326",
        "2016-06-26 23:59:59 UTC",
        "2016-06-26 0:00",
        np.datetime64("2016-06-26", "ns"),
        pd.Timestamp("2016-06-26"),
    ],
)
def test_other_forms_of_a_day(value, caplog):
    assert period(value) == (DAY, DAY) and not caplog.text


def test_a_time_within_a_day_is_said_to_stand_for_all_of_it(caplog):
    assert period("2016-06-25T21:00-08:00") == (DAY, DAY)
    assert "all of 2016-06-26" in caplog.text


@pytest.mark.parametrize(
    "value",
    [
        "",
        "June",
        "June 16",
        "16-06-26",
        "2016-13",
        "2015-366",
        "2016-2017",
        "2016-13-06",
        "2016-06T12:00",
        "2016-06-26T25:00",
        "2016-06-01/2016-06-30",
        pd.NaT,
    ],
)
def test_what_is_no_date_is_refused(value):
    with pytest.raises(CloudtracksError, match="is not a day"):
        period(value)
