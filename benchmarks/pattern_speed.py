"""Time a distilled pattern model against its teacher and against the paper's ensemble, on one core.

    python -m benchmarks.pattern_speed BUNDLE IMAGE...

BUNDLE is from `patterns train --distil`. The paper's ensemble is seven FPNs with five views each. Its weights
are random, which does not change its time. All run in ONNX Runtime, and are timed from file to masks.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import torch

from cloudtracks.detect.bundle import Bundle
from cloudtracks.images import find_pictures
from cloudtracks.patterns.maps import VIEWS
from cloudtracks.patterns.model import PatternModel
from cloudtracks.patterns.scenes import read_scene
from cloudtracks.patterns.training.network import PatternNetwork
from cloudtracks.patterns.training.settings import PAPER_ENCODERS, MemberSettings
from cloudtracks.patterns.training.train import DISTILLED
from cloudtracks.training.weights import write_onnx


def paper_ensemble(like: Bundle, folder: Path) -> Path:
    """At our input size, which has at most half the pixels of `--preset paper`."""
    size, parameters = PatternModel(like.folder).size, like.manifest.parameters | {"views": list(VIEWS)}
    for encoder in PAPER_ENCODERS:
        network = PatternNetwork(MemberSettings(encoder=encoder), pretrained=False)
        write_onnx(network, folder / f"{encoder}.onnx", torch.zeros(3, *size), {})
    manifest = like.manifest.model_copy(update={"parameters": parameters})
    return Bundle.seal(folder, manifest, [f"{encoder}.onnx" for encoder in PAPER_ENCODERS]).folder


def seconds(folder: Path, images: list[Path]) -> float:
    model, times = PatternModel(folder, threads=1), []
    for path in [images[0], *images]:  # The first warms up.
        model.predict(read_scene(path, model.size))
        times.append(time.process_time())
    return (times[-1] - times[0]) / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path, nargs="+")
    given = parser.parse_args()
    images = find_pictures(given.images)
    cv2.setNumThreads(1)
    with TemporaryDirectory() as folder:
        paper = paper_ensemble(Bundle.open(given.bundle), Path(folder))
        models = {"distilled": given.bundle / DISTILLED, "its teacher": given.bundle, "the paper's": paper}
        found = {name: seconds(model, images) for name, model in models.items()}
    for name, taken in found.items():
        print(f"{name}: {1000 * taken:.1f} CPU ms an image, {taken / found['distilled']:.1f} times as long")


if __name__ == "__main__":
    main()
