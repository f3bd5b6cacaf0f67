"""Simulated data in Kaggle's layout. Each "pattern" is a box of its own colour."""

import numpy as np

from cloudtracks.images import write_image
from cloudtracks.patterns.masks import PATTERNS

# Their reds differ, because a grey model sees only those.
COLOURS = np.array([(230, 40, 40), (175, 220, 40), (120, 40, 220), (75, 220, 220)])


def runs(mask):
    """Written without the product's encoder."""
    flat = np.concatenate([[False], mask.ravel(order="F"), [False]])
    edges = np.flatnonzero(flat[1:] != flat[:-1])
    return " ".join(f"{start + 1} {stop - start}" for start, stop in edges.reshape(-1, 2))


def box(shape, left, top, right, bottom):
    """A mask, from shares of the width and height."""
    mask = np.zeros(shape, bool)
    mask[
        round(top * shape[0]) : round(bottom * shape[0]), round(left * shape[1]) : round(right * shape[1])
    ] = True
    return mask


def picture(boxes, shape=(64, 96)):
    pixels = np.full((*shape, 3), 40, np.uint8)
    for pattern, edges in boxes.items():
        pixels[box(shape, *edges)] = COLOURS[pattern]
    return pixels


def write_table(path, images, shape=(350, 525)):
    """`images` gives each name its boxes, by the number of their pattern."""
    rows = [
        f"{name}_{pattern},{runs(box(shape, *boxes[number])) if number in boxes else ''}\n"
        for name, boxes in images.items()
        for number, pattern in enumerate(PATTERNS)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("Image_Label,EncodedPixels\n" + "".join(rows))
    return path


def write_folder(folder, count=60):
    """One pattern in each half of an image. A sixth of the images are in each held-out split."""
    rng, images, splits = np.random.default_rng(0), {}, ["image,group,split"]
    for number in range(count):
        first, second = rng.permutation(4)[:2].tolist()
        top, bottom = rng.choice([0, 0.25], 2)
        images[name := f"{number:03}.png"] = {
            first: (0, top, 0.5, top + 0.75),
            second: (0.5, bottom, 1, bottom + 0.75),
        }
        write_image(folder / "train_images" / name, picture(images[name]))
        splits.append(f"{name},day{number},{['val', 'test', *['train'] * 4][number % 6]}")
    write_image(folder / "test_images" / "unlabelled.png", picture({0: (0, 0, 1, 1)}))
    write_table(folder / "train.csv", images)
    (folder / "splits.csv").write_text("\n".join(splits))
    return folder
