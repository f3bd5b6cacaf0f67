from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks.errors import CloudtracksError
from cloudtracks.scan import ScanSettings

DAYS = st.dates(date(2000, 3, 1), date(2024, 12, 31))


@given(
    DAYS, st.sampled_from(["%Y-%m-%d", " %Y/%m/%d ", "%Y.%m.%d", "%Y%m%d", "%Y%j", "%d %b %Y", "%B %d, %Y"])
)
def test_days_as_people_write_them(day, layout):
    assert ScanSettings(out="x", start=day.strftime(layout), end=day).start == day


@given(DAYS, st.integers(0, 500))
def test_months_cover_each_day_once(start, days):
    months = list(ScanSettings(out="x", start=start, end=start + timedelta(days)).months())
    assert (months[0][0], months[-1][1]) == (start, start + timedelta(days))
    assert all(a[1] + timedelta(1) == b[0] for a, b in pairwise(months))
    assert all(first.month == last.month for first, last in months)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"start": "2016-02-30"}, "like 2016-06-26"),
        ({"start": "01/02/2016"}, "year first"),
        ({"start": "2015366"}, "not a day that exists"),
        ({"start": "2016-07-01"}, "swap them"),
        ({"start": "2999-01-01", "end": "2999-01-02"}, "in the future"),
        ({"start": "1990-01-01", "end": "1990-01-02"}, "no Terra or Aqua data before 2000-02-24"),
        ({"start": "2001-01-01", "end": "2001-01-02", "platforms": "Aqua"}, "no Aqua data"),
        ({"end": None}, "give --start and --end"),
        ({"platforms": ["suomi"]}, "'terra' or 'aqua'"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "not both"),
        ({"out": "gs://bucket/x"}, "like s3://bucket/folder"),
        ({"source": "y", "catch_up": True}, "drop --from"),
        ({"workers": 0}, "workers 0"),
        ({"region": "ne-pacific"}, "region"),
    ],
)
def test_impossible_settings_get_one_line(changes, advice):
    with pytest.raises(CloudtracksError, match=advice) as raised:
        ScanSettings(**{"out": "x", "start": "2016-06-01", "end": "2016-06-02"} | changes)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "regions", ["1,2,3,4", ["1,2,3,4"], (1, 2, 3, 4), [[1, 2, 3, 4]], list("1234"), np.arange(1, 5)]
)
def test_a_box_may_be_text_or_numbers(regions):
    assert ScanSettings(out="x", source="y", regions=regions).regions == ("1,2,3,4",)


def test_one_text_may_hold_several_regions():
    assert ScanSettings(out="x", source="y", regions="australia + 1,+2,3,4").regions == (
        "australia",
        "1,+2,3,4",
    )


@pytest.mark.parametrize(
    ("text", "regions"),
    [
        ("ne-pacific,nw-pacific", ("ne-pacific", "nw-pacific")),
        ("NE Pacific; australia+se-atlantic,", ("NE Pacific", "australia", "se-atlantic")),
        ("australia, -140,20,-120,45, lanes.json", ("australia", "-140,20,-120,45", "lanes.json")),
        ("lanes.json,lanes.json", ("lanes.json", "lanes.json")),
        ("australia, east + west.json", ("australia, east + west.json",)),
        ("Gulf, north", ("Gulf, north",)),
    ],
)
def test_commas_part_names_and_files_but_not_a_box_or_a_file_name(text, regions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lanes.json", "australia, east + west.json"):
        (tmp_path / name).touch()
    assert ScanSettings(out="x", source="y", regions=text).regions == regions


@pytest.mark.parametrize(
    ("given", "first", "last"),
    [("2016-02", (2, 1), (2, 29)), (2016, (1, 1), (12, 31)), (2016178, (6, 26), (6, 26))],
)
def test_a_start_is_a_first_day_and_an_end_a_last(given, first, last):
    settings = ScanSettings(out="x", start=given, end=given)
    assert (settings.start, settings.end) == (date(2016, *first), date(2016, *last))
