"""The whole check, against the stand-in archive."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.granules import rechunk
from cloudtracks.check import run
from cloudtracks.check.steps import judge_clouds
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.errors import CloudtracksError
from cloudtracks.simulate.cloud_product import simulate_clouds, write_clouds
from tests import oregon
from tests.check.cases import moved

CORNERS = oregon.OVERPASS.corners()
NAMES = ["login", "search", "download", "ranges", "orientation", "recipe", "geolocation", "tracks", "MOD06"]


@pytest.fixture(scope="module")
def granule(top):
    return oregon.granule_showing(top)


@pytest.fixture(scope="module")
def plain(granule, tmp_path_factory):
    return granule.write(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def chunked(granule, tmp_path_factory):
    """In NASA's layout, with the other bands full, so that ours are a small part of the file."""
    if not shutil.which("hrepack"):
        pytest.skip("needs hrepack, from hdf4-tools")
    folder = tmp_path_factory.mktemp("chunked")
    others = {str(band): granule.counts["31"] for band in (3, 4, 5, 6, 7, 21, 22, 23, 24, 25, 27, 28, 29)}
    loose = replace(granule, counts=granule.counts | others).write(folder / "loose", compress=False)
    rechunk(loose, folder / loose.name)
    return folder / loose.name


@pytest.fixture(scope="module")
def clouds(granule):
    return simulate_clouds(np.random.default_rng(0), granule.swath, [], 0)


@pytest.fixture(scope="module")
def mod06(clouds, tmp_path_factory):
    return write_clouds(tmp_path_factory.mktemp("mod06"), oregon.NAME, clouds)


def check(**unusual):
    """Each step's detail, having asserted its status: ok, unless given."""
    heard = []
    result = run.run_check(heard.append, RetryPolicy(attempts=2, backoff_s=0.01))
    assert heard == result.steps
    found = [(step.name, step.status) for step in result.steps]
    assert found == list((dict.fromkeys(NAMES, "ok") | unusual).items()), result.steps
    assert result.failed == [name for name in NAMES if unusual.get(name) == "failed"]
    return {step.name: step.detail for step in result.steps}


def stopped_at(name):
    return {name: "failed"} | dict.fromkeys(NAMES[NAMES.index(name) + 1 :], "not checked")


def command(folder):
    """Run it with `folder` as the working and the temporary folder."""
    environment = os.environ | {"TMPDIR": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)}
    arguments = [sys.executable, "-m", "cloudtracks", "check"]
    return subprocess.run(arguments, capture_output=True, text=True, cwd=folder, env=environment, timeout=170)


@pytest.mark.slow
def test_the_command_passes_every_step_and_leaves_nothing(archive, chunked, mod06, tmp_path):
    for path in (chunked, mod06):
        archive.add(path, CORNERS)
    done = command(tmp_path)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    lines = done.stdout.splitlines()
    assert [line.split()[:2] for line in lines[1:-2]] == [["ok", name] for name in NAMES], done.stdout
    assert lines[-1] == "The check passed."
    assert not list(tmp_path.iterdir())
    print(done.stdout)


def test_a_refused_token_fails_the_login_and_is_not_shown(archive, monkeypatch, tmp_path):
    monkeypatch.setenv("EARTHDATA_TOKEN", "not-the-right-one")
    done = command(tmp_path)
    assert (done.returncode, done.stderr, done.stdout.count("FAILED")) == (1, "", 1)
    assert "FAILED       login        Earthdata refused the token" in done.stdout
    assert "send us" in done.stdout and "Versions: cloudtracks" in done.stdout
    assert "not-the-right-one" not in done.stdout and not list(tmp_path.iterdir())


def test_no_token(archive, monkeypatch):
    monkeypatch.delenv("EARTHDATA_TOKEN")
    assert "No Earthdata credentials" in check(**stopped_at("login"))["login"]
    assert not archive.requests


def test_an_empty_search_fails_the_search_and_does_not_vouch_for_the_token(archive):
    assert "lists 0 MOD021KM granules" in check(login="not checked", **stopped_at("search"))["search"]


def test_a_broken_search(archive):
    archive.fail_search("500")
    assert "HTTP 500" in check(login="not checked", **stopped_at("search"))["search"]


@pytest.mark.parametrize(
    ("fault", "login", "words"), [("corrupt", "ok", "checksum"), ("404", "not checked", "not in the archive")]
)
def test_a_bad_download(archive, plain, fault, login, words):
    archive.add(plain, CORNERS)
    archive.fail(plain.name, fault)
    details = check(login=login, **stopped_at("download"))
    assert words in details["download"] and "Signature" not in str(details)


def test_an_unexpected_error_is_placed_but_not_quoted(archive, plain, monkeypatch):
    archive.add(plain, CORNERS)
    monkeypatch.setattr(run, "fetch", lambda *_: {}[archive.token])
    detail = check(**stopped_at("download"))["download"]
    assert "KeyError" in detail and "run.py:" in detail and archive.token not in detail


@pytest.mark.slow
def test_a_server_that_ignores_ranges_and_a_missing_mod06_are_no_failures(archive, plain):
    archive.ranges = False
    archive.add(plain, CORNERS)
    details = check(ranges="not checked", MOD06="not checked")
    assert "does not serve ranges" in details["ranges"] and "lists 0 MOD06_L2" in details["MOD06"]


@pytest.mark.slow
def test_ranges_that_differ_from_the_whole_file_fail(archive, chunked, granule, tmp_path, monkeypatch):
    other = replace(granule, counts=granule.counts | {"31": granule.counts["32"]})
    archive.add(chunked, CORNERS)
    monkeypatch.setattr(run, "fetch", lambda remote, folder, *_: other.write(folder))
    assert "differs from the whole file" in check(ranges="failed", MOD06="not checked")["ranges"]


@pytest.mark.slow
def test_shifted_positions_are_not_blamed_on_mod06(archive, top, mod06, tmp_path):
    for path in (moved(top, 2, 0).write(tmp_path), mod06):
        archive.add(path, CORNERS)
    details = check(ranges="not checked", geolocation="failed", tracks="not checked")
    assert "km east" in details["geolocation"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda arrays: {"lat": arrays["lat"][::-1]}, "does not show the same place"),
        (lambda arrays: {"re_um": arrays["re_um"] / 100}, "median Cloud_Effective_Radius of 0.13"),
        (lambda arrays: {"top_k": arrays["top_k"] - 150}, "median cloud_top_temperature_1km of 134"),
        (lambda arrays: {"tau": arrays["tau"][:500]}, "Cloud_Optical_Thickness of shape"),
        (lambda arrays: {"phase": arrays["phase"] + 1}, "in liquid cloud"),
    ],
)
def test_a_misread_mod06_is_named(plain, clouds, tmp_path, change, words):
    with pytest.raises(CloudtracksError, match=words):
        judge_clouds(write_clouds(tmp_path, oregon.NAME, clouds | change(clouds)), plain, placed=True)
