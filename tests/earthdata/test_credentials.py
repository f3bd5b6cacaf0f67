import json

import earthaccess
import pytest
import requests

from cloudtracks.earthdata.credentials import cmr_override, find_token, may_send_token
from cloudtracks.errors import CloudtracksError, CredentialsError

LAADS = "https://data.laadsdaac.earthdatacloud.nasa.gov/prod-lads/file.hdf"


@pytest.fixture
def logins(monkeypatch):
    """Answer earthaccess's login request without sending it. Only the password 'right' works."""
    seen = []

    def answer(auth):
        seen.append(auth.username)
        if auth.password == "offline":
            raise requests.ConnectionError("no route")
        response = requests.Response()
        response.status_code = 200 if auth.password == "right" else 401
        response._content = json.dumps({"access_token": "fresh", "expiration_date": "1/1/2030"}).encode()
        return response

    monkeypatch.setattr(earthaccess.Auth, "_find_or_create_token", answer)
    return seen


def set_password(monkeypatch, password):
    monkeypatch.setenv("EARTHDATA_USERNAME", "ada")
    monkeypatch.setenv("EARTHDATA_PASSWORD", password)


def test_token_is_stripped_and_beats_a_password(monkeypatch, logins):
    set_password(monkeypatch, "right")
    monkeypatch.setenv("EARTHDATA_TOKEN", " not.a/jwt= \r\n")
    assert (find_token(), logins) == ("not.a/jwt=", [])


def test_token_with_a_line_break_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", "secret\nsecret")
    with pytest.raises(CredentialsError, match="line break") as caught:
        find_token()
    assert "secret" not in str(caught.value)


def test_missing_credentials_say_what_to_do(logins):
    with pytest.raises(CredentialsError, match=r"^No Earthdata credentials.*set EARTHDATA_TOKEN to it\.$"):
        find_token()


def test_password_is_used_when_the_token_is_blank(monkeypatch, logins):
    set_password(monkeypatch, "right")
    monkeypatch.setenv("EARTHDATA_TOKEN", " ")
    assert (find_token(), logins) == ("fresh", ["ada"])


def test_netrc_login(monkeypatch, tmp_path, logins):
    (tmp_path / "netrc").write_text("machine urs.earthdata.nasa.gov login grace password right\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert (find_token(), logins) == ("fresh", ["grace"])


@pytest.mark.parametrize(("password", "message"), [("wrong", "refused the login"), ("offline", "network")])
def test_failed_login_is_not_repeated(monkeypatch, logins, password, message):
    set_password(monkeypatch, password)
    with pytest.raises(CredentialsError, match=message):
        find_token()
    assert logins == ["ada"]


def test_no_login_for_a_loopback_archive(monkeypatch, logins):
    set_password(monkeypatch, "right")
    monkeypatch.setenv("CLOUDTRACKS_CMR_URL", "http://127.0.0.1:8000/search/")
    with pytest.raises(CredentialsError, match="EARTHDATA_TOKEN"):
        find_token()
    assert logins == []


def test_search_address(monkeypatch):
    monkeypatch.setenv("CLOUDTRACKS_CMR_URL", "http://localhost:8000/search")
    assert cmr_override() == "http://localhost:8000/search/"
    monkeypatch.setenv("CLOUDTRACKS_CMR_URL", "localhost:8000/search/")
    with pytest.raises(CloudtracksError, match="not a web address"):
        cmr_override()


@pytest.mark.parametrize(
    ("url", "first_url", "allowed"),
    [
        (LAADS, LAADS, True),
        ("https://cmr.earthdata.nasa.gov/search/", None, True),
        (LAADS, "https://ladsweb.modaps.eosdis.nasa.gov/file.hdf", True),
        ("http://127.0.0.1:8000/b", "http://127.0.0.1:8000/a", True),
        ("http://[::1]:8000/", None, True),
        ("http://localhost:8000/", None, True),
        ("http://cmr.earthdata.nasa.gov/search/", None, False),
        ("https://cmr.earthdata.nasa.gov:8443/", None, False),
        ("https://cmr.earthdata.nasa.gov.example.org/", None, False),
        ("https://cmr.earthdata.nasa.gov@example.org/", None, False),
        ("https://notearthdata.nasa.gov/", None, False),
        ("https://signed.example.org/file.hdf?Signature=1", LAADS, False),
        ("http://127.0.0.1.example.org/", None, False),
        ("http://127.0.0.1:8001/", "http://127.0.0.1:8000/", False),
        ("http://127.0.0.1:8000/", LAADS, False),
        ("http://127.0.0.1:port/", None, False),
    ],
)
def test_who_may_see_the_token(url, first_url, allowed):
    assert may_send_token(url, first_url or url) is allowed
