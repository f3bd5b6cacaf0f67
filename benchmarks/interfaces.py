"""Wall and CPU time of each command, the Python API and the scan flow, on small and large simulated inputs.

uv run --extra flows python -m benchmarks.interfaces [pictures|1|12|lanes|demo]... [--files FOLDER]
uv run python -m benchmarks.interfaces check --data FOLDER
uv run python -m benchmarks.interfaces patterns --model BUNDLE --kaggle FOLDER
uv run --extra flows --extra train python -m benchmarks.interfaces train-patterns --kaggle FOLDER

A number is a scan of that many granules, and then each command that reads its catalogue. It maps patterns
with --model, or else with the tests' tiny one. `lanes` is `ships` and `clouds`, on one day and on ten.
The last two repeat the labelled images of a folder in Kaggle's layout, at whatever size they are.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.granules import FOLDER, JUNE, fill_other_bands, full_size_granule, listed_copies, rechunk
from benchmarks.lane_days import DAYS_WITH_CLOUDS, scanned_days
from benchmarks.ship_matching import write_winds
from cloudtracks.images import read_image, write_image
from cloudtracks.patterns.folder import KaggleFolder
from cloudtracks.patterns.tables import write_submission
from cloudtracks.simulate.archive import Archive
from cloudtracks.simulate.cloud_product import simulate_clouds, write_clouds
from tests import grey_patterns, oregon

_SETTINGS = "start='2016-06-01', end='2016-06-30', regions='ne-pacific', out={!r}"


def timed(title: str, *arguments: object) -> None:
    before, started = os.times(), time.monotonic()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{title} failed: {done.stdout}{done.stderr}")
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{time.monotonic() - started:6.2f} s {cpu:6.2f} CPU s  {title}", flush=True)


def command(title: str, *arguments: object) -> None:
    timed(title, "-m", "cloudtracks", *arguments)


def pictures(files: Path, work: Path) -> None:
    timed("floor: Python's start", "-c", "")
    timed("floor: importing NumPy, OpenCV and ONNX Runtime", "-c", "import cv2, cloudtracks.detect.runtime")
    command("--help", "--help")
    command("scan --help", "scan", "--help")
    for collection in ("7", "6.1"):
        granule = full_size_granule(files, 0, collection)
        command(f"composite, collection {collection}", "composite", granule, "--out", work / "one.png")
    write_image(work / "ten.png", np.tile(read_image(work / "one.png"), (2, 5, 1)))
    for size in ("one", "ten"):
        command(f"detect, the size of {size}", "detect", work / f"{size}.png", "--out", work / size)
        # Only the time matters here, so the model's own lines stand in for labels.
        found = json.loads((work / size / f"{size}.json").read_bytes())
        (truth := work / f"{size}-truth").mkdir()
        found["flags"]["checked"] = True
        (truth / f"{size}.json").write_text(json.dumps(found), encoding="utf-8")
        command(f"evaluate, the size of {size}", "evaluate", "--truth", truth, "--predicted", work / size)


def scans(files: Path, work: Path, count: int, patterns: Path) -> None:
    out = work / "command"
    with Archive() as archive:
        os.environ.update(archive.environment)
        listed_copies(archive, files, work, count)
        command(f"{count}: scan --dry-run", "scan", *JUNE, "--out", out, "--dry-run")
        for title in ("scan", "scan again, with nothing to do"):
            command(f"{count}: {title}", "scan", *JUNE, "--out", out)
        api = f"from cloudtracks.scan import *; scan(ScanSettings({_SETTINGS.format(str(work / 'api'))}))"
        timed(f"{count}: scan in Python", "-c", api)
        flow = f"from flows.scan_archive import *; scan_archive({_SETTINGS.format(str(work / 'flow'))})"
        timed(f"{count}: scan as a flow, starting a temporary server", "-c", flow)
    command(f"{count}: scan --from the store", "scan", "--from", out, "--out", work / "again")
    command(f"{count}: scan --patterns, later", "scan", "--from", out, "--out", out, "--patterns", patterns)
    for name in ("status", "verify", "stats", "stats --patterns"):
        command(f"{count}: {name}", *name.split(), out)
    for name, target in (
        ("plot", "plots"),
        ("report", "report.html"),
        ("export", "tracks.gpkg"),
        ("threshold --min-score 0.6", "lower"),
        ("publish --title T --author A --license CC0-1.0", "release"),
    ):
        command(f"{count}: {name.split()[0]}", *name.split(), out, "--out", work / target)
    deal = f"from cloudtracks.review import Reviewer; Reviewer({str(out)!r}, 'script').deal()"
    timed(f"{count}: dealing a scene for review", "-c", deal)
    command(f"{count}: completeness", "completeness", out)


def lanes(files: Path, work: Path) -> None:
    days = scanned_days(folder := files / "lanes", 3, 10)
    inputs = ("--winds", write_winds(work, days, "patchy", 1.5), "--ais", folder / "ais")
    for count in (1, len(days)):
        out = shutil.copytree(folder / "catalogue", work / str(count))
        command(f"{count}: ships", "ships", out, *inputs, "--end", days[count - 1].zero.date())
        count = min(count, DAYS_WITH_CLOUDS)
        sampled = ("--platform", "terra", "--end", days[count - 1].zero.date())
        command(f"{count}: clouds", "clouds", out, "--from", folder / "mod06", *sampled)


def check(data: Path, work: Path) -> None:
    rng = np.random.default_rng(0)
    granule = fill_other_bands(oregon.granule_showing(read_image(data / oregon.PICTURE)), rng)
    loose = granule.write(work / "loose", compress=False)
    rechunk(loose, work / loose.name)
    clouds = write_clouds(work, oregon.NAME, simulate_clouds(rng, granule.swath, [], 0))
    with Archive() as archive:
        os.environ.update(archive.environment)
        for path in (work / loose.name, clouds):
            archive.add(path, oregon.OVERPASS.corners())
        command("check", "check")


def repeated(data: KaggleFolder, count: int, folder: Path) -> Path:
    (images := folder / "train_images").mkdir(parents=True)
    labels = {}
    for number, (name, path) in zip(range(count), itertools.cycle(data.images.items())):
        (copy := images / f"{number}{path.suffix}").symlink_to(path.resolve())
        labels[copy.name] = data.table.runs[name]
    write_submission(folder / "train.csv", labels)
    return folder


def train_patterns(data: KaggleFolder, work: Path) -> None:
    """Few steps, so that what is timed is all that surrounds them."""
    for count in (100, 1000):
        folder = repeated(data, count, work / str(count))
        train = ("patterns", "train", "--data", folder, "--encoder", "mobilenetv3", "--steps", 20)
        for title in ("patterns train", "patterns train again, with only the report to do"):
            command(f"{count}: {title}", *train, "--out", folder / "command")
        options = f"data={str(folder)!r}, encoders=['mobilenetv3'], steps=20, out={{!r}}"
        api = f"train(PatternSettings({options.format(str(folder / 'api'))}))"
        timed(f"{count}: train in Python", "-c", f"from cloudtracks.patterns.training.train import *; {api}")
        flow = f"from flows.train_patterns import *; train_patterns({options.format(str(folder / 'flow'))})"
        timed(f"{count}: train as a flow, starting a temporary server", "-c", flow)


def patterns(model: Path, data: KaggleFolder, work: Path) -> None:
    for count in (1, 100, 1000):
        folder, out = repeated(data, count, work / str(count)), work / f"{count}.csv"
        images = folder / "train_images"
        predict = ("patterns", "predict", images, "--model", model, "--out", out)
        command(f"{count}: patterns predict --no-overlays", *predict, "--no-overlays")
        api = f"predict_files([{str(images)!r}], {str(model)!r}, {str(out)!r}, overlays=False)"
        timed(f"{count}: the same in Python", "-c", f"from cloudtracks.patterns.predict import *; {api}")
        command(f"{count}: patterns predict", *predict)
        command(f"{count}: patterns predict --box", *predict, "--box=-61,10,-40,24")
        command(f"{count}: patterns score", "patterns", "score", "--truth", folder, "--predicted", out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pictures", "1", "12", "lanes", "demo"])
    parser.add_argument("--files", type=Path, default=FOLDER, help="where the granules are kept")
    parser.add_argument("--model", type=Path, help="a pattern bundle")
    parser.add_argument("--kaggle", type=Path, help="labelled pattern images")
    parser.add_argument("--data", type=Path, help="the real test data")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with TemporaryDirectory() as folder:
            work = Path(folder)
            os.environ["PREFECT_HOME"] = str(work / "prefect")
            os.environ["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "300"
            if part == "pictures":
                pictures(arguments.files, work)
            elif part == "patterns":
                patterns(arguments.model, KaggleFolder(arguments.kaggle), work)
            elif part == "train-patterns":
                train_patterns(KaggleFolder(arguments.kaggle), work)
            elif part == "lanes":
                lanes(arguments.files, work)
            elif part == "check":
                check(arguments.data, work)
            elif part == "demo":
                command("demo", "demo", "--out", work / "demo")
            else:
                model = arguments.model or grey_patterns.seal(work / "patterns").folder
                scans(arguments.files, work, int(part), model)


if __name__ == "__main__":
    main()
