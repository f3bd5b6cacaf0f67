from datetime import timedelta
from functools import partial

import pytest

from cloudtracks.composites.groups import store_scene
from cloudtracks.composites.store import STORE, CompositeStore
from tests.drawn import ABOUT, BEFORE_MIDNIGHT, ROWS, command, line, publish, record, scenes


@pytest.fixture
def run(monkeypatch, capsys):
    return partial(command, monkeypatch, capsys)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Four tracks: one across 180°, one across June's last seam. April has no tracks, and May no looks."""
    folder = tmp_path_factory.mktemp("small") / "catalogue"
    first, second = scenes(2, lon=179)
    store = CompositeStore.for_recipe(folder / STORE, ABOUT.recipe)
    for scene in (first, second):
        store_scene(store, scene)
    empty = [scenes(start=BEFORE_MIDNIGHT - timedelta(days), lon=179)[0] for days in (65, 80)]
    return publish(
        folder,
        record(
            first, line((500, 60), (900, 80), score=0.5), line((400, 100), (400, ROWS - 2), head_known=True)
        ),
        record(
            second,
            line((400, 1), (400, 100)),
            line((20, 60), (20, 160)),
            line((900, 90), (900, 190), score=0.7),
        ),
        *map(record, empty),
    )
