import json

import numpy as np
import pytest

from cloudtracks.images import write_image


@pytest.fixture
def labelled():
    """Write a labelme file, and unless told not to a noise image. Shapes are dicts, or lists of points."""
    seeds = iter(range(1000))

    def write(path, shapes=([[5, 5], [50, 30]],), size=(40, 60), image=True, **fields):
        usual = {"label": "shiptrack", "shape_type": "linestrip"}
        document = {
            "shapes": [usual | (s if isinstance(s, dict) else {"points": s}) for s in shapes],
            "imagePath": f"{path.stem}.png",
            "imageHeight": size[0],
            "imageWidth": size[1],
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document | fields))
        if image:
            pixels = np.random.default_rng(next(seeds)).integers(0, 256, (*size, 3), np.uint8)
            write_image(path.with_suffix(".png") if image is True else image, pixels)
        return path

    return write
