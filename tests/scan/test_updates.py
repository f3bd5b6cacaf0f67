"""Granules that method 1 measured are brought up to date, so that the change of method makes no trend."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from cloudtracks import analysis
from cloudtracks.composites.scene import Flag, build_scene, updated
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis import faults, l1b, radiometry
from tests.catalogues import RELEASED_BUNDLE
from tests.granules import misplace, name_at, plant, plume, table, warm


@pytest.fixture
def run(run):
    return partial(run, model=RELEASED_BUNDLE)


def scanned(catalogue):
    return table(catalogue, "granules").query("status == 'ok'").sort_values("time")


def test_the_released_cold_deck_gets_its_area_from_the_store(run, released):
    before = scanned(released)
    assert before.low_cloud_km2.iloc[0] > 3 * before.low_cloud_km2.iloc[1]
    summary = run(source=released, out=released)
    assert str(summary).startswith("Brought up to date: 2. Took")
    after = scanned(released)
    assert after.method.tolist() == [2, 2] and after.n_tracks.tolist() == [1, 1]
    assert after.low_cloud_km2.tolist() == pytest.approx([before.low_cloud_km2.iloc[0]] * 2, rel=0.01)
    first, second = analysis.rates(released, by="year").rate.dropna()
    assert second == pytest.approx(first, rel=0.03)
    assert not run(source=released, out=released).granules


@pytest.mark.slow
def test_a_scan_of_other_days_and_places_updates_the_rest(run, released, files):
    summary = run(source=files[1], out=released, regions="0,0,1,1")
    assert (summary.updated, scanned(released).method.tolist()) == (2, [2, 2])


@pytest.mark.slow
def test_a_damaged_scene_fails_once_and_updates_are_not_new_tracks(run, released):
    min(released.glob("composites.zarr/*/green/c/0/0")).write_bytes(b"cut")
    summary = run(source=released, out=released)
    assert (summary.granules, summary.updated, summary.n_tracks) == ({"failed": 1}, 1, 0)
    assert "New tracks" not in str(summary) and scanned(released).method.tolist() == [1, 2]


@pytest.mark.slow
def test_a_store_that_is_kept_elsewhere(run, released, tmp_path):
    store = (released / "composites.zarr").rename(tmp_path / "store.zarr")
    with pytest.raises(CloudtracksError, match=r"holds no composite store\. Give --composites STORE"):
        run(source=released, out=released)
    with pytest.raises(CloudtracksError, match=r"typo is not a composite store"):
        run(source=released, out=released, composites=tmp_path / "typo")
    assert run(source=released, out=released, composites=store).updated == 2
    assert scanned(released).method.tolist() == [2, 2] and not (released / "composites.zarr").exists()


@pytest.mark.slow
def test_without_a_store_the_file_is_read_again(run, released, tmp_path):
    shutil.rmtree(released / "composites.zarr")
    file = plant([plume((-150, 15), (0, 40), (160, 65))], scans=8).granule().write(tmp_path / "l1b")
    run(source=file, out=released)
    assert scanned(released).method.tolist() == [2, 1]


@pytest.mark.parametrize("recipe", ["day-microphysics", "paper"])
def test_an_updated_scene_is_the_one_that_its_file_gives(one_track, tmp_path, monkeypatch, recipe):
    granule = one_track.granule(name_at(product="MYD021KM"))
    warm(granule, "20", np.s_[30:40], 2)
    misplace(granule, 9)

    def read():
        with l1b.open_l1b(granule.write(tmp_path, compress=False)) as opened:
            return build_scene(opened, recipe)

    fresh = read()
    with monkeypatch.context() as method_1:
        method_1.setattr(l1b, "without_misplaced", lambda swath: swath)
        method_1.setattr(faults, "_AGREEING_IN_ALL", 1)
        method_1.setattr(faults, "_AGREEING_IN_STRETCH", 1)
        method_1.setattr(radiometry, "_AQUA_20", radiometry._THERMAL["20"])
        old = replace(read(), method=1)
    good = ~fresh.mask(Flag.BAD)

    def bias(scene):
        one, other = (each.channels[1].values()[good] for each in (scene, fresh))
        return (one - other).mean()

    assert bias(old) < -0.3 and not old.mask(Flag.FAULT).any()
    new = updated(old)
    assert bias(new) == pytest.approx(0, abs=0.03)
    assert new.faulty_scans == 2 and (new.flags != fresh.flags).mean() < 1e-3
