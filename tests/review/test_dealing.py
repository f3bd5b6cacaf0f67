"""Which scenes are dealt, and which of them count."""

import heapq
import shutil
from collections import Counter
from datetime import UTC, timedelta
from itertools import islice

import numpy as np
import pandas
import pytest

from cloudtracks import CloudtracksError
from cloudtracks.analysis.reviews import sample as review_sample
from cloudtracks.analysis.reviews.scores import Reviewed, review_scores
from cloudtracks.analysis.reviews.summary import review_sheet, review_summary
from cloudtracks.analysis.reviews.tally import FALSE, MISSED, TALLY, TRUE
from cloudtracks.review import Reviewer, reviewer
from tests.reviewing import review, review_all


@pytest.fixture(scope="module")
def ledger():
    """Two years, in which a third of the granules have tracks."""
    rng, count = np.random.default_rng(0), 600
    return pandas.DataFrame(
        {
            "granule_id": range(count),
            "platform": "terra",
            "time": pandas.date_range("2019-03-01 21:00", periods=count, tz=UTC),
            "track_km": rng.lognormal(6, 1, count) * (np.arange(count) % 3 == 0),
            "ocean_km2": 1.0,
            "low_cloud_km2": rng.random(count),
        }
    )


def dealt(strata, count):
    return [name for *_, name in islice(heapq.merge(*(one.turns() for one in strata)), count)]


def test_every_year_and_the_empty_granules_have_their_share(ledger):
    strata = review_sample.stratify(ledger)

    def kinds(count):
        rows = ledger.loc[dealt(strata, count)]
        return Counter(zip(rows.time.dt.year, rows.track_km > 0, strict=True))

    assert len(kinds(4)) == 4
    assert kinds(60) == {(year, kind): 20 if kind else 10 for year in (2019, 2020) for kind in (True, False)}
    assert sorted(dealt(strata, 1000)) == list(range(600))


def test_the_order_is_fixed_and_a_selection_keeps_it(ledger):
    whole, part = (review_sample.stratify(rows)[0].ids.tolist() for rows in (ledger, ledger[::-2]))
    assert part == [name for name in whole if name % 2]
    # SplitMix64's first outputs from a state of 0. Saved reviews count only while these stay the same.
    published = np.array([0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]) / 2**64
    assert review_sample._random_numbers(np.uint64([1, 2])) == pytest.approx(published)


def test_weights_undo_the_favour_shown_to_granules_with_much_track(ledger, monkeypatch):
    tallies = {}
    for name, km in enumerate(ledger.track_km):
        rows = tallies[name] = np.zeros(1, TALLY)
        rows["kind"], rows["km"] = (TRUE if km > 400 else FALSE, km) if km else (MISSED, 100)
    km = np.bincount(*(np.concatenate(list(tallies.values()))[name] for name in ("kind", "km")))
    found = []
    for seed in range(40):
        monkeypatch.setattr(review_sample, "SEED", seed)
        strata = review_sample.stratify(ledger)
        reviewed = Reviewed(strata, {name: tallies[name] for name in dealt(strata, 90)})
        found.append([reviewed.share(reviewed.rows["km"], other).value for other in (FALSE, MISSED)])
    assert np.mean(found, axis=0) == pytest.approx(km[TRUE] / (km[TRUE] + km[[FALSE, MISSED]]), abs=0.02)

    one_year = Reviewed(strata, {name: tallies[name] for name in dealt(strata[:2], 90)})
    no_empties = Reviewed(strata, {name: tallies[name] for name in dealt(strata[1::2], 90)})
    assert one_year.share(one_year.rows["km"], FALSE) is None
    assert no_empties.share(no_empties.rows["km"], MISSED) is None
    assert no_empties.share(no_empties.rows["km"], FALSE)


@pytest.mark.slow
def test_scenes_opened_by_hand_count_only_once_they_are_dealt(catalogue):
    first = Reviewer(catalogue, "first")
    for name in first.upcoming(2):
        review(first.open(name))
    assert review_scores(catalogue).scenes[0] == 0
    assert "Not counted: 2 finished" in str(review_sheet(review_summary(first.basis), first.basis))
    first.deal().finish()
    assert review_scores(catalogue).scenes[0] == 1


@pytest.mark.slow
def test_a_scene_left_half_done_comes_back_and_holds_up_those_after_it(catalogue, monkeypatch):
    first, second = (Reviewer(catalogue, name, end="2016-06-03") for name in ("first", "second"))
    (left := first.deal()).judge(0, "doubted")
    assert [line.verdict for line in first.deal().lines] == ["doubted", None, None]
    others = [scene.granule_id for scene in review_all(second)]
    assert len(others) == 2 and left.granule_id not in others
    assert review_scores(catalogue, end="2016-06-03").scenes[0] == 0
    monkeypatch.setattr(reviewer, "CLAIM", timedelta(0))
    assert review(second.deal()).granule_id == left.granule_id
    assert review_scores(catalogue, end="2016-06-03").scenes[0] == 3


@pytest.mark.slow
def test_a_lost_composite_stops_its_stratum_alone(catalogue, caplog):
    first = Reviewer(catalogue, "first")
    lost = next(name for name in first.upcoming(2) if "2016159" not in name)
    shutil.rmtree(catalogue / "composites.zarr" / lost)
    assert [scene.granule_id for scene in review_all(first)] == ["MOD021KM.A2016159.2300"]
    assert f"has no composite of {lost}" in caplog.text
    shutil.rmtree(catalogue / "composites.zarr")
    with pytest.raises(CloudtracksError, match="keeps no composites"):
        Reviewer(catalogue)
