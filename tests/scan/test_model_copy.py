"""A catalogue keeps a copy of its model, and a scan with no model goes on with that."""

import itertools
import json
import os
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import check_outside
from cloudtracks.catalogue.model_copy import RELEASED_STARTER, copy_folder, is_starter
from cloudtracks.catalogue.status import read_status
from cloudtracks.catalogue.verify import verify
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.detect import bundle as bundles
from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan import ScanSettings
from cloudtracks.scan.estimate import estimate
from cloudtracks.scan.model import open_model, open_on_worker
from cloudtracks.scan.plan import Plan
from cloudtracks.storage.files import locate
from tests import drawn
from tests.catalogues import RELEASED_BUNDLE, contents, open_writer, variant
from tests.cluster import cluster  # noqa: F401
from tests.granules import DAY, table


@pytest.fixture
def mine(tmp_path):
    return variant(tmp_path / "mine", "mine")


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    """An installed starter that is not the released one."""
    starter = variant(tmp_path / "starter", "tracer-starter")
    monkeypatch.setattr(bundles, "STARTER", starter.folder)
    return starter


@pytest.fixture
def command(monkeypatch, capsys):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    return partial(drawn.command, monkeypatch, capsys)


def settings(out, model=None, **others):
    return ScanSettings(out=out, model=model, start=DAY, end=DAY, **others)


def chosen(out, model=None, **others):
    with open_model(settings(out, model, **others)) as bundle:
        return bundle.model_id


def begin(out, model=None):
    """What a scan does before its first granule."""
    with open_model(given := settings(out, model)) as bundle:
        CatalogueWriter(given.out, Plan(given, bundle).description, [], bundle)
    return copy_folder(given.out, bundle.model_id)


@pytest.mark.slow
def test_a_moved_catalogue_goes_on_after_its_bundle_is_retrained(run, out, files, mine, tmp_path, command):
    run(source=files[0], model=mine.folder)
    assert contents(copy_folder(out, mine.model_id)) == contents(mine.folder)
    moved = out.rename(tmp_path / "moved")
    shutil.rmtree(mine.folder)
    with pytest.raises(CloudtracksError, match=r"not a model bundle.*With no --model"):
        chosen(moved, mine.folder)
    variant(mine.folder, "mine", min_score=0.6)
    for other in (mine.folder, "starter"):
        with pytest.raises(CloudtracksError, match=f"holds model {mine.model_id}.*no --model"):
            begin(moved, other)
    status, said = command("scan", "--from", files[1], "--out", moved)
    assert status == 0 and "starter" not in said
    assert table(moved, "tracks").model_id.tolist() == [mine.model_id] * 2
    assert (verify(moved).problems, verify(moved).notes, read_status(moved).model_copy) == ([], [], None)
    assert [path.name for path in (moved / "models").iterdir()] == [mine.model_id]


@pytest.mark.slow
def test_a_scan_outlives_its_bundle(run, files, mine, monkeypatch):
    def publish(_):
        shutil.rmtree(mine.folder, ignore_errors=True)

    monkeypatch.setattr(CatalogueWriter, "publish", publish)
    assert run(source=files[0].parent, model=mine.folder, workers=2).granules == {"ok": 3}


@pytest.mark.parametrize("harm", ["gone", "model.onnx", "bundle.json", "edited"])
def test_a_bad_copy_is_reported_and_naming_the_bundle_mends_it(out, mine, harm):
    copy = begin(out, mine.folder)
    if harm == "gone":
        shutil.rmtree(out / "models")
    elif harm == "edited":
        Bundle.seal(copy, mine.manifest.model_copy(update={"recipe": "paper"}), list(mine.manifest.files))
    else:
        (copy / harm).write_bytes(b"cut")
    changed = [
        content for content in contents(copy).values() if content not in contents(mine.folder).values()
    ]
    (problem,) = verify(out, repair=True).problems
    assert ("missing" if harm == "gone" else "damaged") in problem and problem in str(read_status(out))
    with pytest.raises(CloudtracksError, match=f"{re.escape(str(copy))}.*once with --model"):
        chosen(out)
    begin(out, mine.folder)
    assert chosen(out) == mine.model_id and not verify(out).problems
    assert list(contents(out / "lost").values()) == changed


def test_a_copy_of_the_installed_starter_mends_itself(out):
    (begin(out) / "model.onnx").unlink()
    assert "next scan copies it" in verify(out).problems[0]
    assert Bundle.open(begin(out)).model_id == Bundle.open().model_id and is_starter(chosen(out))


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.slow
def test_a_kill_at_any_write_is_mended_by_the_same_scan(released, tmp_path, monkeypatch, old):
    rename = os.replace
    for step in range(4):  # The bundle's three files, and catalogue.json.
        out, writes = tmp_path / str(step), itertools.count()
        if old:
            shutil.copytree(released, out)

        def replace(source, target, step=step, writes=writes):
            if Path(target).parent.name != "pending" and next(writes) == step:
                raise KeyboardInterrupt
            rename(source, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "replace", replace)
            patch.setattr(Path, "unlink", lambda *_, **__: None)  # A kill clears nothing up.
            begin(out, RELEASED_BUNDLE)
        assert list(out.rglob("*.*.partial")) and (out / "catalogue.json").exists() == old
        assert contents(begin(out, RELEASED_BUNDLE)) == contents(RELEASED_BUNDLE)
        assert not verify(out).problems and not (out / "lost").exists()


