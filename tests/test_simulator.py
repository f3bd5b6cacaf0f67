import cv2
import numpy as np
import pytest

from cloudtracks.simulate.clouds import Weather, sky
from cloudtracks.simulate.decks import patchwork, thickness_of
from cloudtracks.simulate.plumes import Plume, render
from cloudtracks.simulate.scenes import TEST_SEED, granules_without_tracks, scenes_with_tracks


@pytest.mark.slow
def test_the_smooth_test_scenes_are_those_of_the_first_release():
    *_, scene = scenes_with_tracks(TEST_SEED, 3)
    heads = [track.points[0] for track in scene.tracks]
    np.testing.assert_allclose(heads, [(225.5, 666.6), (164.2, 40.7), (1331.9, 297.0)], atol=0.06)
    seen = [each.image()[300, 200::300] for each in (scene, *granules_without_tracks(TEST_SEED, 1))]
    released = [
        [(206, 36, 41), (11, 9, 246), (196, 167, 77), (179, 59, 49)],
        [(17, 12, 193), (22, 22, 195), (25, 25, 186), (253, 185, 63)],
    ]
    np.testing.assert_allclose(seen, released, atol=2)


@pytest.mark.parametrize("seed", range(3))
def test_a_plume_brightens_a_cellular_deck_and_adds_cloud_over_clear_sea(seed):
    aerosol = np.array([0, 1], np.float32)[:, None, None]
    weather = Weather(low_cloud=0.6, cellular=True)
    visible, shortwave, kelvin, *_ = sky(np.random.default_rng(seed), (300, 900), weather, aerosol)
    clear = visible[0] < 2.1
    assert clear.any() and (visible[1][clear] > 10).all()
    assert (shortwave[1] > shortwave[0]).all() and (kelvin[1] < kelvin[0]).all()


def test_patchwork_keeps_a_forms_contrast_and_shows_no_seams():
    rng = np.random.default_rng(0)
    form = cv2.GaussianBlur(rng.standard_normal((333, 444)), (0, 0), 3).astype(np.float32)
    whole = patchwork(rng, (900, 1100), [form])
    for axis in (0, 1):
        assert whole.std(axis=axis) == pytest.approx(form.std(), rel=0.45)
        steps = abs(np.diff(whole, axis=axis)).mean(axis=1 - axis)
        assert steps.max() < 1.5 * np.median(steps)


def test_a_gap_in_a_mosaic_is_not_taken_for_clear_sky():
    grey = np.full((80, 80), 200, np.uint8)
    grey[30:36, 20:60] = 0
    assert abs(thickness_of(grey)).max() < 0.1


def test_blur_widens_a_plume_and_lumps_break_it_up():
    def drawn(**settings):
        plume = Plume(np.array([(10.0, 40), (290, 40)]), 4, 4, tail_share=1, roughness=0, **settings)
        return render(np.random.default_rng(0), plume, np.zeros(2), (80, 300))[:, 40:260]

    plain, soft, lumpy = drawn(), drawn(blur_km=2.5), drawn(lumpiness=0.5)
    assert soft.sum() == pytest.approx(plain.sum(), rel=0.01) and soft.max() < 0.7 * plain.max()
    assert plain[40].std() < 0.01 < 0.3 < lumpy[40].std()
