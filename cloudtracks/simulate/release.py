"""A simulated data set in the layout of the CloudTracks release, and a loopback stand-in for Zenodo."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from cloudtracks.detect.labelme import write_labelme
from cloudtracks.images import write_image
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.progress import progress_bar
from cloudtracks.simulate.archive_server import LoopbackServer, Reply, Request
from cloudtracks.simulate.scenes import scatter_plumes, simulate_scene
from cloudtracks.simulate.window import Window


def simulate_release(
    folder: Path, count: int, shape: tuple[int, int] = (2030, COLUMNS), seed: int = 0
) -> Path:
    """Write images/ and jsons/ for `count` scenes, two a day, of which every fifth has no tracks."""
    window = Window(shape[0], shape[1], first_column=(COLUMNS - shape[1]) // 2)
    most = max(3, shape[0] // 150)
    with progress_bar("Simulating scenes", count) as advance:
        for number in range(count):
            day = date(2010, 1, 1) + timedelta(number // 2)
            stem = f"myd{day:%Y%j}.2130D" if number % 2 else f"mod{day:%Y%j}.1920D"
            image, labels = folder / "images" / f"{stem}.png", folder / "jsons" / f"{stem}.json"
            if not labels.exists():
                rng = np.random.default_rng([seed, number])
                plumes = scatter_plumes(rng, window, int(rng.integers(1, most + 1)) if number % 5 < 4 else 0)
                scene = simulate_scene(rng, window, plumes)
                write_image(image, np.dstack([scene.image(), np.full(shape, 255, np.uint8)]))
                write_labelme(labels, scene.tracks, image, shape, "simulated", simulated=True)
            advance(1)
    return folder


@contextmanager
def serve_record(record: str, files: list[Path], faults: list[str] | None = None) -> Iterator[LoopbackServer]:
    """Serve a Zenodo record. Each download takes the next of `faults`: "truncate", "corrupt" or "503"."""
    contents = {path.name: path.read_bytes() for path in files}

    def answer(request: Request) -> Reply:
        if request.path == f"/api/records/{record}":
            listed = [
                {
                    "key": name,
                    "size": len(content),
                    "checksum": f"md5:{hashlib.md5(content, usedforsecurity=False).hexdigest()}",
                    "links": {"self": f"{server.url}{request.path}/files/{name}/content"},
                }
                for name, content in contents.items()
            ]
            return Reply(200, json.dumps({"id": int(record), "files": listed}).encode())
        wanted = re.fullmatch(rf"/api/records/{record}/files/(.+)/content", request.path)
        if not wanted or wanted[1] not in contents:
            return Reply(404)
        content, fault = contents[wanted[1]], faults.pop(0) if faults else ""
        start = int(request.headers.get("range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        body = content[start:][:: -1 if fault == "corrupt" else 1]
        headers = {"Content-Length": str(len(body))}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if fault == "503":
            return Reply(503)
        return Reply(206 if start else 200, body[: len(body) // 2] if fault == "truncate" else body, headers)

    with closing(LoopbackServer(answer)) as server:
        yield server
