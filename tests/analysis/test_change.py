"""A planted fall, under a planted change in coverage."""

from dataclasses import replace

import numpy as np
import pandas
import pytest

from benchmarks.interval_coverage import NAMES, changes, either_side, series_coverage, summed_skies
from cloudtracks import analysis
from cloudtracks.analysis.rate_ratio import change_rows
from cloudtracks.analysis.selection import PLATFORMS
from cloudtracks.analysis.trends import rate_rows
from cloudtracks.demo.history import COVERAGE_CHANGES, History, simulate_skies
from cloudtracks.demo.history_catalogue import write_history

# Calm and busy enough for a few months a year to show a fall of 25%.
CALM = History(weather_spread=0.1, month_spread=0.02, year_spread=0.01, tracks_per_million_km2=20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fall", "verdict"), [(0.25, "fell"), pytest.param(0, "no clear change", marks=pytest.mark.long)]
)
def test_one_command_gives_the_fall_back_and_finds_none_where_there_is_none(tmp_path, run, fall, verdict):
    write_history(tmp_path, replace(CALM, years=range(2014, 2022), months=(1, 4, 7), fall=fall))
    status, said = run("stats", tmp_path, "--compare", "2020-01-01")
    assert (status, said.count(f"  {verdict}, detector unchecked  5 + 2")) == (0, 3)
    found = analysis.compare(tmp_path)
    assert found.min_score.tolist() == [0.55, 0.7, 0.85]
    assert ((found.change_low_pct < -100 * fall) & (-100 * fall < found.change_high_pct)).all()
    assert (found.unadjusted_change_pct > 20).all()
    years = analysis.rates(tmp_path, "year").set_index("year").anomaly_pct + 100
    assert years.loc[2020:].mean() / years.loc[:2019].mean() == pytest.approx(1 - fall, abs=0.1)


@pytest.mark.slow
def test_a_short_record_gives_the_fall_back_from_a_catalogue(tmp_path):
    history = replace(CALM, years=range(2016, 2021), months=[7])
    write_history(tmp_path, history)
    found = analysis.compare(tmp_path)
    assert ((found.change_low_pct < -25) & (found.change_high_pct > -25)).all()
    assert (found.change_pct < 0).all() and (found.unadjusted_change_pct > 0).all()
    assert analysis.compare(tmp_path, baseline_years=1).years_before.tolist() == [1, 1, 1]
    # A date within a month parts its days.
    split, whole = (
        analysis.compare(tmp_path, "2019-07-12", end=2020).iloc[0],
        analysis.rates(tmp_path, ()).iloc[0],
    )
    assert split.tracks_before + split.tracks_after == whole.tracks
    assert split.tracks_after == len(analysis.read_tracks(tmp_path, start="2019-07-12"))


@pytest.mark.parametrize("change", COVERAGE_CHANGES)
def test_no_change_in_coverage_passes_for_a_change_in_tracks(change):
    found, *_, plain = changes(replace(CALM, fall=0, changes=[change]), range(4)).mean(axis=0)
    assert abs(found) < 3 and plain > 6


@pytest.mark.slow
@pytest.mark.parametrize(
    "history", [History(), History(year_spread=0.1), History(tracks_per_million_km2=0.02)]
)
def test_intervals_hold_the_truth_as_often_as_they_say(history):
    _, low, high, _ = changes(history, range(150)).T
    assert np.mean((low < -25) & (high > -25)) > 0.92
    assert np.nanmin(series_coverage(history, "month", range(8))) > 0.92


def test_no_tracks_afterwards_is_a_fall_with_a_bound():
    history, rng = replace(CALM, tracks_per_million_km2=0.05, fall=1, changes=()), np.random.default_rng(0)
    strata, _ = summed_skies(simulate_skies(history, rng), history, rng)
    before, after = either_side(strata, history)
    found = pandas.Series(next(change_rows(before, after, NAMES, history.rule)))
    assert (found.change_pct, found.change_low_pct) == (-100, -100)
    # Under 3.7 tracks, of the two fifths as many as before that were due.
    assert found.change_high_pct == pytest.approx(100 * 3.7 / (0.4 * found.tracks_before) - 100, abs=3)
    assert "change_pct" not in next(change_rows(after, before, NAMES, history.rule))


@pytest.mark.parametrize(("density", "months"), [(0.1, (0, 0)), (2, (0, 10)), (5, (10, 70)), (30, (70, 84))])
def test_thin_months_get_no_anomaly_and_do_not_distort_the_rest(density, months):
    history = History(boxes=[(-130, 35, -125, 40)], tracks_per_million_km2=density, seen_share=0.3)
    rng = np.random.default_rng(0)
    strata, _ = summed_skies(simulate_skies(history, rng), history, rng)
    rows = pandas.DataFrame(rate_rows(strata, ["month"], "track_km", "low_cloud_km2", PLATFORMS))
    given = rows.reindex(columns=["tracks", "anomaly_pct"]).dropna()
    assert given.anomaly_pct.between(-100, 250).all() and (given.anomaly_pct[given.tracks == 0] == -100).all()
    assert months[0] <= len(given) <= months[1]
