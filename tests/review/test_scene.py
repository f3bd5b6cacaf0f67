"""Changes to one scene: how they are saved, and what they count for."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudtracks import CloudtracksError
from cloudtracks.analysis.reviews.tally import record_of, tally
from cloudtracks.catalogue.reviews import read_reviews, reviewed_lines
from cloudtracks.catalogue.verdicts import lies_along, read_pieces
from cloudtracks.catalogue.verify import verify
from cloudtracks.review import Reviewer
from tests.catalogues import contents
from tests.drawn import line, publish, record, scenes
from tests.reviewing import FIRST, FIRST_ID, MISSED, review


def km_of(folder, scene):
    """True, false, missed and doubted."""
    rows = tally(scene.lines, read_pieces(record_of(folder, FIRST_ID), FIRST_ID))
    return pytest.approx(np.bincount(rows["kind"], rows["km"], 4).tolist(), abs=6)


def test_mending_makes_what_is_cut_false_and_what_is_added_missed(catalogue):
    scene = Reviewer(catalogue, "first").open(FIRST_ID)
    scene.judge([0, 1, 2], "accepted")
    assert km_of(catalogue, scene) == [400, 0, 0, 0]
    scene.mend(0, [(601, 40), (601, 180)])
    scene.judge(2, "doubted")
    assert km_of(catalogue, scene) == [270, 30, 70, 100]
    scene.draw([(649, 30), (651, 200)])  # It repeats a line.
    scene.draw([(620, 100), (680, 100)])  # It only crosses one.
    scene.draw([(900, 189), (900, 900)])  # It runs out of the picture.
    assert km_of(catalogue, scene) == [270, 30, 70 + 60 + 50, 100]
    for _ in range(5):
        scene.undo()
    assert km_of(catalogue, Reviewer(catalogue, "first").open(FIRST_ID)) == [400, 0, 0, 0]


@pytest.mark.slow
def test_pieces_of_one_track_are_true_once_however_they_are_joined(catalogue):
    pieces = line((600, 0), (600, 80)), line((602, 10), (602, 90)), line((600, 120), (600, 200))
    publish(catalogue, record(scenes(start=FIRST, production="2018001000000")[0], *pieces))
    scene = Reviewer(catalogue, "first").open(FIRST_ID)
    scene.mend(0, [(600, 0), (600, 200)])
    scene.judge(1, "rejected")
    for verdict in ("accepted", "rejected"):
        scene.judge(2, verdict)
        assert km_of(catalogue, scene) == [170, 70, 30, 0]


@pytest.mark.slow
@settings(max_examples=15)
@given(st.floats(10, 1340), st.floats(-1, 1))
def test_lines_are_near_by_their_distance_on_the_ground(x, lean):
    one = np.array([(x, 0), (x + 9 * lean, 150)])
    assert lies_along(one + np.array([1, 0]), one[::-1]) and not lies_along(one + np.array([9, 0]), one)
    if not 350 < (from_nadir := abs(x - 677)) < 620:
        assert lies_along(one + np.array([4, 0]), one) == (from_nadir < 500)


def test_a_line_that_cannot_be_a_track_is_refused(original):
    scene, outside = Reviewer(original, "first").open(FIRST_ID), [(-50, 5), (-9, 99)]
    for points in (
        [],
        "ab",
        [(1, 1)],
        [(1, 1), (2, 2)],
        [(1, 1), (np.nan, 50)],
        [(0, 0), (1e12, 0)],
        outside,
    ):
        with pytest.raises(CloudtracksError, match="line"):
            scene.draw(points)
    assert not (original / "reviews").exists()


@pytest.mark.slow
def test_two_sittings_under_one_name_cannot_overwrite_each_other(catalogue):
    name = "../=Zoë <b>"
    one, same, other = (Reviewer(catalogue, who).open(FIRST_ID) for who in (name, name, "other"))
    one.judge(0, "accepted")
    other.judge(0, "doubted")
    with pytest.raises(CloudtracksError, match="changed elsewhere"):
        same.judge(0, "rejected")
    saved = [(review.reviewer, review.lines[0].verdict) for review in read_reviews(catalogue)[FIRST_ID]]
    assert saved == [("other", "doubted"), (name, "accepted")] and same.lines[0].verdict is None

    path = min((catalogue / "reviews").iterdir())
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(CloudtracksError, match=f"{path.name} is damaged"):
        reviewed_lines(catalogue)


@pytest.mark.slow
def test_a_repair_leaves_reviews_alone(catalogue):
    review(Reviewer(catalogue, "first").deal())
    before = contents(catalogue / "reviews")
    (catalogue / "tracks" / "terra-2016-06.parquet").unlink()
    assert not verify(catalogue, repair=True).problems
    assert contents(catalogue / "reviews") == before and len(before) == 1


@pytest.mark.slow
def test_a_kill_loses_no_verdict(catalogue):
    script = (
        "import sys; from cloudtracks.review import Reviewer\n"
        "scene = Reviewer(sys.argv[1], 'first').deal()\n"
        f"while True: scene.draw({MISSED}); print(scene.granule_id, len(scene.lines), flush=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, catalogue], stdout=subprocess.PIPE, text=True
    ) as run:
        granule_id, count = [run.stdout.readline() for _ in range(5)][-1].split()
        os.kill(run.pid, signal.SIGKILL)
    scene = Reviewer(catalogue, "first").deal()
    assert scene.granule_id == granule_id and len(scene.lines) >= int(count)


@pytest.mark.slow
def test_a_released_catalogue_can_be_reviewed(released):
    scene = review((reviewer := Reviewer(released, "first")).deal(), missed=())
    assert list(reviewed_lines(released)) == [scene.granule_id] != reviewer.upcoming(1)


@pytest.mark.slow
def test_a_catalogue_in_a_bucket_can_be_reviewed(original, bucket):
    from cloudtracks.storage.files import locate, write_files

    write_files(folder := locate(f"{bucket}/catalogue"), {str(k): v for k, v in contents(original).items()})
    scene = review((reviewer := Reviewer(f"{bucket}/catalogue", "first")).deal())
    assert list(reviewed_lines(folder)) == [scene.granule_id] != reviewer.upcoming(1)
