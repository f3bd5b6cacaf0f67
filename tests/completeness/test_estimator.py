"""The correction, against a detector that is a formula, and tracks whose contrast is not lognormal."""

import numpy as np
import pandas
import pytest
from scipy.special import expit

from cloudtracks.analysis.completeness.correction import corrected
from cloudtracks.analysis.completeness.population import Estimate, Evidence, Population
from cloudtracks.analysis.completeness.response import GROUPS
from cloudtracks.analysis.completeness.tracks import Trials
from cloudtracks.analysis.verdicts import verdict

LEAST = 0.8
RAW = {"change_pct": -50, "change_low_pct": -60, "change_high_pct": -37.5, "rate_after": 10}
RAW |= {"years_before": 5, "years_after": 2}


def tracks(rng, contrast):
    count = len(contrast)
    sizes = {"width_km": rng.lognormal(1.9, 0.35, count), "length_km": rng.lognormal(5, 0.45, count)}
    return pandas.DataFrame({"contrast": contrast, "view_zenith_deg": rng.uniform(0, 60, count), **sizes})


def detected(rng, true, noise):
    """Noise hides tracks, shortens those that are left, and raises their measured contrast."""
    error = rng.normal(0, 1, len(true))
    margin = np.log(true.contrast / noise * (true.length_km / 150) ** 0.3) + 0.3 * error
    length = true.length_km * expit(1 + 2 * margin)
    found = true.assign(score=expit(1.39 + 1.5 * margin), length_km=length, area_km2=length * true.width_km)
    found = found.assign(contrast=0.8 * true.contrast + 0.2 * noise * (error + 0.5), owner=true.index)
    return found[found.score >= LEAST].assign(low_cloud_share=1.0, weight=1.0)


def period(rng, noise=0.05, strength=1.0, count=1500):
    planted = tracks(rng, rng.lognormal(np.log(0.11), 0.9, 3000))
    trials = Trials(
        planted.assign(low_cloud_share=1.0, weight=1.0, group=planted.index % GROUPS),
        detected(rng, planted, noise),
    )
    true = tracks(rng, strength * (0.03 + rng.gamma(2, 0.04, count)))
    own = detected(rng, true, noise)
    own["time"] = pandas.Timestamp("2016-01-01") + pandas.to_timedelta(own.index % 700, "D")
    return Evidence(trials, own), {
        "km": own.length_km.sum() / true.length_km.sum(),
        "tracks": len(own) / count,
    }


@pytest.mark.parametrize("later", [{}, {"noise": 0.1}, {"strength": 0.6}, {"noise": 0.03, "strength": 0.7}])
def test_the_correction_makes_up_for_what_was_lost_and_tells_noise_from_fading(later):
    rng = np.random.default_rng(0)
    (before, old), (after, new) = period(rng), period(rng, **later)
    population = Population.fitted(before, after, LEAST)
    for measure in old:
        found = population.estimate(measure, "low-cloud", LEAST)
        # Which of the true tracks were found is itself a matter of chance, by about 2%.
        reach = 2.5 * np.hypot(found.variance**0.5, 0.02)
        assert abs(found.correction - np.log(old[measure] / new[measure])) < min(reach, 0.2)
        assert reach < 0.45
    assert abs(found.shift - np.log(later.get("strength", 1))) < 2.5 * found.shift_variance**0.5 < 0.3


def test_a_detector_that_has_gone_nearly_blind_cannot_tell():
    rng = np.random.default_rng(0)
    population = Population.fitted(period(rng)[0], period(rng, noise=0.5)[0], LEAST)
    row = corrected(RAW, population.estimate("km", "low-cloud", LEAST))
    assert (verdict(row), row["raw_change_pct"]) == ("cannot tell", -50)
    assert not {"change_pct", "change_low_pct", "rate_after"} & row.keys()
    assert Population.fitted(period(rng)[0], period(rng, noise=5)[0], LEAST) is None


def test_the_interval_takes_in_the_corrections_error_and_the_false_tracks():
    exact = corrected(RAW, Estimate(np.log(2), 0, 0, 1))
    assert [exact[name] for name in RAW][:4] == pytest.approx([0, -20, 25, 20])
    assert "contrast_change_pct" not in exact
    # As large an error again widens it by the root of two.
    variance = (np.log(1.25) / 2.023) ** 2
    unsure = corrected(RAW, Estimate(np.log(2), variance, 0, 1))
    assert unsure["change_high_pct"] == pytest.approx(100 * 1.25 ** np.sqrt(2) - 100, abs=0.05)
    reviewed = corrected(RAW, Estimate(np.log(2), 0, 0, 1), [(0.9, variance / 2), (0.45, variance / 2)])
    assert (reviewed["change_pct"], reviewed["precision_after_pct"]) == pytest.approx((-50, 45))
    assert reviewed["change_high_pct"] + 100 == pytest.approx((unsure["change_high_pct"] + 100) / 2)


def test_no_tracks_afterwards_keeps_its_bound():
    nothing = RAW | {"change_pct": -100, "change_low_pct": -100, "change_high_pct": -90, "rate_after": 0}
    row = corrected(nothing, Estimate(np.log(2), 0.01, 0, 1))
    assert (row["change_pct"], row["change_low_pct"], verdict(row)) == (-100, -100, "fell")
    assert -80 < row["change_high_pct"] < -70


@pytest.mark.parametrize(
    ("correction", "variance", "shift", "words"),
    [
        (1, 0.001, 0, "fell"),
        (2, 0.001, 0, "no clear change"),
        (3, 0.001, 0, "rose"),
        (1, 0.001, -0.5, "fell, and fainter"),
        (2, 0.001, -0.5, "fainter, not fewer"),
        (2, 0.1, -0.5, "fainter, not clearly fewer"),
        (2, 0.001, 0.5, "brighter, not more"),
        (2, 1, -0.5, "fainter, cannot tell how many"),
    ],
)
def test_verdicts(correction, variance, shift, words):
    assert verdict(corrected(RAW, Estimate(np.log(correction), variance, shift, 0.01))) == words
    assert verdict(RAW | {"checked": False}) == "fell, detector unchecked"
