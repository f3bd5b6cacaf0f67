import shutil
from datetime import timedelta

import pytest

from cloudtracks.composites.groups import store_scene
from cloudtracks.composites.store import STORE, CompositeStore
from tests.drawn import ABOUT, publish, record, scenes
from tests.reviewing import FALSE_LINE, FIRST, TRUE_LINES


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Six granules of June 2016 that hold the same three lines, and one that holds none."""
    folder = tmp_path_factory.mktemp("review") / "catalogue"
    store, records = CompositeStore.for_recipe(folder / STORE, ABOUT.recipe), []
    for day in range(7):
        (scene,) = scenes(start=FIRST + timedelta(day))
        store_scene(store, scene)
        records.append(record(scene, *([*TRUE_LINES, FALSE_LINE] if day < 6 else [])))
    return publish(folder, *records)


@pytest.fixture
def catalogue(original, tmp_path):
    return shutil.copytree(original, tmp_path / "catalogue")
