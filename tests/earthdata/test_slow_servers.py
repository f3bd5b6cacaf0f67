"""The gateway's lapses, and searches that CMR is slow to answer."""

import json
import time
from datetime import date

import pytest

from cloudtracks.earthdata.fetch import fetch
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.earthdata.search import search
from cloudtracks.errors import CredentialsError, GranuleError, SearchError
from cloudtracks.regions import parse_region
from cloudtracks.simulate.archive_server import Reply

JUNE = date(2016, 6, 1), date(2016, 6, 30)
REGION = parse_region("ne-pacific")


class Lapse:
    """The stand-in's gateway, which redirects to a login host until `until` on a clock that pauses move."""

    def __init__(self, answer):
        self.answer, self.now, self.until = answer, 0, 0

    def __call__(self, request):
        if request.path.startswith("/data/") and self.now < self.until:
            return Reply(302, headers={"Location": "http://localhost/oauth/authorize"})
        return self.answer(request)

    def pause(self, seconds, stop):
        self.now += seconds


@pytest.fixture
def lapse(archive, monkeypatch):
    archive._front.answer = lapse = Lapse(archive._front.answer)
    monkeypatch.setattr("cloudtracks.earthdata.http.LOGIN_HOST", "localhost")
    monkeypatch.setattr("cloudtracks.earthdata.fetch.pause", lapse.pause)
    monkeypatch.setattr("cloudtracks.earthdata.fetch._passed", set())
    return lapse


@pytest.fixture
def get(archive, add, tmp_path):
    original = add().read_bytes()
    [granule] = search("aqua", *JUNE, REGION, archive.token)
    (folder := tmp_path / "out").mkdir()
    return lambda token=archive.token: fetch(granule, folder, token).read_bytes() == original


@pytest.mark.parametrize(("seconds", "waited"), [(0.1, 1), (60, 63)])
def test_a_lapse_is_outlasted_even_when_the_gateway_remembers_it(lapse, get, seconds, waited):
    lapse.until = seconds
    assert get() and lapse.now == waited


def test_a_bad_token_stops_at_once(lapse, get):
    lapse.until = 1e9
    with pytest.raises(CredentialsError, match="refused the token"):
        get("mistyped")
    assert lapse.now == 0


def test_a_gateway_that_never_lets_us_in_stops_the_scan(lapse, get):
    lapse.until = 1e9
    with pytest.raises(CredentialsError, match=r"for 79 s to the login page\. Earthdata Login may be down"):
        get()


def test_a_long_lapse_after_a_success_fails_only_the_granule(lapse, get):
    assert get()
    lapse.until = 1e9
    with pytest.raises(GranuleError, match="took the token before"):
        get()


def test_a_search_may_think_for_ten_timeouts(serve, monkeypatch):
    def slow(request):
        time.sleep(1.7)
        return Reply(200, json.dumps({"hits": 0, "items": []}).encode())

    monkeypatch.setenv("CLOUDTRACKS_CMR_URL", serve(slow) + "/search/")
    assert search("aqua", *JUNE, REGION, "", RetryPolicy(1, timeout_s=0.4)) == []
    with pytest.raises(SearchError, match="stalled"):
        search("aqua", *JUNE, REGION, "", RetryPolicy(1, timeout_s=0.05))


@pytest.mark.parametrize("refusal", [Reply(504), Reply(200, b"{}", {"CMR-Timed-Out": "true"})])
def test_days_that_time_out_together_are_asked_for_in_halves(archive, add, quick, refusal):
    files = [add(f"MYD021KM.A2016{day}.2355.061.2018059014343").name for day in range(153, 183)]
    answer = archive._front.answer

    def a_week_at_most(request):
        first, last = (int(end[8:10]) for end in request.query["temporal"].split(","))
        return refusal if last - first >= 7 else answer(request)

    archive._front.answer = a_week_at_most
    assert [granule.filename for granule in search("aqua", *JUNE, REGION, archive.token, quick)] == files
