"""From L1B files through the real detector: `completeness`, the corrected change, and `threshold`."""

import shutil
from functools import partial

import pandas
import pytest

import cloudtracks
from benchmarks.completeness_pool import OVERPASS, START, granules_of
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.recall import recall_chart
from cloudtracks.analysis.completeness import correction, sample
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.wording import change_sentence
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.model_copy import copy_folder, keep_copy
from cloudtracks.catalogue.verify import verify
from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.scan import granule as scanning
from cloudtracks.scan.granule import load_model
from tests.catalogues import RELEASED_BUNDLE
from tests.drawn import command
from tests.granules import table

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("completeness")]
YEARS = {2018: "clean", 2019: "clean", 2020: "noisier", 2021: "noisier"}


@pytest.fixture(scope="module", autouse=True)
def few_rounds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sample, "MOST_ROUNDS", 3)
        # So few tracks show only a large loss.
        patch.setattr("benchmarks.completeness_pool.NOISE_KELVIN", 1)
        patch.setattr("benchmarks.completeness_pool.TRACKS", 24)
        yield


@pytest.fixture(scope="module")
def made(tmp_path_factory, few_rounds):
    """Two skies with faint tracks, each seen before 2020 and again with noise."""
    folder = tmp_path_factory.mktemp("completeness")
    for member in (0, 1):
        starts = {YEARS[year]: START.replace(year=year) for year in (2018 + member, 2020 + member)}
        for _, granule, _ in granules_of("faint", 3, member, starts):
            granule.write(folder / "l1b", compress=False)
    scan(ScanSettings(source=folder / "l1b", out=folder / "bare", workers=1))
    assert (
        cloudtracks.measure_completeness(shutil.copytree(folder / "bare", folder / "done"), workers=1).sampled
        == 4
    )
    return folder


@pytest.fixture
def run(monkeypatch, capsys):
    return partial(command, monkeypatch, capsys)


def planted(folder):
    return pandas.read_parquet(folder / "planted").drop(columns="found")


@pytest.fixture
def lenient(monkeypatch):
    """Give the correction, however unsure so few planted tracks leave it."""
    monkeypatch.setattr(correction, "LARGEST_ERROR", 2)


def test_a_large_loss_and_few_planted_tracks_cannot_tell(made):
    row = cloudtracks.compare(made / "done").iloc[0]
    assert row.verdict == "cannot tell" and pandas.isna(row.change_pct) and row.raw_change_pct < -50


def test_the_change_is_corrected_only_while_planted_tracks_cover_it(made, run, tmp_path, lenient):
    raw, done = (cloudtracks.compare(made / name).iloc[0] for name in ("bare", "done"))
    assert raw.verdict.endswith("detector unchecked") and not raw.checked and done.checked
    assert done.raw_change_pct == raw.change_pct < -10 and done.correction > 1.1
    assert done.change_pct == pytest.approx(100 * done.rate_after / done.rate_before - 100)
    assert done.change_low_pct < 0 < done.change_high_pct and done.verdict == "no clear change"
    assert "corrected from" in change_sentence(done)
    status, said = run("stats", made / "done", "--compare", "2020", "--by", "view", "--measure", "tracks")
    assert status == 0 and "corrected for what the detector missed" in said
    grown = shutil.copytree(made / "done", tmp_path / "grown")
    (grown / "planted" / "terra-2021-06.parquet").unlink()
    said = run("stats", grown, "--compare", "2020")[1]
    assert "detector unchecked" in said and "do not cover" in said
    assert cloudtracks.compare(grown, end=2020).checked.all()


