"""A pattern model that tells patterns by grey level alone, and scenes painted for it.

`python -m tests.grey_patterns` remakes its network, which needs the train extra.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudtracks.detect.bundle import Bundle, Manifest
from cloudtracks.patterns.north_up import STRETCH

NETWORK = Path(__file__).with_suffix(".onnx")
# The network sees a pattern within 18 grey levels of these.
LEVELS = {"Fish": 120, "Flower": 160, "Gravel": 200, "Sugar": 240, "none": 50}


def seal(folder, recipe="grey", areas=(1.0, 0.0)):
    """`areas` is the slope and midpoint that calibrate each pattern. These leave it as it is."""
    folder.mkdir(parents=True)
    shutil.copy(NETWORK, folder / "model.onnx")
    parameters = {"views": ["original"], "cutoffs": {}, "areas": areas and {"curves": [list(areas)] * 4}}
    about = {"name": "grey-levels", "kind": "patterns", "trained_on": "Nothing: it goes by grey level."}
    return Bundle.seal(folder, Manifest(**about, recipe=recipe, parameters=parameters), ["model.onnx"])


def reflectance(pattern):
    """In %, with about what the air adds."""
    return np.interp(LEVELS[pattern], STRETCH[1], STRETCH[0]) + 1


def painted(scene, pattern_at):
    """A scene of tests/drawn.py that shows a pattern wherever `pattern_at(lon, lat)` names it."""
    names, visible = pattern_at(*scene.swath.pixels), scene.channels[0]
    percent = np.select([names == name for name in LEVELS], list(map(reflectance, LEVELS)))
    levels = np.rint((percent - visible.offset) / visible.scale).astype(np.uint16)
    return replace(scene, channels=[replace(visible, levels=levels), *scene.channels[1:]])


if __name__ == "__main__":
    import onnx.parser

    centres = ", ".join(str(-level) for level in list(LEVELS.values())[:4])
    text = f"""
    <ir_version: 8, opset_import: ["": 17]>
    levels (float[batch, 3, 256, 384] image) => (float[batch, 8, 64, 96] maps)
    <float[8, 3, 1, 1] red = {{{"1, 0, 0, " * 4 + "0, " * 11}0}},
     float[8] centres = {{{centres}, 0, 0, 0, 0}}, float reach = {{18}}> {{
        small = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(image)
        offset = Conv(small, red, centres)
        distance = Abs(offset)
        odds = Sub(reach, distance)
        maps = Sigmoid(odds)
    }}"""
    onnx.save(onnx.parser.parse_model(text), NETWORK)
