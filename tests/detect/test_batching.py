from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from cloudtracks.detect import batching
from cloudtracks.detect.batching import Batcher, shared_network
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.detector import load_detector


class Doubler:
    def __init__(self, axis="batch", memory=99):
        self.axis, self.memory, self.sizes = axis, memory, []

    def get_inputs(self):
        return [SimpleNamespace(shape=[self.axis])]

    def run(self, outputs, inputs):
        if len(inputs["image"]) > self.memory:
            raise MemoryError
        self.sizes.append(len(inputs["image"]))
        return [2 * inputs["image"]]


@pytest.mark.parametrize(
    ("session", "widths", "sizes"),
    [
        (Doubler(), [3, 3, 3, 3], [4]),
        (Doubler(), [3, 5, 3, 3], [1, 3]),
        (Doubler(axis=1), [3, 3, 3, 3], [1, 1, 1, 1]),
        (Doubler(memory=2), [3, 3, 3, 3], [1, 1, 1, 1]),
    ],
)
def test_each_caller_gets_its_own_answer_from_as_few_runs_as_possible(session, widths, sizes, monkeypatch):
    monkeypatch.setattr(batching, "_GATHER_S", 60)
    images = [np.full((1, width), number) for number, width in enumerate(widths)]
    batcher = Batcher(session, 4)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(batcher.run, images))
    batcher.close()
    assert all(np.array_equal(answer, 2 * image) for answer, image in zip(answers, images, strict=True))
    assert sorted(session.sizes) == sizes


def test_the_starter_gives_the_same_maps_in_a_batch(monkeypatch):
    bundle, sizes, run = Bundle.open(), [], Batcher._run
    images = np.random.default_rng(0).integers(0, 256, (2, 96, 128, 3), np.uint8)
    alone = [load_detector(bundle, 1).predict(image) for image in images]
    monkeypatch.setattr(batching, "_GATHER_S", 60)
    monkeypatch.setattr(Batcher, "_run", lambda self, batch: (sizes.append(len(batch)), run(self, batch)))
    with shared_network(bundle, 2) as environment, ThreadPoolExecutor(2) as pool:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        together = list(pool.map(lambda image: load_detector(bundle, 1).predict(image), images))
    assert sizes == [2] and np.allclose(together, alone, atol=1e-5)
