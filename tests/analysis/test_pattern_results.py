"""Frequencies of cloud patterns and rates by pattern, from a simulated record and in its release."""

import json
import shutil

import numpy as np
import pandas
import pytest
import xarray

from benchmarks.pattern_frequency import MAPPER, rate_trial, step, trial, write_mapped_history
from cloudtracks import CloudtracksError, analysis, plots, write_report
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.kinds import KINDS as CHARTS
from cloudtracks.analysis.frequency import FREQUENCY, frequency_rows
from cloudtracks.analysis.question import Question
from cloudtracks.analysis.selection import PLATFORMS
from cloudtracks.analysis.strata import as_strata
from cloudtracks.analysis.wording import SAMPLING_ONLY
from cloudtracks.catalogue.reader import read_table
from cloudtracks.catalogue.schemas import KINDS
from cloudtracks.demo.history import History
from tests.release.common import assert_same, released_as

# Partly in trades-atlantic, where February was labelled and July was not.
HISTORY = History([2019], [2, 7], [1, 9, 17, 25], [(-50, 15, -35, 30)], changes=(), tracks_per_million_km2=40)
UNMAPPED = "aqua-2019-07"


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    write_mapped_history(folder := tmp_path_factory.mktemp("patterns") / "mapped", HISTORY, (UNMAPPED,))
    return folder


def test_a_frequency_is_the_expected_area_over_the_mapped_ocean(mapped, caplog):
    overall = analysis.pattern_frequency(mapped, ())
    assert "Only 12 of these 16 granules are mapped" in caplog.text
    areas = read_table(mapped, "patterns").to_pandas().groupby("pattern").area_km2.sum()
    km2 = np.nansum(read_table(mapped, "granules")["mapped_km2"])
    assert overall.frequency_pct.tolist() == pytest.approx(list(100 * areas / km2), rel=1e-4)
    assert (overall.frequency_low_pct < overall.frequency_pct).all()
    assert overall.simulated.all() and set(overall.pattern_model_id) == {MAPPER.id}
    cells = analysis.pattern_frequency(mapped, "cell", pattern="SUGAR")
    assert len(cells) == 9 and cells.pattern_km2.sum() == pytest.approx(areas["Sugar"], rel=1e-4)
    aqua = analysis.pattern_frequency(mapped, "month", platforms="aqua", end="2019-07", pattern="fish")
    assert aqua.frequency_pct.notna().tolist() == [True, *[False] * 5]


def test_part_of_a_month_comes_from_the_daily_grids(mapped):
    days = {"start": "2019-02-05", "end": "2019-02-17", "platforms": "terra"}
    rows = read_table(mapped, "patterns").to_pandas().query("platform == 'terra' and pattern == 'Fish'")
    wanted = rows[rows.time.between("2019-02-05T00:00Z", "2019-02-18T00:00Z")].area_km2.sum()
    assert analysis.pattern_frequency(mapped, (), **days).pattern_km2[0] == pytest.approx(wanted, rel=1e-4)
    with pytest.raises(CloudtracksError, match="give whole months"):
        analysis.rates(mapped, "pattern", **days)


def test_rows_say_how_much_lies_where_the_labels_were_made(mapped, run):
    cells = analysis.pattern_frequency(mapped, "cell", end="2019-02", pattern="fish")
    assert cells.labelled_share.tolist() == pytest.approx([1, 1, 0, 0.8, 0.8, 0, 0, 0, 0])
    assert cells.extrapolated.tolist() == [False, False, *[True] * 7]
    status, said = run("stats", mapped, "--patterns", "--by", "season", "--region", "trades-atlantic")
    lines = {line.split()[1]: line for line in said.splitlines() if "Fish" in line}
    assert status == 0 and said.startswith("SIMULATED") and said.count(SAMPLING_ONLY) == 1
    assert "inside" in lines["Feb"] and "not mapped" in lines["Mar"]
    assert "OTHER MONTHS" in lines["Jul"] and lines["Jul"].split()[-2:] == ["100%", "0%"]


def test_the_patterns_part_the_mapped_granules_tracks_and_area(mapped, run, tmp_path):
    split = analysis.rates(mapped, "pattern", per="ocean")
    whole = analysis.rates(mapped, ["month", "platform"], per="ocean")
    whole = whole[(whole.platform == "terra") | (whole.month.dt.month != 7)]
    assert split.pattern.tolist() == list(KINDS)
    for name in ("tracks", "track_km", "ocean_km2", "low_cloud_km2"):
        assert split[name].sum() == pytest.approx(whole[name].sum(), rel=1e-4)
    lengths = analysis.read_segments(mapped).groupby("pattern").length_km.sum()
    assert split.track_km.tolist() == pytest.approx(lengths.tolist(), rel=1e-4)
    assert analysis.rates(mapped, (), pattern="None", per="ocean").rate.item() == pytest.approx(split.rate[4])

    assert run("export", mapped, "--pattern", "fLoWeR", "--out", tmp_path / "a.csv")[0] == 0
    flowers = analysis.read_tracks(mapped).query("pattern == 'Flower'").track_id
    assert len(flowers) and set(pandas.read_csv(tmp_path / "a.csv").track_id) == set(flowers)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--pattern cod", "choose from fish"),
        ("--patterns --pattern none", "has no frequency"),
        ("--by pattern --compare 2019-05-01", "know no patterns"),
        ("--patterns --per ocean", "about tracks"),
        ("--patterns --by cell --degrees 3", "cells of 3°"),
    ],
)
def test_what_cannot_be_given_is_refused_in_a_line(mapped, run, options, complaint):
    status, said = run("stats", mapped, *options.split())
    assert (status, said.count("\n")) == (2, 1) and complaint in said


