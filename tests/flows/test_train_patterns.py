import inspect
import json

import pytest

from cloudtracks.cli import patterns as command
from cloudtracks.detect.bundle import Bundle
from cloudtracks.patterns.training.settings import PatternSettings
from tests import kaggle


@pytest.mark.slow
@pytest.mark.long
def test_the_flow_runs_the_papers_recipe_in_miniature(prefect_server, tmp_path):
    pytest.importorskip("torch")
    from flows.train_patterns import train_patterns

    for function in (train_patterns.fn, command.train):
        assert set(inspect.signature(function).parameters) == set(PatternSettings.model_fields)
    data = kaggle.write_folder(tmp_path / "data")
    small = {
        "encoders": ["resnet18"],
        "sizes": ["96x64"],
        "steps": 30,
        "batch_size": 4,
        "learning_rate": 0.01,
    }
    out = train_patterns(data, tmp_path / "model", "paper", pseudo_labels="train+test", **small)
    assert Bundle.open(out).manifest.scores["validation"]["dice"] > 0.7
    (first,) = out.glob("*/fpn-resnet18-seed0-*")
    (second,) = out.glob("*/fpn-resnet18-pseudo-labels-*")
    assert {path.stem for path in first.glob("maps-*")} == {
        "maps-train",
        "maps-unlabelled",
        "maps-validation",
    }
    assert "validation" in json.loads((second / "curve.jsonl").read_text().splitlines()[-1])
