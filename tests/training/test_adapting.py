import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest

from cloudtracks.adapting import adapt
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.reviews import Review, write_review
from cloudtracks.catalogue.verdicts import STRETCH, JudgedLine
from cloudtracks.detect.bundle import Bundle
from cloudtracks.lines import Line
from cloudtracks.modis.stretch import equalise_with_curve
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.training.adapting.contest import Findings, Outcome, choose_threshold, evidence_for
from cloudtracks.training.adapting.skies import Picture, Sky, cut
from cloudtracks.training.settings import AdaptSettings
from tests.catalogues import contents
from tests.drawn import command
from tests.granules import NOON, name_at, table

LINE = np.column_stack([np.arange(700.0, 800), np.full(100, 60)])


@pytest.fixture(scope="module")
def picture(one_track):
    scene = one_track.scene
    grey, shown = zip(*map(equalise_with_curve, (scene.visible, scene.shortwave, scene.kelvin)), strict=True)
    everywhere = np.ones(scene.visible.shape, bool)
    return Picture(np.dstack(grey), everywhere, everywhere, np.array(shown))


def findings(rise=0.0, planted=0.6, **given):
    """Six quiet scenes, and two with real tracks."""
    scenes = [[0.4 + n / 50 + rise, 0.35 + rise, 0.3 + rise] for n in range(6)] + [[planted + 0.2] * 3] * 2
    return Findings(**{"planted": [planted] * 30, "unreviewed": scenes} | given)


def test_a_sky_with_nothing_planted_is_the_scene_and_a_plume_brightens_only_its_cloud(picture):
    cloud = picture.low_cloud.copy()
    cloud[:, 677:] = False
    sky = Sky.of(replace(picture, low_cloud=cloud), 1.5)
    corner = sky.square(np.array(sky.valid.shape[::-1]) / 2, 224)
    background = sky.background(corner, 224, fills=0)
    assert abs(255 * background.brightness() - cut(sky.image, corner, 224)).max() < 0.6
    assert (background.response[30:90, :100, 1] > 0).all() and not background.response[:, 120:].any()


def test_a_track_has_the_evidence_of_the_weakest_line_that_it_needs():
    found = [Line(LINE + 50, 0.95), Line(LINE[:40], 0.9), Line(LINE[40:], 0.6), Line(LINE, 0.3)]
    assert evidence_for([LINE, LINE - 40], found) == [0.6, 0]


def test_the_threshold_follows_plain_cloud_and_not_real_tracks():
    assert choose_threshold(findings(), findings(0.05, 0.78), 0.67) == pytest.approx(0.74)
    assert choose_threshold(findings(), findings(-0.05, 0.78), 0.67) == 0.67
    stricter = choose_threshold(findings(false=[0.7]), findings(false=[0.9, 0.8, 0.7]), 0.67)
    assert 0.8 < stricter < 0.81


@pytest.mark.parametrize(
    ("old", "new", "objection"),
    [
        ({}, {"planted": 0.78}, ""),
        ({}, {}, "not find clearly more"),
        ({}, {"rise": 0.1, "planted": 0.7}, "not find clearly more"),
        ({"reviewed": [0.8] * 8}, {"planted": 0.78, "reviewed": [0.5] * 8}, "fewer of the reviewed"),
        ({"earlier": [0.8] * 8}, {"planted": 0.78, "earlier": [0.5] * 8}, "loses too many"),
        ({"earlier": [0.8] * 8, "false": [0.8] * 8}, {"earlier": [0.5] * 8}, ""),
    ],
)
def test_the_new_model_is_kept_only_if_it_is_better_at_as_few_false_lines(old, new, objection):
    found = Outcome.of(findings(**old), findings(**new), 0.67, "false" in old).objection()
    assert objection in found and bool(found) == bool(objection)


def test_what_cannot_be_adapted_gets_one_line_and_no_folder(released, tmp_path, monkeypatch, capsys):
    def refusal(*options):
        status, printed = command(monkeypatch, capsys, "train", "--out", tmp_path / "model", *options)
        assert status == 2 and printed.count("\n") == 1 and not (tmp_path / "model").exists()
        return printed

    def made_with(**changes):
        about = Description.read(released)
        about.model_copy(update={"model": about.model.model_copy(update=changes)}).write(released)
        return refusal("--catalogue", released)

    assert "either --data" in refusal()
    assert "--epochs goes with --data" in refusal("--catalogue", released, "--epochs", 3)
    assert "tracer of version 0.1" in made_with()
    assert "only a tracer" in made_with(kind="semantic")
    assert "adapting needs 5" in made_with(kind="tracer", parameters={"grid_km": 1.5})
    shutil.rmtree(released / "composites.zarr")
    assert "no composite store" in made_with()