def test_no_patterns_a_lost_month_and_other_analyses_are_refused(mapped, small, tmp_path):
    with pytest.raises(CloudtracksError, match=r"no cloud patterns. `cloudtracks scan .* --patterns BUNDLE`"):
        analysis.pattern_frequency(small)
    for other in (analysis.compare, analysis.density, plots.plot_series):
        with pytest.raises(CloudtracksError, match="can be cut by pattern"):
            other(mapped, pattern="fish")
    copy = shutil.copytree(mapped, tmp_path / "copy", ignore=shutil.ignore_patterns("*.zarr", "records"))
    (copy / "pattern_sums" / "terra-2019-07.parquet").unlink()
    with pytest.raises(CloudtracksError, match=r"terra-2019-07\.parquet is missing"):
        analysis.pattern_frequency(copy)


def test_too_little_is_withheld_and_none_found_is_not_certain():
    def bounds(km2, weeks, share):
        area = np.zeros((1, 12, 4, 2, 4, 1), np.float32)
        area[0, 0, :weeks, 0, 0] = km2
        strata = as_strata({"mapped_km2": area, "fish_km2": share * area}, [2019])
        (row,) = frequency_rows(strata, (), "Fish", PLATFORMS)
        return [row.get(name, np.nan) for name in FREQUENCY]

    assert np.isnan(bounds(500, 4, 0.5)).all()
    assert bounds(1e5, 1, 0.5) == pytest.approx([50, np.nan, np.nan], nan_ok=True)
    assert bounds(1e5, 4, 1)[2] == 100
    for share in (0, 1e-6):
        assert bounds(1e5, 4, share) == pytest.approx([0, 0, 9.2], abs=0.1)


def test_a_shift_in_coverage_makes_no_trend():
    _, without_weather = trial(History(range(2019, 2021)), 0.6, 0, "year")
    plain, matched = step(without_weather, 2020)
    assert plain > 0.2 and matched == pytest.approx(0, abs=0.002)


def test_patterns_that_only_favour_busy_places_have_the_same_rate_like_for_like():
    _, without_weather = rate_trial(History([2019], changes=()), 0.6, 0)
    assert without_weather.rate.max() > 1.5 * without_weather.rate.min()
    assert without_weather.anomaly_pct.tolist() == pytest.approx([0] * 5, abs=0.2)


@pytest.mark.slow
def test_the_report_and_its_charts_mark_what_lies_outside(mapped, tmp_path):
    write_report(mapped, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("Intervals cover sampling") == 1 and 'id="chart-pattern-rates"' in page
    assert "The frequency of cloud patterns (partly OUTSIDE the labelled regions)" in page
    inside = Question(Basis.of(mapped, regions="trades-atlantic", end="2019-02-20"))
    chart = CHARTS["patterns"].build(inside)
    assert chart.title == "The frequency of cloud patterns" and len(chart.panels[0].outlines) == 1
    assert "whole months" in CHARTS["pattern-rates"].build(inside).instead
    assert plots.plot_patterns(mapped, "season").axes[0].get_legend_handles_labels()[1] == list(KINDS[:-1])


@pytest.mark.slow
def test_a_release_gives_the_same_and_holds_no_weights(mapped, tmp_path):
    catalogue = shutil.copytree(mapped, tmp_path / "catalogue")
    (weights := catalogue / "models" / MAPPER.id).mkdir(parents=True)
    (weights / "model.onnx").write_text("weights")
    release = released_as(catalogue, tmp_path / "release")
    assert not (release / "models").exists()
    assert json.loads((release / "catalogue.json").read_text())["patterns"]["id"] == MAPPER.id
    overall = assert_same("pattern_frequency", catalogue, release, ())
    assert_same("pattern_frequency", catalogue, release, "cell", start="2019-07-05")
    assert_same("rates", catalogue, release, "pattern")
    grids = assert_same("read_grids", catalogue, release, regions="-50,15,-45,20", start="2019-07")
    assert grids.mapped_km2.sel(platform="aqua").isnull().all() and grids.fish_km2.sum() > 0
    assert len(read_table(release, "patterns")) == len(read_table(catalogue, "patterns")) == 48
    with xarray.open_dataset(release / "grids" / "grids-2019.nc") as year:
        assert float(year.fish_km2.sum()) == pytest.approx(overall.pattern_km2[0], rel=1e-4)
    readme = (release / "README.md").read_text("utf-8")
    assert f"| {overall.frequency_pct[0]:.1f}% |" in readme and "Rasp et al. (2020)" in readme

    (catalogue / "patterns" / "terra-2019-02.parquet").unlink()
    with pytest.raises(CloudtracksError, match=r"patterns.terra-2019-02\.parquet is missing"):
        released_as(catalogue, tmp_path / "other")