def test_of_scans_that_start_together_one_model_wins(out, mine):
    with ThreadPoolExecutor(4) as pool:
        scans = [pool.submit(begin, out, model) for model in (mine.folder, RELEASED_BUNDLE) * 2]
    (copy,) = (out / "models").iterdir()
    assert [scan.result() for scan in scans if not scan.exception()] == [copy, copy]
    assert Bundle.open(copy).model_id == chosen(out) == Description.read(out).model.id


def test_a_bundle_that_changes_under_the_copy_makes_no_catalogue(out, mine):
    (mine.folder / "model.onnx").write_bytes(b"retrained")
    with pytest.raises(CloudtracksError, match="changed while it was being copied"):
        CatalogueWriter(out, Plan(settings(out), mine).description, [], mine)
    assert not (out / "catalogue.json").exists()


def test_the_users_own_models_in_the_catalogue_stay_theirs(out):
    best = variant(out / "models" / "best", "best")
    before = contents(best.folder)
    copy = begin(out, best.folder)
    assert contents(best.folder) == before and not read_status(out).strays
    check_outside(best.folder / "report.html")
    with pytest.raises(CloudtracksError, match="belongs to the catalogue"):
        check_outside(copy / "bundle.json")


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.slow
@pytest.mark.long
def test_both_ways_on_from_the_released_starter_work_as_printed(
    released, upgraded, command, files, tmp_path, monkeypatch, elsewhere
):
    monkeypatch.chdir(Path(__file__).parents[2])
    old, new = released.rename(tmp_path / "my tracks"), tmp_path / "my tracks-rescanned"
    store = ["--composites", (old / "composites.zarr").rename(tmp_path / "store.zarr")] if elsewhere else []
    scan, before = ["scan", "--from", files[0], "--out", old, *store], contents(old)
    status, said = command(*scan)
    assert status == 2 and said.count("\n") == 1
    assert command(*scan, "--model", "starter") == command(*scan, "--dry-run") == (status, said)
    assert contents(old) == before
    rescan, go_on = (shlex.split(text)[1:] for text in re.findall("`(.+?)`", said))

    assert command(*rescan)[0] == 0
    assert table(new, "granules").query("status == 'ok'").granule_id.size == 2
    assert set(table(new, "tracks").model_id) == {upgraded.model_id} and contents(old) == before
    assert Description.read(new).regions == Description.read(old).regions

    assert command(*go_on)[0] == 0
    status, said = command(*scan)
    assert status == 0 and "starter model learnt from simulated" in said
    assert chosen(old, "starter") == RELEASED_STARTER and not verify(old).problems


def test_with_no_store_the_message_says_what_to_do_instead(released, upgraded):
    shutil.rmtree(released / "composites.zarr")
    with pytest.raises(CloudtracksError, match=r"scan its days again.*add `--model tests/released/bundle`"):
        chosen(released)
    open_writer(released)  # A repair migrates it, and has no bundle to copy.
    found = verify(released)
    assert not found.problems and "has no copy of its model" in found.notes[-1]
    assert "tests/released/bundle" in read_status(released).model_copy


def test_version_1_goes_on_if_its_model_is_the_installed_starter(released, files, monkeypatch):
    monkeypatch.setattr(bundles, "STARTER", RELEASED_BUNDLE)
    before = contents(released)
    estimate(ScanSettings(source=files[0], out=released))
    assert contents(released) == before
    assert contents(begin(released)) == contents(RELEASED_BUNDLE)


def test_version_1_with_the_users_own_bundle_needs_it_named_once(out, mine, files):
    shutil.rmtree(begin(out, mine.folder).parent)
    about = Description.read(out).model_dump(exclude={"keeps_model"}) | {"format_version": 1}
    (out / "catalogue.json").write_text(json.dumps(about))
    with pytest.raises(
        CloudtracksError, match=f"no copy of its model {mine.model_id}. Name that bundle once"
    ):
        chosen(out)
    estimate(ScanSettings(source=files[0], out=out, model=mine.folder))
    assert not (out / "models").exists()
    begin(out, mine.folder)
    shutil.rmtree(mine.folder)
    assert chosen(out) == mine.model_id


def test_a_worker_that_cannot_see_the_catalogue_needs_the_bundle(out, mine):
    with ExitStack() as stack:
        for model, wanted in ((None, Bundle.open()), (mine.folder, mine)):
            assert stack.enter_context(open_on_worker(settings(out, model), wanted.model_id)) == wanted
        with pytest.raises(CloudtracksError, match="cannot be read from there, and its starter"):
            stack.enter_context(open_on_worker(settings(out), mine.model_id))


@pytest.mark.slow
def test_dask_workers_take_the_model_from_a_catalogue_in_a_bucket(bucket, cluster, run, mine, files):  # noqa: F811
    copy = begin(bucket, mine.folder)
    (copy / "model.onnx").write_bytes(b"cut")
    assert "model.onnx" in verify(bucket).problems[0]
    begin(bucket, mine.folder)
    shutil.rmtree(mine.folder)
    cluster.add_worker()
    summary = run(source=files[0], out=bucket, workers=None, scheduler=cluster.address)
    assert (summary.granules, summary.model_id) == ({"ok": 1}, mine.model_id)
    assert not verify(bucket).problems and (locate(bucket) / "lost").exists()
