import numpy as np
import pytest

from cloudtracks.composites.scene import Flag
from cloudtracks.ocean import coast_km
from tests.drawn import ROWS, line, record, scenes


@pytest.mark.parametrize(
    ("flags", "kelvin", "stop"),
    [
        (Flag.OCEAN | Flag.VALID | Flag.LOW_CLOUD, 284, "faded"),
        (Flag.OCEAN | Flag.VALID, 290, "clear_sky"),
        (Flag.OCEAN | Flag.VALID, 230, "high_cloud"),
        (Flag.OCEAN, 284, "low_sun"),
        (Flag.BAD | Flag.GAP, 284, "bad_data"),
        (0, 284, "land"),
    ],
)
def test_an_end_says_what_lies_beyond_it(flags, kelvin, stop):
    (scene,) = scenes()
    scene.flags[:, 803:] = flags
    scene.channels[2].levels[:, 803:] = (kelvin + 100) / 0.02
    (track,) = record(scene, line((600, 100), (800, 110), head_known=True)).tracks
    assert (track["head_stop"], track["tail_stop"]) == ("ship", stop)


def test_an_end_at_the_granules_edge_is_cut_whatever_it_looks_like():
    (track,) = record(scenes()[0], line((4, 100), (300, ROWS - 5), head_known=True)).tracks
    assert (track["head_stop"], track["tail_stop"]) == ("swath_side", "seam")


def test_crossings_and_sinuosity():
    found = (
        line((600, 20), (700, 120), (600, 220)),
        line((650, 10), (650, 220)),
        line((900, 100), (1000, 190)),
    )
    straight, bent, apart = record(scenes()[0], *found).tracks
    assert [track["n_crossings"] for track in (bent, straight, apart)] == [2, 2, 0]
    assert [s["pixel_y"] for s in straight["profile"] if s["crossing"]] == pytest.approx([70, 170], abs=6)
    assert (bent["sinuosity"], straight["sinuosity"]) == pytest.approx((2**0.5, 1), abs=0.01)


def test_a_profile_follows_a_track_that_widens_and_fades():
    (scene,) = scenes()
    y, x = np.indices(scene.flags.shape)
    width, peak = np.interp(y, (20, 220), (4, 12)), np.interp(y, (20, 220), (8, 2))
    scene.channels[1].levels[:] += (peak / 0.02 * np.exp2(-((2 * (x - 677) / width) ** 2))).astype(np.uint16)
    (track,) = record(scene, line((677, 20), (677, 220), head_known=True)).tracks
    profile = {name: np.array([s[name] for s in track["profile"]]) for name in track["profile"][0]}
    assert profile["from_head_km"] == pytest.approx(np.arange(5, 200, 10), rel=0.01)
    assert profile["length_km"].sum() == pytest.approx(track["length_km"])
    assert profile["width_km"][[2, 17]] == pytest.approx((5, 11), rel=0.12)
    assert profile["green_beside"] == pytest.approx(12, abs=0.05)
    assert profile["green_track"][3] > profile["green_track"][-1] + 1 > 13
    assert track["local_solar_hour"] == pytest.approx(12.6, abs=0.1)


def test_distance_to_the_coast():
    # Point Nemo, 1° west of Cape Mendocino, and Nevada.
    lon, lat = np.array([(-123.39, -48.88), (-125.41, 40.44), (-117, 39)]).T
    assert coast_km(lon, lat) == pytest.approx((2688, 85, 0), rel=0.01, abs=6)
    assert coast_km(np.array([-180.0]), np.array([30.0])) == coast_km(np.array([180.0]), np.array([30.0]))
