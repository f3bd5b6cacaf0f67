"""Remake docs/images/ from the two demos, so that every picture is of simulated data.

    python scripts/draw_tutorial.py FOLDER

The demos run in FOLDER, unless it holds them already.
"""

import subprocess
import sys
from pathlib import Path

from PIL import Image, ImageOps

IMAGES = Path(__file__).parents[1] / "docs" / "images"
GRANULE = "MOD021KM.A2016178.1955"
WIDTH = 1100


def save(picture: Image.Image, name: str) -> None:
    picture = ImageOps.contain(picture.convert("RGB"), (WIDTH, WIDTH), Image.Resampling.LANCZOS)
    if name.endswith(".png"):
        picture.quantize().save(IMAGES / name, optimize=True)
    else:
        picture.save(IMAGES / name, quality=80, subsampling=0, optimize=True)


def side_by_side(left: Image.Image, right: Image.Image, gap: int = 30) -> Image.Image:
    left = ImageOps.scale(left, right.height / left.height)
    both = Image.new("RGB", (left.width + gap + right.width, right.height), "white")
    both.paste(left)
    both.paste(right, (left.width + gap, 0))
    return both


def main(folder: Path) -> None:
    def run(command: str) -> None:
        subprocess.run([sys.executable, "-m", "cloudtracks", *command.split()], cwd=folder, check=True)

    folder.mkdir(parents=True, exist_ok=True)
    IMAGES.mkdir(exist_ok=True)
    if not (folder / "demo").exists():
        run("demo --out demo")
    if not (folder / "history").exists():
        run("demo --history --out history")
    run(f"plot demo/catalogue --track {GRANULE}.004 --out track.png")
    run("plot history/catalogue --kind series,density,change,eca --out plots")

    chart = Image.open(folder / "demo" / "map.png")
    # The top of the overlay holds its SIMULATED caption.
    overlay = Image.open(folder / "demo" / f"{GRANULE}.overlay.png").crop((0, 0, 1354, 1060))
    save(side_by_side(overlay, chart), "demo.jpg")
    save(chart, "map.png")
    save(overlay, "overlay.jpg")
    save(Image.open(folder / "track.png"), "track.jpg")
    for name in ("series.png", "density.png", "change.png", "eca.png"):
        save(Image.open(folder / "plots" / name), name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
