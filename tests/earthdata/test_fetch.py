import errno
import hashlib
import logging
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import pytest

from cloudtracks.earthdata.fetch import fetch
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.earthdata.search import RemoteGranule, search
from cloudtracks.errors import CloudtracksError, CredentialsError, GranuleError, GranuleMissing
from cloudtracks.modis.names import GranuleName
from cloudtracks.regions import parse_region
from cloudtracks.simulate.archive_server import Reply

NAME = "MYD021KM.A2016178.2130.061.2018059014343.hdf"
HDF = b"\x0e\x03\x13\x01" + bytes(range(256))


def listed(archive):
    return search("aqua", date(2016, 6, 26), date(2016, 6, 26), parse_region("ne-pacific"), archive.token)


def at(url, **fields):
    return RemoteGranule(GranuleName.parse(NAME), NAME, url, **fields)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def test_token_goes_to_the_archive_but_not_to_the_signed_link(
    archive, add, out, tmp_path, monkeypatch, caplog
):
    (tmp_path / "netrc").write_text("default login ada password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    caplog.set_level(logging.DEBUG)
    source = add()
    assert fetch(listed(archive)[0], out, archive.token) == out / NAME
    assert (out / NAME).read_bytes() == source.read_bytes()
    sent = [request.headers.get("authorization") for request in archive.requests]
    assert sent == [f"Bearer {archive.token}", f"Bearer {archive.token}", None]
    assert archive.downloads == [NAME]
    assert archive.token not in caplog.text


def test_loopback_requests_skip_the_proxy(serve, out, monkeypatch):
    monkeypatch.setenv("http_proxy", serve(lambda request: Reply(404)))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert fetch(at(serve(lambda request: Reply(200, HDF))), out, "token").read_bytes() == HDF


def test_threads_share_connections(archive, add, out):
    sources = [add(f"MYD021KM.A2016178.21{minute}.061", checksum=False) for minute in range(10, 60, 5)]
    with ThreadPoolExecutor(2) as pool:
        paths = list(pool.map(lambda granule: fetch(granule, out, archive.token), listed(archive)))
    assert [path.read_bytes() for path in paths] == [source.read_bytes() for source in sources]
    assert len({request.client_port for request in archive.requests}) <= 4


@pytest.mark.parametrize(
    ("fault", "status", "cause", "tries"),
    [
        ("login-page", "failed", "login page", 1),
        ("404", "missing", "HTTP 404", 1),
        ("stall", "failed", "stalled", 1),
        ("truncate", "failed", "cut short", 3),
        ("corrupt", "failed", "MD5 checksum", 3),
        ("429", "failed", "HTTP 429", 3),
        ("503", "failed", "HTTP 503", 3),
    ],
)
def test_lasting_fault_is_explained_and_heals(archive, add, out, quick, fault, status, cause, tries):
    source = add()
    [granule] = listed(archive)
    archive.fail(NAME, fault)
    with pytest.raises(GranuleError, match=f"^{NAME} .*{cause}") as caught:
        fetch(granule, out, archive.token, RetryPolicy(1, 0.3, 0) if fault == "stall" else quick)
    assert caught.value.status == status
    assert sum(request.path.startswith("/signed/") for request in archive.requests) == tries
    assert list(out.iterdir()) == []
    shown = "".join(traceback.format_exception(caught.value))
    assert archive.token not in shown and "Signature" not in shown
    archive.heal()
    assert fetch(granule, out, archive.token).read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    ("fault", "resumed_at"),
    [("truncate", "bytes=20000-"), ("stall", "bytes=20000-"), ("corrupt", None), ("503", None)],
)
def test_passing_fault_is_retried(archive, add, out, fault, resumed_at):
    source = add()
    archive.fail(NAME, fault, times=1)
    path = fetch(listed(archive)[0], out, archive.token, RetryPolicy(3, 0.7, 0))
    assert path.read_bytes() == source.read_bytes()
    assert archive.requests[-1].headers.get("range") == resumed_at


