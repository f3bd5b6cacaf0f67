"""The starter on real pictures that it has not learnt from. The model card has the figures."""

import pytest

from benchmarks import real_scenes
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.detect.pictures import find_tracks
from cloudtracks.images import read_image
from tests import oregon


@pytest.fixture(scope="module")
def starter():
    return load_detector(Bundle.open(), threads=1)


def test_the_tracks_off_oregon_are_followed_and_none_is_drawn_on_land(real_data, starter):
    found = find_tracks(read_image(real_data / oregon.PICTURE), starter)
    by_one_line, _ = real_scenes.followed(oregon.PICTURE, found)
    assert by_one_line >= 17 and real_scenes.on_land(found) == 0


def test_skies_without_tracks_get_no_line(real_data, starter):
    paths = sorted(real_data.glob("backgrounds/no-tracks/*"))
    assert [find_tracks(read_image(path), starter) for path in paths] == [[]] * 4


@pytest.mark.parametrize("name", [real_scenes.SCENE1, oregon.PICTURE, real_scenes.CALIFORNIA])
def test_a_turned_picture_gives_the_same_tracks(real_data, starter, name):
    image = real_scenes.picture(real_data, name)
    found = find_tracks(image, starter)
    assert len(found) >= 5 and real_scenes.steadiness(starter, image, found) >= 0.9
