import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from cloudtracks.images import read_image, write_image
from tests import oregon
from tests.granules import DAY, table


def cloudtracks(*arguments):
    command = [sys.executable, "-m", "cloudtracks", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=170)


@pytest.mark.slow
def test_demo_leaves_a_catalogue_and_pictures_marked_as_simulated(tmp_path):
    result = cloudtracks("demo", "--out", tmp_path)
    assert (result.returncode, result.stderr) == (0, "") and "SIMULATED" in result.stdout
    tracks = table(tmp_path / "catalogue", "tracks")
    assert 18 <= len(tracks) <= 26 and tracks.simulated.all()
    assert len(list(tmp_path.glob("*.overlay.png"))) == 3
    assert read_image(tmp_path / "map.png").std() > 10
    status = cloudtracks("status", tmp_path / "catalogue").stdout
    assert "SIMULATED" in status and "3 ok, 1 night" in status and f"Tracks:     {len(tracks)}," in status


def test_detect_traces_the_real_scene(real_data, tmp_path):
    assert cloudtracks("detect", real_data / oregon.PICTURE, "--out", tmp_path).returncode == 0
    labels = json.loads((tmp_path / "mod2002121.1920D_crop_0.json").read_text())
    assert {shape["shape_type"] for shape in labels["shapes"]} == {"linestrip"}
    assert oregon.followed([shape["points"] for shape in labels["shapes"]]) >= 7
    assert len(labels["shapes"]) <= 35
    assert (tmp_path / labels["imagePath"]).samefile(real_data / oregon.PICTURE)
    assert read_image(tmp_path / "mod2002121.1920D_crop_0.overlay.png").shape == (1015, 1354, 3)


def test_the_real_scene_goes_from_the_archive_to_a_catalogue(real_data, archive, tmp_path):
    archive.add(oregon.write_granule(real_data, tmp_path), oregon.OVERPASS.corners())
    result = cloudtracks("scan", "--start", oregon.DAY, "--end", oregon.DAY, "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    oregon.assert_catalogued(tmp_path / "out")


def test_composite_then_detect_carries_on_past_a_bad_picture(one_track, tmp_path):
    granule = one_track.granule().write(tmp_path)
    assert cloudtracks("composite", granule, "--out", tmp_path / "scene.png").returncode == 0
    (tmp_path / "broken.png").write_text("not a picture")
    write_image(tmp_path / "tiny.png", np.full((3, 2, 3), 90, "u1"))
    Image.open(tmp_path / "scene.png").convert("RGBA").save(tmp_path / "ALPHA.TIF")
    result = cloudtracks("detect", tmp_path, "--out", tmp_path / "out")
    assert result.returncode == 1 and "broken.png is not a picture" in result.stderr
    found = {path.stem: json.loads(path.read_text())["shapes"] for path in (tmp_path / "out").glob("*.json")}
    assert (len(found["scene"]), found["tiny"], found["ALPHA"]) == (1, [], found["scene"])


@pytest.mark.slow
def test_a_scan_with_failures_says_so_and_exits_non_zero(archive, one_track, tmp_path):
    path = one_track.granule().write(tmp_path)
    archive.add(path, one_track.overpass.corners())
    archive.fail(path.name, "login-page")
    result = cloudtracks(
        "scan", "--start", DAY, "--end", DAY, "--region", "-150,20,-130,40", "--out", tmp_path / "c"
    )
    assert result.returncode == 1 and "login page" in result.stdout and "1 left unfinished" in result.stdout
    status = cloudtracks("status", tmp_path / "c").stdout
    assert "login page" in status and "no granule has been scanned" in status


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["scan", "--start", DAY, "--end", "2016-06-31"], "like 2016-06-26"),
        (["scan", "--start", DAY, "--end", DAY, "--region", "0,50,10,40"], "south below its north"),
        (["scan", "--from", "no-such-folder"], "no-such-folder does not exist"),
        (["scan", "--start", DAY, "--end", DAY, "--model", "."], "is not a model bundle"),
        (["composite", "absent.hdf"], "absent.hdf cannot be read"),
    ],
)
def test_mistakes_get_one_line(archive, tmp_path, arguments, advice):
    result = cloudtracks(*arguments, "--out", tmp_path / "out.png")
    assert result.returncode == 2 and advice in result.stderr and result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir()) and not archive.requests
