from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

from cloudtracks.earthdata.retry import RequestFailed, RetryPolicy, Transient, retry_after_s, with_retries


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("86400", 120), (None, 0), ("soon", 0), ("-3", 0), ("Wed, 21 Oct 2015 07:28:00 GMT", 0)],
)
def test_retry_after(header, seconds):
    assert retry_after_s(header) == seconds


def test_retry_after_as_a_date():
    header = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    assert retry_after_s(header) == pytest.approx(60, abs=5)


def test_pauses_double_unless_the_server_asks_for_longer():
    pauses, asked = [], iter([0, 30, 0, 0])

    def attempt():
        raise Transient("busy", next(asked))

    with pytest.raises(RequestFailed, match=r"^busy \(tried 4 times\)$"):
        with_retries(attempt, RetryPolicy(), stop=SimpleNamespace(wait=pauses.append))
    assert pauses == pytest.approx([1, 30, 4], abs=0.25)
