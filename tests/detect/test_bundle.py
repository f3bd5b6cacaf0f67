import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from cloudtracks.detect.bundle import MANIFEST, STARTER, Bundle
from cloudtracks.detect.detector import load_detector
from cloudtracks.detect.masks.centrelines import scored
from cloudtracks.detect.parameters import Scoring
from cloudtracks.errors import CloudtracksError
from cloudtracks.lines import Line, length
from cloudtracks.patterns.model import PatternModel
from cloudtracks.simulate.scenes import scatter_plumes, simulate_scene
from cloudtracks.simulate.window import Window

SEGMENTING = {"tile": [1015, 1354], "size": 672, "threshold": 0.6}
SOUND = {
    "tracer": json.loads((STARTER / MANIFEST).read_text())["parameters"],
    "semantic": SEGMENTING,
    "instance": SEGMENTING,
    "patterns": {"views": ["original"], "cutoffs": {}},
}


def edited(folder, **changes):
    path = shutil.copytree(STARTER, folder / "model") / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path


@pytest.mark.parametrize(
    ("kind", "change", "named"),
    [
        ("tracer", {"min_score": 90}, "min_score 90"),
        ("tracer", {"min_score": 0.999, "score_slope": 10}, "min_score 0.999 would keep no track"),
        ("tracer", {"seed_level": float("nan")}, "seed_level nan"),
        ("tracer", {"stop_level": 0.9}, "stop_level 0.9"),
        ("tracer", {"zoom": 0}, "zoom 0"),
        ("tracer", {"zoom": None}, "zoom None"),
        ("tracer", {"gap_px": float("inf")}, "gap_px inf"),
        ("tracer", {"min_length_px": 1e6}, "min_length_px 1000000"),
        ("tracer", {"score_slope": -3}, "score_slope -3"),
        ("tracer", {"score_midpoint": 55.7}, "score_midpoint 55.7"),
        ("semantic", {"threshold": 60}, "threshold 60"),
        ("semantic", {"tile": [0, 1354]}, "tile.0 0"),
        ("instance", {"size": -800}, "size -800"),
        ("instance", {"threshold": float("nan")}, "threshold nan"),
        ("patterns", {"cutoffs": {"patterns": [{"min_area": 20}] * 4}}, "min_area 20"),
        ("patterns", {"cutoffs": {"patterns": [{"threshold": float("nan")}] * 4}}, "threshold nan"),
    ],
)
def test_a_value_out_of_range_is_named(tmp_path, kind, change, named):
    path = edited(tmp_path, kind=kind, parameters=SOUND[kind] | change)
    with pytest.raises(CloudtracksError, match=f"bundle.json has a bad parameter.*{re.escape(named)}"):
        (PatternModel if kind == "patterns" else Bundle.open)(path)


@pytest.mark.parametrize("version", [0, "new", float("nan")])
def test_a_bad_version_is_named(tmp_path, version):
    with pytest.raises(CloudtracksError, match=f"format_version '?{version}"):
        Bundle.open(edited(tmp_path, format_version=version))


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_is_named(tmp_path, depth):
    path = edited(tmp_path, scores={"a": "deep"})
    path.write_text(path.read_text().replace('"deep"', "[" * depth + "]" * depth))
    with pytest.raises(CloudtracksError, match="nested too deeply"):
        Bundle.open(path)


def test_evidence_becomes_a_score_and_weak_lines_go():
    scoring = Scoring(score_slope=10, score_midpoint=0.6, min_score=0.5)
    found = scored([Line(np.zeros((2, 2)), evidence) for evidence in (0.8, 0.6, 0.59)], scoring)
    assert [line.score for line in found] == pytest.approx([0.8808, 0.5], abs=1e-4)
    assert scoring.least_evidence == 0.6


def test_the_released_bundle_opens_and_finds_what_it_found():
    """The expected values are those of the released code."""
    bundle = Bundle.open(Path(__file__).parents[1] / "released/bundle")
    rng, window = np.random.default_rng(77), Window(400, 500)
    image = simulate_scene(rng, window, scatter_plumes(rng, window, 3)).image()
    found = load_detector(bundle, 1).detect(image)
    assert bundle.model_id == "tracer-starter-c376a054ca6e"
    assert [line.score for line in found] == pytest.approx([0.9826, 0.9816, 0.9796], abs=1e-3)
    assert [length(line.points) for line in found] == pytest.approx([310, 94, 111], abs=2)


def test_the_released_starter_finds_what_it_found():
    rng, window = np.random.default_rng(1), Window(400)
    image = simulate_scene(rng, window, scatter_plumes(rng, window, 4)).image()
    found = load_detector(Bundle.open(Path(__file__).parents[1] / "released/bundle")).detect(image)
    # Ends, score and whether the head is known, from version 0.1.
    released = [
        (1195.4, 333.3, 1175.3, 174.5, 0.984, 0),
        (1017.5, 82.1, 986.2, 340.5, 0.984, 0),
        (557.9, 208.9, 520.4, 61.5, 0.982, 1),
        (581.1, 241.3, 410.9, 363.0, 0.982, 1),
    ]
    got = [(*line.points[[0, -1]].ravel(), line.score, line.head_known) for line in found]
    np.testing.assert_allclose(got, released, atol=0.2)
