import numpy as np

from cloudtracks.patterns.scenes import network_input


def stripes(period):
    row = 128 + 100 * np.sin(2 * np.pi * np.arange(525) / period)
    return np.tile(row.astype(np.uint8)[None, :, None], (350, 1, 3))


def test_resizing_keeps_grain_and_invents_none():
    def contrast(period):
        return network_input(stripes(period), (256, 384))[:, 8:-8].std() / stripes(period).std()

    assert contrast(5) > 0.95
    assert contrast(2.1) < 0.2


def test_a_picture_of_the_networks_size_is_left_alone():
    assert (network_input(stripes(3), (350, 525)) == stripes(3)).all()
