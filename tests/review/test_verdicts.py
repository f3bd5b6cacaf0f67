"""What is saved, and what the estimates make of it."""

import shutil
from datetime import date, timedelta

import geopandas
import numpy as np
import pandas
import pytest

import cloudtracks
from cloudtracks import CloudtracksError
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.reviews.scores import review_scores, true_share
from cloudtracks.analysis.reviews.summary import review_chart
from cloudtracks.catalogue.reviews import doubted_lines, reviewed_lines
from cloudtracks.review import Reviewer
from tests.drawn import command, line, publish, record, scenes
from tests.reviewing import FALSE_LINE, FIRST, FIRST_ID, MISSED, TRUE_LINES, review_all

JUNE = date(2016, 6, 1), date(2016, 6, 30)


@pytest.fixture(scope="module")
def reviewed(original, tmp_path_factory):
    folder = shutil.copytree(original, tmp_path_factory.mktemp("reviewed") / "catalogue")
    assert len(review_all(Reviewer(folder, "first"))) == 7
    return folder


def test_precision_and_recall_are_by_km_or_by_count_and_follow_the_selection(reviewed):
    def scores(**options):
        return review_scores(reviewed, **options).iloc[0][["precision_pct", "recall_pct"]].tolist()

    assert scores() == pytest.approx([100 * 3 / 4, 100 * 18 / 25], abs=0.5)
    assert scores(measure="tracks") == pytest.approx([100 * 2 / 3, 100 * 12 / 19])
    assert scores(score="high") == pytest.approx([50, 100 * 6 / 25], abs=0.5)
    assert scores(max_view=45) == pytest.approx([75, 100], abs=0.5)
    assert np.isnan(scores(end="2016-06-04") + scores(regions="0,0,10,10")).all()
    views = review_scores(reviewed, "view")
    assert views.lines.tolist() == [18, 0, 0, 7] and views.recall_pct.isna().tolist() == [0, 1, 1, 1]
    assert 50 < views.recall_low_pct[0] < views.recall_pct[0] == views.recall_high_pct[0] == 100


@pytest.mark.slow
def test_a_release_and_its_report_have_the_scores_and_name_no_reviewer(reviewed, tmp_path):
    release = cloudtracks.publish(reviewed, tmp_path / "release", "Title", "Author", "CC0-1.0").folder
    pandas.testing.assert_frame_equal(review_scores(release, "view"), review_scores(reviewed, "view"))
    assert true_share(Basis.of(release), *JUNE) == true_share(Basis.of(reviewed), *JUNE)
    assert "reviewer" not in pandas.read_parquet(release / "reviewed") and not (release / "reviews").exists()
    assert pandas.read_csv(release / "review-scores.csv").precision_pct[0] == pytest.approx(75, abs=0.5)
    cloudtracks.write_report(release, tmp_path / "a.html")
    assert "Precision and recall by review, at scores" in (tmp_path / "a.html").read_text()
    with pytest.raises(CloudtracksError, match="is a release"):
        Reviewer(release, "first")


def test_the_true_share_needs_enough_reviews_between_its_days(reviewed, original):
    share, variance = true_share(Basis.of(reviewed), *JUNE)
    assert share == pytest.approx(0.75, abs=0.005) and 0.1 < variance**0.5 < 0.2
    assert true_share(Basis.of(reviewed), date.min, date.max) == (share, variance)
    assert true_share(Basis.of(reviewed), date(2016, 6, 4), date.max) is None
    assert true_share(Basis.of(reviewed), date(2017, 1, 1), date.max) is None
    assert true_share(Basis.of(original), *JUNE) is None


@pytest.mark.slow
def test_the_command_and_the_chart_give_the_same_numbers(reviewed, original, monkeypatch, capsys):
    status, printed = command(monkeypatch, capsys, "review", reviewed, "--scores", "--compare", "2016-06-06")
    rows = [row.split() for row in printed.splitlines()[3:6]]
    assert status == 0 and rows[0][:4] == ["all", "7", "25", "75.0%"] and printed.startswith("SIMULATED")
    assert rows[1][:6] == ["2016-06-01", "to", "2016-06-05", "5", "20", "75.0%"] and rows[2][5] == "-"
    years, views = review_chart(Question(Basis.of(reviewed))).panels
    assert [f"{curve.y[0]:.1f}%" for curve in years.curves] == [rows[0][3], rows[0][7]]
    assert views.ticks[3] == "55-66°" and np.isnan(views.curves[0].y[1:]).all()
    chart = review_chart(Question(Basis.of(original)))
    assert (
        not chart.panels and chart.instead in command(monkeypatch, capsys, "review", original, "--scores")[1]
    )


def test_plain_geopandas_and_pandas_read_the_table(reviewed):
    table = geopandas.read_parquet(reviewed / "reviews")
    assert table.groupby(["origin", "verdict"]).size().tolist() == [7, 12, 6]
    assert set(table.reviewer) == {"first"} and table.finished.all() and table.crs == "OGC:CRS84"
    assert len(pandas.read_parquet(reviewed / "reviews")) == 25


def test_true_and_doubted_lines_come_from_finished_scenes_only(catalogue):
    assert reviewed_lines(catalogue) == {}
    scene = Reviewer(catalogue, "first").open(f" {FIRST_ID.lower()}.002")
    scene.mend(0, [(600, 10), (600, 160)])
    scene.turn(0)
    scene.judge(1, "doubted")
    scene.draw(MISSED)
    scene.draw([(601, 20), (601, 100)])
    assert reviewed_lines(catalogue) == doubted_lines(catalogue) == {}
    with pytest.raises(CloudtracksError, match="1 line with no verdict"):
        scene.finish()
    scene.judge(2, "rejected")
    scene.finish()
    Reviewer(catalogue, "second").open("MOD021KM.A2016159.2300").finish()
    (mended, drawn), empty = reviewed_lines(catalogue).values()
    assert mended.points.tolist() == [[600, 160], [600, 10]] and mended.head_known and empty == []
    assert drawn.points.tolist() == [list(point) for point in MISSED]
    assert doubted_lines(catalogue)[FIRST_ID][0].points == pytest.approx(TRUE_LINES[1].points)


@pytest.mark.slow
def test_verdicts_follow_their_lines_through_a_rescan(reviewed, tmp_path):
    folder = shutil.copytree(reviewed, tmp_path / "catalogue")

    def rescan(day, *found):
        publish(folder, record(scenes(start=FIRST + timedelta(day), production="2018001000000")[0], *found))

    # The first line is lost, the second moves a little, and the missed one is found. So every id changes.
    rescan(0, line((652, 22), (651, 220)), FALSE_LINE, line(*MISSED))
    reviewer = Reviewer(folder, "first")
    lines = reviewer.open(FIRST_ID).lines
    assert [(one.points[0, 0], one.verdict, bool(one.piece_id)) for one in lines] == [
        (80, "accepted", True),
        (650, "accepted", True),
        (700, "rejected", True),
        (600, "accepted", False),
    ]
    assert reviewer.deal() is None
    assert review_scores(folder).recall_pct[0] == pytest.approx(100 * 18 / 25, abs=0.5)

    rescan(1, *TRUE_LINES, FALSE_LINE, line((900, 0), (900, 50)))
    assert review_scores(folder).scenes[0] < 7
    assert [one.verdict for one in reviewer.deal().lines] == [None, *["accepted"] * 2, "rejected", "accepted"]