def test_the_map_the_plots_the_report_and_a_release_give_the_corrected_change(
    made, run, tmp_path, lenient, monkeypatch
):
    monkeypatch.setattr("cloudtracks.analysis.rate_ratio.FEWEST_TRACKS", 1)  # No one cell has many.
    whole = cloudtracks.compare(made / "done")
    release = cloudtracks.publish(made / "done", tmp_path / "release", "Title", "Author", "CC0-1.0").folder
    pandas.testing.assert_frame_equal(cloudtracks.compare(release), whole)
    cells = cloudtracks.change_map(release).dropna(subset="change_pct")
    assert len(cells) and cells.correction.tolist() == pytest.approx([whole.correction[0]] * len(cells))
    assert run("plot", release, "--kind", "series,recall,eca", "--format", "svg", "--out", tmp_path)[0] == 0
    assert "corrected" in (tmp_path / "series.svg").read_text()
    cloudtracks.write_report(release, tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert f"corrected from {whole.raw_change_pct[0]:+.1f}%" in page and "Recall of planted tracks" in page


def test_false_tracks_are_allowed_for_once_both_periods_are_reviewed(made, monkeypatch, lenient):
    plain, shares = cloudtracks.compare(made / "done").iloc[0], {2015: (0.9, 0.001)}
    monkeypatch.setattr(correction, "true_share", lambda basis, first, last: shares.get(first.year))
    assert cloudtracks.compare(made / "done").change_pct[0] == plain.change_pct
    shares[2020] = 0.6, 0.001
    assert cloudtracks.compare(made / "done").correction[0] == pytest.approx(plain.correction * 2 / 3)


def test_recall_rises_with_contrast_and_falls_with_noise(made, run, tmp_path):
    status, said = run("completeness", made / "done", "--out", tmp_path / "recall.csv")
    assert status == 0 and "0 sampled, 4 already done" in said and not verify(made / "done").problems
    found = pandas.read_csv(tmp_path / "recall.csv").set_index(["by", "class"])
    assert found.recall_high_pct["contrast", "<3%"] < 30 < 70 < found.recall_low_pct["contrast", "20-40%"]
    assert found.recall_pct["year"].iloc[2:].mean() < found.recall_pct["year"].iloc[:2].mean()
    chart = recall_chart(Question(Basis.of(made / "done")))
    assert [len(panel.curves) for panel in chart.panels] == [2] * 7
    assert "cloudtracks completeness" in recall_chart(Question(Basis.of(made / "bare"))).instead


def test_without_a_store_the_same_scenes_are_fetched_or_read(made, archive, run, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = shutil.copytree(made / "bare", tmp_path / "c", ignore=shutil.ignore_patterns("*.zarr"))
    files = sorted((made / "l1b").iterdir())
    archive.add(files[2], OVERPASS.corners())
    with monkeypatch.context() as patch, pytest.raises(CloudtracksError, match="is in no store"):
        patch.delenv("EARTHDATA_TOKEN")
        cloudtracks.measure_completeness(folder)
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / files[3].name).symlink_to(files[3])
    status, said = run("completeness", folder, "--start", 2019, "--from", tmp_path / "kept", "--workers", 1)
    assert status == 1 and "2 sampled, 0 already done, 1 failed" in said and "no longer lists" in said
    assert "now scanned of 2019." in said
    wanted = planted(made / "done").query("granule_id > 'MOD021KM.A2020'").reset_index(drop=True)
    pandas.testing.assert_frame_equal(planted(folder), wanted)


def test_another_threshold_gives_what_a_scan_with_it_would(made, run, tmp_path, monkeypatch):
    out = tmp_path / "lower"
    assert run("threshold", made / "bare", "--min-score", 0.5, "--out", out)[0] == 0
    old, new = (table(folder, "tracks").set_index("track_id") for folder in (made / "bare", out))
    pandas.testing.assert_frame_equal(*(t.loc[old.index].drop(columns="model_id") for t in (old, new)))
    assert len(new) > len(old) and not verify(out).problems
    # A detector that keeps no candidates, as the yardstick.
    monkeypatch.setattr(scanning, "load_model", lambda *given, candidates: load_model(*given))
    path = sorted((made / "l1b").iterdir())[2]
    name = scanning.identify(path)
    for tracks, bundle in ((old, Bundle.open()), (new, Bundle.open(copy_folder(out, new.model_id.iloc[0])))):
        plain = scanning.scan_granule(name, path, bundle, None).record.tracks
        own = tracks[tracks.granule_id == name.granule_id]
        assert sorted(own.pixels_wkt) == sorted(track["pixels_wkt"] for track in plain)
    for score, place, cause in (
        (0.2, "x", "score under 0.396"),
        (1, "x", "No track"),
        (0.9, "lower", "holds"),
    ):
        with pytest.raises(CloudtracksError, match=cause):
            cloudtracks.change_threshold(made / "bare", score, tmp_path / place)
    assert not (tmp_path / "x").exists()


def test_a_catalogue_of_format_1_can_only_have_its_threshold_raised(released, tmp_path):
    bundle = Bundle.open(RELEASED_BUNDLE)
    keep_copy(released, Description.read(released).model, bundle)
    with pytest.raises(CloudtracksError, match="has no lines"):
        cloudtracks.change_threshold(released, 0.9 * scanning.min_score(bundle), tmp_path / "lower")
    scores = table(released, "tracks").score
    cloudtracks.change_threshold(released, least := float(scores.median()), tmp_path / "higher")
    assert (
        0 < len(higher := table(tmp_path / "higher", "tracks")) < len(scores) and higher.score.min() >= least
    )
    with pytest.raises(CloudtracksError, match="older method"):
        cloudtracks.measure_completeness(released)
