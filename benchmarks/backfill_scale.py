"""Plan, run and resume twenty years of a stand-in archive, with a granule's own work replaced by nothing.

uv run --extra flows python -m benchmarks.backfill_scale FOLDER [run|plan|resume]... [--granules N]

`plan` is a dry run, and `run` goes through the flow. Only `resume` gets its listings over HTTP.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from cloudtracks.catalogue.records import Record
from cloudtracks.earthdata.search import RemoteGranule
from cloudtracks.modis.names import PRODUCTS, GranuleName
from cloudtracks.regions import great_circle_polygon
from cloudtracks.scan import ScanSettings, plan, scan
from cloudtracks.scan.estimate import estimate
from cloudtracks.scan.granule import GranuleResult
from cloudtracks.scan.local import LocalScanner
from cloudtracks.simulate.archive_listing import Listing
from cloudtracks.simulate.archive_server import LoopbackServer, Reply, Request
from cloudtracks.simulate.orbit import Overpass

FIRST, LAST = date(2002, 1, 1), date(2021, 12, 31)
SCAN = {"start": FIRST, "end": LAST, "regions": "ne-pacific", "workers": 1}

_CORNERS = [tuple(Overpass(-165 + n / 2, 20 + n % 30).corners()) for n in range(70)]
_AREAS = [great_circle_polygon(*zip(*corners, strict=True)) for corners in _CORNERS]


def listings(product: str, first: date, last: date, total: int) -> Iterator[Listing]:
    """`total` granules are spread evenly over both platforms and every day. Half are at night."""
    per_day = total / 2 / ((LAST - FIRST).days + 1)
    for day in range((first - FIRST).days, (last - FIRST).days + 1):
        midnight = datetime(FIRST.year, 1, 1, tzinfo=UTC) + timedelta(day)
        for index in range(round((day + 1) * per_day) - round(day * per_day)):
            name = GranuleName(product, midnight + timedelta(minutes=5 * index), "061", "2022001000000")
            place = (day + index) % len(_AREAS)
            night = index % 2 == 1
            yield Listing(Path(name.filename), name, _CORNERS[place], _AREAS[place], night, 154_000_000, None)


def serve(total: int, address: "multiprocessing.SimpleQueue[str]") -> None:
    def answer(request: Request) -> Reply:
        first, last = (date.fromisoformat(text[:10]) for text in request.query["temporal"].split(","))
        hits = list(listings(request.query["short_name"], first, last, total))
        start = int(request.headers.get("cmr-search-after", 0))
        end = start + int(request.query["page_size"])
        items = [listing.record(f"{server.url}/{listing.path}") for listing in hits[start:end]]
        return Reply(
            200, json.dumps({"hits": len(hits), "items": items}).encode(), {"CMR-Search-After": str(end)}
        )

    server = LoopbackServer(answer)
    address.put(server.url)
    threading.Event().wait()


def no_work(scanner: LocalScanner, job: plan.Job) -> GranuleResult:
    return GranuleResult(Record.of(job.name, "ok", job.remote.footprint, n_tracks=0, track_km=0, ocean_km2=0))


def run(out: Path) -> object:
    from flows.scan_archive import scan_archive  # isort: skip
    from prefect import get_client

    summary = scan_archive(out=out, **SCAN)
    time.sleep(10)  # The server records tasks a little after they end.
    with get_client(sync_client=True) as client:
        tasks = client.request("POST", "/task_runs/count").json()
    return f"{summary}\nPrefect task runs: {tasks}"


def measure(step: str, folder: Path, total: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    out = folder / "catalogue"
    address: multiprocessing.SimpleQueue[str] = multiprocessing.SimpleQueue()
    multiprocessing.Process(target=serve, args=(total, address), daemon=True).start()
    os.environ.update(CLOUDTRACKS_CMR_URL=f"{address.get()}/search/", EARTHDATA_TOKEN="stand-in")
    os.environ["PREFECT_HOME"] = str(folder / "prefect")

    def handed(
        platform: str, first: date, last: date, *others: object, **more: object
    ) -> list[RemoteGranule]:
        found = listings(PRODUCTS[platform], first, last, total)
        return [RemoteGranule(g.name, g.path.name, "", g.size, None, g.night, g.area) for g in found]

    searching, search = [], plan.search if step == "resume" else handed

    def timed_search(*arguments: object, **options: object) -> list[RemoteGranule]:
        started = time.thread_time()
        found = search(*arguments, **options)
        searching.append(time.thread_time() - started)
        return found

    started = time.process_time()
    with (
        patch.object(LocalScanner, "scan", no_work),
        patch.object(LocalScanner, "prepare"),
        patch.object(plan, "search", timed_search),
    ):
        if step == "plan":
            print(estimate(ScanSettings(out=folder / "new", **SCAN)))
        else:
            print(run(out) if step == "run" else scan(ScanSettings(out=out, timeout_s=600, **SCAN)))
    beyond = time.process_time() - started - sum(searching)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"{step}: {beyond:.0f} CPU s beyond {sum(searching):.0f} s of search; peak {peak:.0f} MB\n",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", default=["plan", "run", "resume"])
    parser.add_argument("--granules", type=int, default=500_000)
    given = parser.parse_args()
    if len(given.steps) == 1:
        measure(given.steps[0], given.folder.absolute(), given.granules)
        return
    for step in given.steps:  # Each in a process of its own, for its own peak.
        command = [sys.executable, "-m", __spec__.name, given.folder, step, f"--granules={given.granules}"]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
