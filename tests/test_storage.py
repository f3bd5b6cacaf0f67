import threading
import time

import pytest

from cloudtracks.errors import CloudtracksError
from cloudtracks.storage import files, locks
from cloudtracks.storage.files import locate
from cloudtracks.storage.locks import locked


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    return tmp_path if request.param == "disk" else locate(request.getfixturevalue("bucket"))


def test_files_behave_alike_on_a_disk_and_in_a_bucket(folder):
    assert files.listing(folder / "a") == {}
    files.write_bytes(folder / "a" / "one", b"old")
    files.write_bytes(folder / "a" / "one", b"newer")
    files.write_files(folder / "a", {"deep/er/two": b"2", ".hidden": b""})
    files.write_bytes(folder / "ab", b"a neighbour")
    assert list(found := files.listing(folder / "a")) == ["deep", "one"] and found["one"].size == 5
    with files.local_copy(folder / "a") as copy:
        assert not files.is_remote(copy) and (copy / "one").read_bytes() == b"newer"
    for _ in range(2):
        files.remove(folder / "a")
    assert not (folder / "a" / "deep/er/two").exists() and "one" not in files.listing(folder / "a")
    assert (folder / "ab").exists()


@pytest.mark.parametrize("typed", ["s3://b/x", "S3://b/x/", " s3://b/x ", "s3:/b/x"])
def test_addresses_as_people_type_them(bucket, typed):
    assert str(locate(typed)) == "s3://b/x"


def test_the_lock_lets_one_in_at_a_time(folder):
    files.write_bytes(count := folder / "count", b"0")

    def add():
        for _ in range(5):
            with locked(folder / ".lock"):
                files.write_bytes(count, b"%d" % (int(count.read_bytes()) + 1))

    threads = [threading.Thread(target=add) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert count.read_bytes() == b"20"


def test_a_dead_holders_lease_is_taken_over_and_a_live_ones_is_not(bucket, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_S", 3)
    files.write_bytes(path := locate(bucket) / ".lock", b"left by a killed scan")
    order = []

    def follow():
        with locked(path):
            order.append("second")

    with locked(path):
        (follower := threading.Thread(target=follow)).start()
        time.sleep(4)
        order.append("first")
    follower.join()
    assert order == ["first", "second"]


def test_a_holder_that_has_lost_its_lease_may_not_write(bucket, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_S", 1)
    with locked(path := locate(bucket) / ".lock") as check:
        files.write_bytes(path, b"taken over")
        time.sleep(0.6)
        with pytest.raises(CloudtracksError, match="could not be renewed"):
            check()
    assert path.read_bytes() == b"taken over"


def test_a_server_that_ignores_conditional_writes_is_refused(bucket, monkeypatch):
    locks.check_locking(path := locate(bucket) / ".lock")
    put = path.fs.pipe_file
    monkeypatch.setattr(path.fs, "pipe_file", lambda key, content, **condition: put(key, content))
    with pytest.raises(CloudtracksError, match="ignores conditional writes"):
        locks.check_locking(path)