@pytest.mark.slow
def test_possible_tracks_are_not_taught_as_cloud_and_reviewed_ones_are_taught(picture):
    pytest.importorskip("torch")
    from cloudtracks.training.adapting.lessons import Lesson
    from cloudtracks.training.starter.painting import DrawnPlume

    def unsure(*scores, **review):
        candidates = [Line(LINE + np.array((0, 30 * n)), score) for n, score in enumerate(scores)]
        lesson = Lesson.of(Sky.of(replace(picture, **review), 1.5), candidates, 0.67)
        return [bool(lesson.unsure[60 + 30 * n, 750]) for n in range(len(scores))]

    assert unsure(0.6, 0.4) == [True, True]
    assert unsure(0.9, 0.3) == [True, False]
    assert unsure(0.45, 0.4) == unsure(0.9, 0.8, true=[]) == [False, False]

    sky, rng = (
        Sky.of(replace(picture, true=[Line(LINE)], doubted=[Line(LINE + 40)]), 1.5),
        np.random.default_rng(0),
    )
    lesson, plume = Lesson.of(sky, [], 0.67), DrawnPlume.random(rng, 1.5)
    nothing = replace(plume, aerosol=0 * plume.aerosol)
    crops = [lesson.crop(rng, [nothing]) for _ in range(8)]
    assert any(target[0].max() > 0.9 and not counted.all() for _, target, counted in crops)


@pytest.mark.slow
def test_a_stopped_run_resumes_and_its_model_rescans_the_store(one_track, tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    from cloudtracks.training import loop
    from cloudtracks.training.adapting import train
    from cloudtracks.training.starter import network

    for day in range(5):
        one_track.granule(name_at(24 * 60 * day)).write(tmp_path / "l1b", compress=False)
    catalogue, out = tmp_path / "my catalogue", tmp_path / "model"
    scan(ScanSettings(source=tmp_path / "l1b", out=catalogue, workers=1))
    true, found = one_track.scene.tracks[0].points, table(catalogue, "tracks").geometry[0]
    line = JudgedLine(true, True, "accepted", "drawn", None, None, found, np.zeros((0, len(STRETCH))))
    write_review(catalogue, Review(name_at().granule_id, "a", NOON, True, True, [line]))
    before, settings = contents(catalogue), AdaptSettings(catalogue=catalogue, out=out, steps=3, seed=1)
    monkeypatch.setattr(train, "_TEST_CROPS", 12)
    # An export takes longer than all the rest, and test_starter.py covers it.
    starter = Bundle.open().file("model.onnx")
    monkeypatch.setattr(network, "write_onnx", lambda _, path, *rest: shutil.copy(starter, path))
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(train, "move_back", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        adapt(settings)
    monkeypatch.setattr(loop.Stepper, "_backward", lambda *_: pytest.fail("It trained again."))
    # Three steps gain nothing.
    assert adapt(settings).model_id == Bundle.open(out).model_id == Bundle.open().model_id
    assert "is not kept" in capsys.readouterr().out

    monkeypatch.setattr(Outcome, "objection", lambda _: "")
    options = "--catalogue", catalogue, "--out", out, "--steps", 3, "--seed", 1
    status, printed = command(monkeypatch, capsys, "train", *options)
    made = Bundle.open(out).manifest
    assert status == 0 and "Planted tracks found" in printed and contents(catalogue) == before
    assert made.training["started_from"] == Bundle.open().model_id and "3 simulated scenes" in made.trained_on
    assert not set(made.training["training_scenes"]) & set(made.training["held_out_scenes"])
    assert list(made.training["reviews"]) == [name_at().granule_id]
    assert str(tmp_path) not in json.dumps(made.model_dump())
    rescan = next(line for line in printed.splitlines() if line.startswith("  cloudtracks scan"))
    assert command(monkeypatch, capsys, *shlex.split(rescan)[1:], "--workers", 1)[0] == 0
    tracks = table(tmp_path / "my catalogue-adapted", "tracks")
    assert list(tracks.model_id) == [Bundle.open(out).model_id] * 5
