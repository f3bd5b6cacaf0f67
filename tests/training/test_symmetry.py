import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from cloudtracks.detect.tracer import maps
from cloudtracks.training.starter.network import TracerNetwork

TRACK = np.array([(8.0, 5), (40, 30), (85, 41)])
# How each turn moves the rows and columns of an array, and how it moves points of a 64 x 96 picture.
TURNS = [
    (lambda a: a.flip(-1), lambda p: (95, 0) + p * (-1, 1)),
    (lambda a: a.flip(-2), lambda p: (0, 63) + p * (1, -1)),
    (lambda a: a.mT, lambda p: p[:, ::-1]),
]


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = TracerNetwork()
    with torch.no_grad():
        network.out.weight.normal_()
        network.genuine.weight.normal_()
        for _ in range(5):  # Lopsided pictures, whose statistics must not make the network lopsided.
            network(torch.randint(255, (2, 64, 96, 3)).sort(dim=1).values.byte())
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize(("turn", "move"), TURNS)
def test_the_maps_of_a_turned_picture_turn_as_its_targets_do(network, turn, move):
    planes = torch.randint(255, (1, 3, 64, 96), generator=torch.Generator().manual_seed(1)).byte()
    upright, turned = (network(each.movedim(1, 3))[0] for each in (planes, turn(planes)))
    widths = [np.array([3.0])]
    target = turn(torch.from_numpy(maps.draw_maps([TRACK], (64, 96), widths=widths)))
    moved = torch.from_numpy(maps.draw_maps([move(TRACK)], turn(planes).shape[2:], widths=widths))
    for channel, plane in enumerate(turn(upright)):
        errors = (turned - plane).abs().amax(dim=(1, 2))
        assert errors.min() < 1e-3 * plane.std()
        assert (moved[errors.argmin()] - target[channel]).abs().mean() < 0.005


def test_ordinary_convolutions_give_the_same_maps(network):
    image = torch.randint(255, (1, 64, 96, 3)).byte()
    torch.testing.assert_close(network.plain()(image), network(image))
