"""A folder as users really keep it: subsets, doubles, packed and renamed files."""

import gzip
import shutil
from dataclasses import replace

import h5py
import pytest
from pyhdf.SD import SD, SDC

from cloudtracks.errors import CloudtracksError
from tests.granules import name_at, plant, statuses, table

FIRST = name_at().granule_id


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "l1b").mkdir()
    return folder


@pytest.fixture
def short(tmp_path):
    """Four scans under the name of the first of `files`, with nothing to say that they were cut from it."""
    return plant([], scans=4).granule().write(tmp_path / "short")


@pytest.mark.slow
def test_a_subset_is_named_and_does_not_keep_its_granule_out(run, out, files, folder, short):
    short.rename(folder / short.name.replace(".hdf", ".pscs_000501.hdf"))
    shutil.copy(files[1], folder)
    assert "pscs_000501.hdf is a subset" in str(run(source=folder))
    assert FIRST not in statuses(out)
    shutil.copy(files[0], folder)
    run(source=folder)
    assert table(out, "granules").n_scans.tolist() == [16, 16]


def test_a_renamed_subset_is_known_by_its_count_of_scans(run, out, short):
    file = SD(str(short), SDC.WRITE)
    file.attr("Number of Scans").set(SDC.INT32, 203)
    file.end()
    assert "is a subset, with 4 of its granule's 203 scans" in str(run(source=short))
    assert statuses(out) == {FIRST: "failed"}


@pytest.mark.parametrize("fetched", [False, True])
@pytest.mark.slow
def test_a_fuller_file_replaces_a_short_one(archive, run, out, files, short, fetched):
    run(source=short)
    whole = {} if fetched else {"source": files[0]}
    run(**whole)
    assert table(out, "granules").set_index("granule_id").n_scans[FIRST] == 16
    assert not run(**whole).granules and not run(source=short).granules


@pytest.mark.parametrize("spoil", [lambda good: good[: len(good) // 2], lambda good: bytes(len(good) + 1)])
@pytest.mark.parametrize("bad", ["a", "z"])
@pytest.mark.slow
def test_a_bad_copy_does_not_hide_a_good_one(run, out, files, folder, bad, spoil):
    for place, content in ((bad, spoil(files[0].read_bytes())), ("m", files[0].read_bytes())):
        (folder / place).mkdir()
        (folder / place / files[0].name).write_bytes(content)
    assert run(source=folder).unfinished == 0
    assert statuses(out) == {FIRST: "ok"}


@pytest.mark.slow
def test_every_file_is_scanned_or_named(run, out, files, folder, one_track):
    one_track.granule(replace(name_at(), collection="007")).write(folder).rename(folder / "scene.nc")
    shutil.copy(files[1], folder / "T2016178210500.L1B_LAC")
    (packed := folder / f"{files[2].name}.gz").write_bytes(gzip.compress(files[2].read_bytes(), 1))
    with h5py.File(folder / "VNP02MOD.A2016178.2100.002.2021001000000.nc", "w") as viirs:
        viirs.attrs["ShortName"] = "VNP02MOD"
    (folder / "notes.txt").write_text("?")
    summary = run(source=folder)
    assert statuses(out) == {FIRST: "ok", name_at(5).granule_id: "ok"}
    for cause in ("is VNP02MOD, not a 1 km", f"{packed.name} is packed with gzip", "notes.txt is not"):
        assert cause in str(summary)
    assert "Download" not in str(summary) and len(summary.passed_over) == 3
    assert "packed with gzip" in str(run(source=packed))


def test_a_folder_of_packed_granules_is_named_for_what_it_is(run, files, folder):
    (folder / f"{files[0].name}.gz").write_bytes(gzip.compress(b"?"))
    with pytest.raises(CloudtracksError, match=r"hdf\.gz is packed with gzip\. Unpack it"):
        run(source=folder)
