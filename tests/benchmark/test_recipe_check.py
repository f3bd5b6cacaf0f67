from datetime import UTC, datetime

import numpy as np
import pytest

from cloudtracks.composites.scene import read_composite
from cloudtracks.detect.bundle import Bundle, Manifest
from cloudtracks.detect.labelme import write_labelme
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import write_image
from cloudtracks.lines import Line
from cloudtracks.modis.names import GranuleName
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.archive import Archive
from cloudtracks.simulate.granules import Granule
from cloudtracks.simulate.orbit import Overpass
from cloudtracks.simulate.scenes import simulate_scene
from cloudtracks.simulate.window import Window
from cloudtracks.training.data.load import load
from cloudtracks.training.data.recipe import check_images

OVERPASS = Overpass(-135, 35, scans=4)
USUAL, FIXED = "day-microphysics", "day-microphysics-fixed"


@pytest.fixture(scope="module")
def granules(tmp_path_factory):
    paths = []
    for day in (1, 2):
        scene = simulate_scene(np.random.default_rng(day), Window(OVERPASS.rows))
        name = GranuleName("MOD021KM", datetime(2016, 6, day, 19, 30, tzinfo=UTC), "061", "2018059014343")
        granule = Granule.showing(
            name, OVERPASS.swath(name.start), scene.visible, scene.shortwave, scene.kelvin
        )
        paths.append(granule.write(tmp_path_factory.mktemp("l1b"), compress=False))
    return paths


@pytest.fixture
def archive(granules, monkeypatch):
    with Archive() as archive:
        for path in granules:
            archive.add(path, OVERPASS.corners())
        for name, value in archive.environment.items():
            monkeypatch.setenv(name, value)
        yield archive


def release(granules, folder, recipes, change=lambda pixels: pixels):
    """The first image has a track, and the second none."""
    for path, recipe, tracks in zip(
        granules, recipes, ([Line(np.array([[5, 5], [90, 30]]))], []), strict=True
    ):
        image = folder / "release" / f"mod{path.name[10:22]}D.png"
        write_image(image, pixels := change(read_composite(path, recipe)))
        write_labelme(image.with_suffix(".json"), tracks, image, pixels.shape, "")
    return load(folder / "release", folder / "work")


def test_the_recipe_is_found_once_even_from_turned_images(granules, archive, tmp_path):
    loaded = release(granules, tmp_path, ["paper"] * 2, lambda pixels: pixels[::-1, ::-1])
    check = check_images(loaded, tmp_path)
    assert (check.recipe, check.status, check.rebuilt[0].differences["paper"]) == ("paper", "verified", 0)
    assert check_images(loaded, tmp_path) == check
    assert len(archive.downloads) == 2


def test_another_stretch_on_empty_images_is_reported(granules, archive, tmp_path):
    check = check_images(release(granules, tmp_path, [USUAL, FIXED]), tmp_path)
    assert (check.recipe, check.status) == (USUAL, "verified")
    assert f"without tracks are {FIXED}" in check.reason


def test_images_of_no_recipe_make_a_bundle_that_scans_refuse(granules, archive, tmp_path):
    check = check_images(release(granules, tmp_path, [USUAL] * 2, lambda pixels: pixels[..., ::-1]), tmp_path)
    assert check.status == "no match"
    Bundle.seal(tmp_path, Manifest(name="m", kind="tracer", recipe=check.recipe, trained_on=""), [])
    with pytest.raises(CloudtracksError, match="match no recipe"):
        scan(ScanSettings(out=tmp_path / "catalogue", source=granules[0].parent, model=tmp_path))


@pytest.mark.parametrize(
    ("recipe", "expected"), [(USUAL, (USUAL, "assumed")), (FIXED, ("unknown", "unchecked"))]
)
def test_without_credentials_only_equalised_images_get_a_recipe(granules, tmp_path, recipe, expected):
    loaded = release(granules, tmp_path, [recipe] * 2)
    check = check_images(loaded, tmp_path)
    assert (check.recipe, check.status) == expected
    assert "EARTHDATA_TOKEN" in check.reason
    assert check_images(loaded, tmp_path, "Day_Microphysics_Fixed").recipe == FIXED
