"""Nothing that we did not write is deleted or replaced."""

import json
import os
import shutil

import geopandas
import numpy as np
import pytest
import shapely
from PIL import Image

from cloudtracks.analysis.export import export
from cloudtracks.analysis.files import output
from cloudtracks.catalogue import layout
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.verify import verify
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.composites.store import CompositeStore
from cloudtracks.demo.run import make_room
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import files_under, locate
from cloudtracks.storage.scratch import remove_abandoned, scratch_folder
from tests.catalogues import contents

FIRST = "MOD021KM.A2016178.2100"


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return lambda: all((folder / name).read_text() == "mine" for name in names)


def write(path, text):
    with output(path) as file:
        file.write_text(text)


@pytest.mark.parametrize(
    "name", [*(f"{place}/terra-2016-06" for place in layout.FOLDERS), "pending", ".lock"]
)
def test_a_folder_that_uses_our_names_is_not_made_a_catalogue(released, tmp_path, name):
    kept = plant(tmp_path / "out", name)
    with pytest.raises(CloudtracksError, match="is no catalogue"):
        CatalogueWriter(tmp_path / "out", Description.read(released), [])
    assert kept() and len(contents(tmp_path / "out")) == 1


def test_publishing_and_repair_leave_other_files_in_a_catalogue(released):
    places = (".", *layout.FOLDERS, "records/terra-2016-06", "exposure.zarr/terra-2016-06", "lost")
    kept = plant(
        released, *(f"{place}/{name}" for place in places for name in ("notes.json", ".draft.partial"))
    )
    (visit := released / "visits" / "0123456789abcdef.json").write_text("{}")
    (released / "tracks" / "terra-2016-06.parquet").write_text("edited")
    assert "Rebuilt from the records: terra-2016-06" in verify(released, repair=True).notes[-1]
    assert kept() and not visit.exists()
    assert b"edited" in contents(released / "lost").values()


def test_a_store_keeps_what_is_not_its_own(released):
    store = CompositeStore(released / "composites.zarr")
    files = {name.as_posix(): content for name, content in contents(store.folder / FIRST).items()}
    kept = plant(store.folder / FIRST, "notes.txt", "mask/c/0/0")
    store.put(FIRST, files)
    assert kept()
    (store.folder / FIRST / "zarr.json").write_text('{"attributes": {"title": "mine"}}')
    with pytest.raises(CloudtracksError, match="not a composite of ours"):
        store.put(FIRST, files)


def test_a_group_is_removed_around_other_files(released):
    kept = plant(group := released / "exposure.zarr" / "terra-2016-06", "lon/notes.txt")
    layout.remove_group(group)
    assert kept() and len(contents(group)) == 1


def test_only_our_own_scratch_is_cleared(tmp_path):
    kept = plant(tmp_path, "cloudtracks-scan-20240101/result.txt", "old/result.txt")
    plant(tmp_path, f"cloudtracks-scan-{'a' * 32}/granule.hdf", f"{'b' * 32}/new/zarr.json")
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    with scratch_folder(tmp_path):
        remove_abandoned(tmp_path.glob("*/"))
    assert kept() and {path.name for path in tmp_path.glob("*/")} == {"cloudtracks-scan-20240101", "old"}


def test_an_output_replaces_only_our_own_unedited_one(tmp_path):
    write(path := tmp_path / "report.html", "first")
    (link := tmp_path / "latest.html").symlink_to(path)
    write(link, "second")
    assert path.read_text() == "second" and link.is_symlink()
    kept = plant(tmp_path, "report.html", "thesis.html")
    for name in ("report.html", "thesis.html", "latest.html"):
        with pytest.raises(CloudtracksError, match="would be lost"):
            write(tmp_path / name, "third")
    with pytest.raises(CloudtracksError, match="would be lost"), output(tmp_path / "new.html") as file:
        file.write_text("ours")
        kept_meanwhile = plant(tmp_path, "new.html")
    assert kept() and kept_meanwhile()


