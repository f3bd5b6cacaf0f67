"""The Poisson fit and the Mantel-Haenszel ratio, against statsmodels."""

from datetime import date

import numpy as np
import pandas
import pytest
from statsmodels.genmod.families import Poisson
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.stats.contingency_tables import StratifiedTable

from cloudtracks.analysis.rate_ratio import change_rows
from cloudtracks.analysis.selection import PLATFORMS
from cloudtracks.analysis.strata import as_strata
from cloudtracks.analysis.trends import rate_rows

YEARS = range(2017, 2022)
STRATUM = ["season", "platform", "view_class", "place"]


@pytest.fixture(scope="module")
def strata():
    """Strata with very different rates, seen unevenly and with holes. Later years favour the busy ones."""
    rng = np.random.default_rng(0)
    shape = (len(YEARS), 12, 4, 2, 2, 2)
    own_rate = rng.lognormal(0, 0.8, (1, 12, 1, 2, 2, 2))
    level = np.reshape([1, 1.2, 0.9, 0.7, 0.6], (-1, 1, 1, 1, 1, 1))
    area = 1e6 * rng.uniform(0.2, 2, shape) * (rng.random((len(YEARS), 12, 1, 2, 2, 2)) < 0.7)
    area[3:] *= own_rate
    tracks = rng.poisson(area / 1e6 * own_rate * level)
    amounts = {"tracks": tracks, "track_km": 100 * tracks, "ocean_km2": area, "low_cloud_km2": area}
    return as_strata({name: values.astype(np.float32) for name, values in amounts.items()}, YEARS)


@pytest.mark.parametrize(("by", "axis"), [("year", "year"), ("season", "season"), ("view", "view_class")])
def test_anomalies_are_the_levels_of_a_poisson_regression(strata, by, axis):
    rows = strata.sum("week").to_dataframe().reset_index().query("ocean_km2 > 0")
    others = [name for name in ("year", *STRATUM) if name != axis]
    levels = pandas.get_dummies(rows[axis], drop_first=True)
    design = np.hstack([levels, pandas.get_dummies(rows.groupby(others).ngroup())]).astype(float)
    fit = GLM(rows.tracks.astype(float), design, Poisson(), exposure=rows.ocean_km2 / 1e6).fit()
    theirs = np.exp(fit.params.to_numpy()[: levels.shape[1]])

    ours = pandas.DataFrame(rate_rows(strata, [by], "tracks", "ocean_km2", PLATFORMS))
    fitted, plain = (
        values[1:] / values[0] for values in (ours.anomaly_pct.to_numpy() + 100, ours.rate.to_numpy())
    )
    assert fitted == pytest.approx(theirs, rel=1e-3)
    assert plain != pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize("by", [[], ["platform"]])
def test_a_change_is_the_mantel_haenszel_ratio(strata, by):
    """Each km² is a trial of a 2 x 2 table, which makes the pooled risk ratio that of the rates."""
    before, after = strata.sel(year=slice(2019)), strata.sel(year=slice(2020, None))
    rows = list(change_rows(before, after, ["ocean_km2", "tracks", "tracks"], date(2020, 1, 1), by))
    assert len(rows) == 1 + len(by)
    for row in rows:
        own = {name: row[name] for name in by}
        sums = [side.sel(own).astype(float).sum(["year", "week"]) for side in (after, before)]
        tables = np.array([[s.tracks.values.ravel(), (s.ocean_km2 - s.tracks).values.ravel()] for s in sums])
        theirs = StratifiedTable(tables[..., tables.any(axis=(0, 1))]).riskratio_pooled
        assert 1 + row["change_pct"] / 100 == pytest.approx(theirs, rel=1e-5)
        assert row["unadjusted_change_pct"] != pytest.approx(row["change_pct"], abs=5)
