"""`scan --patterns`: at once or later, here or on a cluster, and what it refuses."""

import shutil
import subprocess
import sys

import pytest

from cloudtracks import ScanSettings, change_threshold, estimate
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.reader import read_table
from cloudtracks.catalogue.records import as_table
from cloudtracks.catalogue.verify import verify
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.composites.store import STORE, CompositeStore
from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan import granule
from cloudtracks.scan.plan import Plan
from cloudtracks.storage.files import locate, write_files
from tests.catalogues import RELEASED_BUNDLE, contents
from tests.cluster import cluster  # noqa: F401
from tests.drawn import command
from tests.granules import name_at, plant, table
from tests.grey_patterns import seal


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return seal(tmp_path_factory.mktemp("patterns") / "bundle")


def scan_here(file, out, patterns=None):
    """What a scan of one file does, without the time that it takes to start a worker."""
    plan = Plan(ScanSettings(source=file, out=out), Bundle.open(), patterns)
    writer = CatalogueWriter(out, plan.description, [], Bundle.open(), patterns)
    store = CompositeStore.for_recipe(out / STORE, plan.recipe)
    record = granule.scan_granule(name_at(), file, Bundle.open(), store, None, patterns).record
    writer.put(record)
    writer.publish()
    return record


@pytest.fixture(scope="module")
def at_once(files, bundle, tmp_path_factory):
    scan_here(files[0], out := tmp_path_factory.mktemp("at-once"), bundle)
    return out


def results(catalogue):
    return {name: content for name, content in contents(catalogue).items() if name.parts[0].endswith("s")}


def test_mapping_later_from_the_store_gives_the_same_files(at_once, bundle, files, out, monkeypatch, capsys):
    plain = scan_here(files[0], out)
    assert not list(out.glob("pattern*")) and table(out, "tracks").pattern.isna().all()
    with pytest.raises(CloudtracksError, match=r"has no patterns.*--patterns BUNDLE"):
        read_table(out, "patterns")
    with monkeypatch.context() as patch:
        patch.setattr(granule, "trace_scene", lambda *scene: pytest.fail("It traced the tracks again."))
        store = CompositeStore(out / STORE)
        granule.scan_granule(name_at(), None, Bundle.open(), store, None, bundle, as_table([plain]))

    later = ("scan", "--from", out, "--out", out, "--workers", 1)
    before = contents(out)
    said = command(monkeypatch, capsys, *later, "--patterns", bundle.folder, "--dry-run")[1]
    assert "0 to scan" in said and "in 1 finished granules" in said and contents(out) == before
    status, said = command(monkeypatch, capsys, *later, "--patterns", bundle.folder)
    assert status == 0 and "given patterns: 1." in said and "New tracks" not in said
    assert results(out) == results(at_once) and table(out, "tracks").pattern.notna().all()
    assert contents(out / "exposure.zarr").keys() == contents(at_once / "exposure.zarr").keys()
    assert "1 already done" in command(monkeypatch, capsys, *later)[1] and results(out) == results(at_once)


def test_a_shorter_file_does_not_replace_the_scene_that_is_to_be_mapped(bundle, files, out, tmp_path):
    plain, store = scan_here(files[0], out), CompositeStore(out / STORE)
    before, short = contents(out / STORE), plant([], scans=2).granule().write(tmp_path / "short")
    found = granule.scan_granule(name_at(), short, Bundle.open(), store, None, bundle, as_table([plain]))
    assert found.record.granule["mapped_km2"] == pytest.approx(plain.granule["ocean_km2"], rel=0.01)
    assert contents(out / STORE) == before


def test_wrong_bundles_are_refused_before_anything_is_written(at_once, bundle, files, out, tmp_path):
    def refused(cause, out, source=files[0], **models):
        with pytest.raises(CloudtracksError, match=cause):
            estimate(ScanSettings(source=source, out=out, **models))

    refused("wants a true-colour picture", out, patterns=seal(tmp_path / "colour", "true-colour").folder)
    refused("has no calibration", out, patterns=seal(tmp_path / "raw", areas=None).folder)
    refused("finds ship tracks, not cloud patterns", out, patterns=STARTER)
    refused("Give it as --patterns", out, model=bundle.folder)
    refused("Run it with no --patterns", at_once, patterns=seal(tmp_path / "other", areas=(2.0, 0.0)).folder)
    bare = shutil.copytree(at_once, tmp_path / "bare", ignore=shutil.ignore_patterns(STORE, bundle.model_id))
    refused("give --start and --end in place of --from", bare, bare, patterns=bundle.folder)
    refused("Scan once with --patterns naming that bundle", bare)


def test_a_refused_scan_leaves_no_catalogue(run, files, out):
    with pytest.raises(CloudtracksError, match="finds ship tracks"):
        run(source=files[0], patterns=STARTER)
    assert not out.exists()


@pytest.mark.slow
def test_a_plain_scan_imports_nothing_for_patterns():
    code = "import sys, cloudtracks.scan.run; print([name for name in sys.modules if '.patterns' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.slow
def test_another_threshold_keeps_the_patterns_even_if_they_come_later(at_once, files, out, tmp_path):
    scan_here(files[0], plain := tmp_path / "plain")
    change_threshold(plain, 0.5, out)
    change_threshold(at_once, 0.5, out)
    assert read_table(out, "patterns").equals(read_table(at_once, "patterns")) and not verify(out).problems


@pytest.mark.slow
def test_a_catalogue_of_version_1_is_mapped_from_its_store(run, released, bundle):
    before = table(released, "tracks")
    with pytest.raises(CloudtracksError, match=f"--patterns {bundle.folder} --model"):
        run(source=released, out=released, patterns=bundle.folder)
    summary = run(source=released, out=released, model=RELEASED_BUNDLE, patterns=bundle.folder)
    after = table(released, "tracks")
    assert after.track_id.equals(before.track_id) and after.pattern.notna().all()
    assert (summary.unmapped, len(table(released, "patterns"))) == (None, 8) and not verify(released).problems


@pytest.mark.slow
@pytest.mark.long
def test_dask_workers_go_on_with_the_catalogue_s_own_model(run, archive, cluster, at_once, files, out):  # noqa: F811
    shutil.copytree(at_once, out)
    second = granule.scan_granule(name_at(5), files[1], Bundle.open(), CompositeStore(out / STORE)).record
    CatalogueWriter(out, Description.read(out), []).put(second)
    cluster.add_worker()
    summary = run(workers=None, scheduler=cluster.address)
    assert (summary.already_done, summary.mapped, summary.granules) == (1, 1, {"ok": 1})
    assert summary.transfers.whole + summary.transfers.by_range == 1
    assert table(out, "patterns").granule_id.nunique() == 3 and not verify(out).problems


@pytest.mark.slow
@pytest.mark.long
def test_a_catalogue_and_a_bundle_in_a_bucket(bucket, run, at_once, bundle, files):
    model = {str(name): content for name, content in contents(bundle.folder).items()}
    write_files(locate(f"{bucket}/model"), model)
    run(source=files[0], out=(out := f"{bucket}/catalogue"), patterns=f"{bucket}/model")
    assert read_table(out, "patterns").equals(read_table(at_once, "patterns")) and not verify(out).problems
