"""CPU time of the Python functions that read a catalogue, on a simulated record and one ten times as long.

python -m benchmarks.functions FOLDER

The first run builds the records in FOLDER. `benchmarks.interfaces` times what scans, trains or adds tables.
"""

import argparse
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudtracks
from benchmarks.pattern_frequency import write_mapped_history
from cloudtracks import plots
from cloudtracks.catalogue.verify import verify
from cloudtracks.demo.history import History

YEARS = (2, 20)
_DAY = "2020-01-01"
_READERS = ("rates", "density", "pattern_frequency", "read_tracks", "read_segments", "read_status")
_PLOTS = ("density", "series", "season", "view", "coverage", "contrast", "change", "patterns")


def record(folder: Path, years: int) -> Path:
    """Three months a year, up to and including the first year of the global rule."""
    if not (place := folder / str(years)).exists():
        history = History(range(2021 - years, 2021), [5, 6, 7], range(1, 29, 7), [(-140, 25, -120, 45)])
        write_mapped_history(place, history)
    return place


def calls(catalogue: Path, out: Path) -> dict[str, Callable[[], object]]:
    def plot(kind: str) -> None:
        plots.save(getattr(plots, f"plot_{kind}")(catalogue), out / f"{kind}.png")

    found = {name: partial(getattr(cloudtracks, name), catalogue) for name in _READERS}
    for name in ("compare", "change_map", "control_area"):
        found[name] = partial(getattr(cloudtracks, name), catalogue, _DAY)
    found |= {f"plot_{kind}": partial(plot, kind) for kind in _PLOTS}
    return found | {
        "read_grids": partial(cloudtracks.read_grids, catalogue, regions="-130,30,-125,35"),
        "verify": partial(verify, catalogue),
        "export": partial(cloudtracks.export, catalogue, out / "tracks.gpkg"),
        "write_report": partial(cloudtracks.write_report, catalogue, out / "report.html"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    logging.disable(logging.WARNING)
    catalogues = [record(folder, years) for years in YEARS]
    seconds: dict[str, list[float]] = {}
    for catalogue in (catalogues[0], *catalogues):  # The first round pays for the imports.
        with TemporaryDirectory() as out:
            for name, call in calls(catalogue, Path(out)).items():
                started = time.process_time()
                call()
                seconds.setdefault(name, []).append(time.process_time() - started)
    print(f"{'CPU seconds':20}", *(f"{years:3} years" for years in YEARS))
    for name, (_, small, large) in seconds.items():
        print(f"{name:20} {small:9.2f} {large:9.2f}")


if __name__ == "__main__":
    main()
