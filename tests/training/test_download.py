import zipfile

import numpy as np
import pytest

from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.errors import CloudtracksError
from cloudtracks.simulate.release import serve_record
from cloudtracks.training.data import files as unpacking
from cloudtracks.training.data.files import unpack
from cloudtracks.training.data.zenodo import fetch_record

ONCE, FOUR = (RetryPolicy(attempts, timeout_s=5, backoff_s=0.001) for attempts in (1, 4))


@pytest.fixture
def release(tmp_path):
    path = tmp_path / "release.zip"
    path.write_bytes(np.random.default_rng(0).bytes(100_000))
    return path


def test_a_download_outlasts_faults_and_is_not_repeated(release, tmp_path, monkeypatch):
    faults = ["503", "corrupt", "truncate"]
    with serve_record("7", [release], faults) as server:
        monkeypatch.setenv("CLOUDTRACKS_ZENODO_URL", server.url)
        folder = fetch_record("7", tmp_path / "out", FOUR)
    assert not faults
    assert (folder / release.name).read_bytes() == release.read_bytes()
    assert fetch_record("7", folder, ONCE) == folder


def test_the_next_run_asks_only_for_the_rest(release, tmp_path, monkeypatch):
    with serve_record("7", [release], ["truncate"]) as server:
        monkeypatch.setenv("CLOUDTRACKS_ZENODO_URL", server.url)
        with pytest.raises(CloudtracksError, match=r"cut short.*Run again to resume"):
            fetch_record("7", tmp_path / "out", ONCE)
        answer, ranges = server.answer, []
        server.answer = lambda request: ranges.append(request.headers.get("range")) or answer(request)
        fetch_record("7", tmp_path / "out", ONCE)
    assert ranges == [None, "bytes=50000-"]
    assert (tmp_path / "out" / release.name).read_bytes() == release.read_bytes()


@pytest.mark.parametrize(("record", "message"), [("7", "MD5 checksum"), ("8", "HTTP 404")])
def test_a_wrong_file_is_never_kept(release, tmp_path, monkeypatch, record, message):
    with serve_record("7", [release], ["corrupt"]) as server:
        monkeypatch.setenv("CLOUDTRACKS_ZENODO_URL", server.url)
        with pytest.raises(CloudtracksError, match=message):
            fetch_record(record, tmp_path / "out", ONCE)
    assert not (tmp_path / "out" / release.name).exists()


def test_every_request_names_its_agent(release, tmp_path, monkeypatch):
    with serve_record("7", [release]) as server:
        monkeypatch.setenv("CLOUDTRACKS_ZENODO_URL", server.url)
        answer, agents = server.answer, []
        server.answer = lambda request: agents.append(request.headers["user-agent"]) or answer(request)
        fetch_record("7", tmp_path / "out", ONCE)
    assert [agent.split("/")[0] for agent in agents] == ["cloudtracks"] * 2


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("name", ["../outside.txt", "a\\..\\..\\outside.txt", "C:/outside.txt"])
def test_a_member_cannot_leave_its_folder(tmp_path, name):
    with pytest.raises(CloudtracksError, match="outside its folder"):
        unpack(zipped(tmp_path / "a.zip", {"fine.txt": "x", name: "x"}), tmp_path / "out")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.zip"]


def test_a_zip_bomb_is_refused_from_its_listing(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "_HARMLESS_BYTES", 1000)
    with pytest.raises(CloudtracksError, match="200 times the archive's size"):
        unpack(zipped(tmp_path / "a.zip", {"zeros": bytes(2_000_000)}), tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_windows_paths_unpack_and_half_a_zip_is_named(tmp_path):
    archive = zipped(tmp_path / "a.zip", {"jsons\\a.json": "{}"})
    assert (unpack(archive, tmp_path / "out") / "jsons/a.json").read_text() == "{}"
    archive.write_bytes(archive.read_bytes()[:50])
    with pytest.raises(CloudtracksError, match=r"a\.zip is not a whole zip"):
        unpack(archive, tmp_path / "out")
