from itertools import permutations

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudtracks.analysis.ships.statistics import _share
from cloudtracks.catalogue.shapes import EARTH
from cloudtracks.ships.ground import box_around, in_space, on_plane
from cloudtracks.ships.pairing import pair_off


@given(st.floats(-180, 180), st.floats(-70, 70), st.floats(0, 360), st.floats(1, 500))
def test_the_plane_and_the_box_agree_with_geodesics(lon, lat, bearing, km):
    far = complex(*EARTH.fwd(lon, lat, bearing, 1000 * km)[:2])
    flat = on_plane(in_space(np.array(far)), complex(lon, lat))
    assert flat == pytest.approx(km * 1j * np.exp(-1j * np.radians(bearing)), rel=0.01)
    west, south, east, north = box_around(np.array([complex(lon, lat)]), 1.02 * km)
    assert south <= far.imag <= north and (far.real - west) % 360 <= east - west < 60


@pytest.mark.parametrize("seed", range(10))
def test_margins_are_those_of_trying_every_pairing(seed):
    scores = np.random.default_rng(seed).normal(1, 3, (3, 4))

    def best(table):
        return max(table.clip(0)[range(3), order].sum() for order in permutations(range(4), 3))

    margins = pair_off(*np.indices(scores.shape).reshape(2, -1), scores.ravel())
    for pair, margin in enumerate(np.nan_to_num(margins)):
        without = np.where(np.arange(12) == pair, 0, scores.ravel()).reshape(3, 4)
        assert margin == pytest.approx(best(scores) - best(without))


def test_a_share_needs_ten_ships_and_widens_when_days_differ():
    times = pandas.Series(pandas.date_range("2016-06-01", periods=10, tz="UTC").repeat(20))
    even, clumped = (
        _share(pandas.Series(hits), times) for hits in (np.arange(200) % 2, np.arange(200) < 100)
    )
    assert even == pytest.approx([50, 42.9, 57.1], abs=0.1) and clumped[1] < 25 and clumped[2] > 75
    assert np.isnan(_share(times[:9].notna(), times[:9])).all()
    assert np.isnan(_share(times[:20].notna(), times[:20])[1:]).all()