def test_outputs_in_a_bucket_are_guarded_too(bucket):
    write(f"{bucket}/report.html", "first")
    write(f"{bucket}/report.html", "second")
    folder = locate(bucket)
    assert (folder / "report.html").read_text() == "second"
    for name in ("report.html", "catalogue.json", "group/zarr.json", "group/notes.txt"):
        (folder / name).write_text("mine")
    for name in ("report.html", "catalogue.json", "tracks/new.csv"):
        with pytest.raises(CloudtracksError, match="another --out"):
            write(f"{bucket}/{name}", "third")
    layout.remove_group(folder / "group")
    assert files_under(folder / "group") == ["notes.txt"] and (folder / "report.html").read_text() == "mine"


def test_no_output_goes_among_a_catalogues_own_files(released):
    before = contents(released)
    for name in (
        "catalogue.json",
        ".lock",
        "tracks/terra-2016-07.parquet",
        "x/../sums/a.csv",
        "composites.zarr/a",
    ):
        with pytest.raises(CloudtracksError, match="belongs to the catalogue"):
            write(released / name, "text")
    with pytest.raises(CloudtracksError, match="belongs to the catalogue"):
        export(released, released / "granules")
    assert contents(released) == before
    write(released / "report.html", "text")
    assert (released / "report.html").read_text() == "text"


def test_a_geopackage_keeps_the_users_layers_and_edits(released, tmp_path):
    path, ports = tmp_path / "a.gpkg", geopandas.GeoDataFrame(geometry=[shapely.Point(1, 2)], crs=4326)
    ports.to_file(path, layer="ports")
    export(released, path)
    ports.to_file(path, layer="Segments")
    assert export(released, path, end=2016).count == len(geopandas.read_file(path, layer="tracks")) == 1
    assert len(geopandas.read_file(path, layer="ports")) == 1
    geopandas.read_file(path, layer="tracks").assign(score=0).to_file(path, layer="tracks")
    plant(tmp_path, "text.gpkg")
    before = contents(tmp_path)
    for out, options in (
        (path, {}),
        (path, {"table": "segments"}),
        (path, {"format": "csv"}),
        (tmp_path / "text.gpkg", {}),
    ):
        with pytest.raises(CloudtracksError, match="would be lost"):
            export(released, out, **options)
    assert contents(tmp_path) == before


def test_a_labelme_export_keeps_flags_and_pictures(released, tmp_path):
    export(released, out := tmp_path / "labels")
    assert export(released, out).count == 2
    labels = out / f"{FIRST}.json"
    labels.write_text(json.dumps(json.loads(labels.read_text()) | {"flags": {"reviewed": True}}))
    assert export(released, out).kept == [labels]
    Image.fromarray(np.zeros((4, 4, 3), np.uint8)).save(out / "MOD021KM.A2020178.2100.png")
    before = contents(out)
    with pytest.raises(CloudtracksError, match="would be lost"):
        export(released, out)
    assert contents(out) == before and json.loads(labels.read_text())["flags"] == {"reviewed": True}


@pytest.mark.parametrize(
    "name",
    [
        "map.png",
        "SIMULATED.txt",
        "catalogue/tracks/mine.parquet",
        "catalogue/sums/_notes",
        f"catalogue/composites.zarr/{FIRST}/a.txt",
    ],
)
def test_the_demo_replaces_only_an_earlier_demo(released, tmp_path, name):
    shutil.copytree(released, catalogue := make_room(out := tmp_path / "demo", []))
    kept = plant(out, name, "catalogue/report.html")
    before = contents(out)
    with pytest.raises(CloudtracksError, match="would be lost"):
        make_room(out, ["map.png"])
    assert kept() and contents(out) == before
    if name != "SIMULATED.txt":
        (out / name).unlink()
        make_room(out, ["map.png"])
        assert [path.name for path in catalogue.glob("[!.]*")] == ["report.html"]