@pytest.mark.parametrize(
    "resumed", [Reply(200, HDF), Reply(416), Reply(206, HDF[5:], {"Content-Range": "bytes 5-259/260"})]
)
def test_server_that_cannot_resume(serve, out, quick, resumed):
    replies = iter([Reply(200, [HDF[:100]], {"Content-Length": "260"}), resumed, Reply(200, HDF)])
    assert fetch(at(serve(lambda request: next(replies))), out, "token", quick).read_bytes() == HDF


def test_retry_after_is_obeyed(archive, add, out, quick):
    add()
    [granule] = listed(archive)
    archive.retry_after = "0.4"
    archive.fail(NAME, "429", times=1)
    began = time.monotonic()
    fetch(granule, out, archive.token, quick)
    assert time.monotonic() - began >= 0.4


@pytest.mark.parametrize("fault", ["stall", "429"])
def test_stop_ends_a_transfer_or_a_pause(archive, add, out, fault):
    add()
    [granule] = listed(archive)
    archive.retry_after = "60"
    archive.fail(NAME, fault)
    stop = threading.Event()
    threading.Timer(0.15, stop.set).start()
    began = time.monotonic()
    with pytest.raises(GranuleError, match="stopped"):
        fetch(granule, out, archive.token, stop=stop)
    assert time.monotonic() - began < 5
    assert list(out.iterdir()) == []


def test_endless_trickle(serve, out):
    def drip():
        while True:
            time.sleep(0.02)
            yield b"x"

    with pytest.raises(GranuleError, match="under 4096 bytes a second"):
        fetch(at(serve(lambda request: Reply(200, drip()))), out, "token", RetryPolicy(1, 0.4, 0))
    assert list(out.iterdir()) == []


@pytest.mark.parametrize(
    ("reply", "fields", "error", "cause"),
    [
        (Reply(200, HDF), {"size": 261}, GranuleError, "260 bytes, not the listed 261"),
        (Reply(200, HDF), {"checksum": ("SHA-256", "00")}, GranuleError, "SHA-256 checksum"),
        (Reply(200), {}, GranuleError, "not an HDF4 or netCDF-4 file"),
        (Reply(200, HDF * 9), {}, GranuleError, "size limit"),
        (Reply(403), {}, GranuleError, "HTTP 403"),
        (Reply(403, b"Token expired"), {}, CredentialsError, "EARTHDATA_TOKEN"),
        (Reply(302, headers={"Location": "/again"}), {}, GranuleError, "redirected more than"),
        (Reply(302, headers={"Location": "http://[broken"}), {}, GranuleError, "malformed address"),
        (Reply(401), {}, CredentialsError, "expired"),
        (Reply(403, b'{"error": "EULA Acceptance Failure"}'), {}, CredentialsError, "EULA"),
    ],
)
def test_bad_replies(serve, out, quick, monkeypatch, reply, fields, error, cause):
    monkeypatch.setattr("cloudtracks.earthdata.fetch.MAX_BYTES", 1000)
    with pytest.raises(error, match=cause):
        fetch(at(serve(lambda request: reply), **fields), out, "token", quick)
    assert list(out.iterdir()) == []


def test_expired_token(archive, add, out):
    add()
    [granule] = listed(archive)
    archive.expire_token()
    with pytest.raises(CredentialsError, match="EARTHDATA_TOKEN"):
        fetch(granule, out, archive.token)


@pytest.mark.parametrize("checksum", [("SHA-256", hashlib.sha256(HDF).hexdigest().upper()), ("POSIX", "1")])
def test_other_checksums_and_a_file_name_with_a_path(serve, out, checksum):
    granule = replace(at(serve(lambda request: Reply(200, HDF)), checksum=checksum), filename=f"../{NAME}")
    assert fetch(granule, out, "token") == out / NAME


def test_no_link(out):
    with pytest.raises(GranuleMissing, match="without a download link"):
        fetch(at(None), out, "token")


def test_full_disk_stops_the_scan_and_is_not_retried(archive, add, out, quick, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    add()
    monkeypatch.setattr("cloudtracks.earthdata.http._save", full)
    with pytest.raises(CloudtracksError, match="No space left") as caught:
        fetch(listed(archive)[0], out, archive.token, quick)
    assert type(caught.value) is CloudtracksError
    assert (len(archive.requests), list(out.iterdir())) == (3, [])
