"""A release is written whole or not at all, from a catalogue that is whole, and over nothing."""

import shutil

import geopandas
import pandas
import pyarrow as pa
import pytest

from cloudtracks import CloudtracksError, publish
from cloudtracks.catalogue.layout import Month
from cloudtracks.catalogue.parquet_files import write_parquet
from cloudtracks.catalogue.reader import list_months, read_file
from cloudtracks.catalogue.schemas import schema_of
from cloudtracks.release import run as steps
from cloudtracks.release.packing import files_of
from cloudtracks.release.tables import SUMMARIES, TABLES, Summary, Table, ship_tables
from tests import drawn
from tests.catalogues import contents
from tests.release.common import AUTHORS, TITLE, released_as


@pytest.mark.slow
def test_the_command_fills_an_empty_folder_with_the_same_bytes(
    catalogue, release, run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    before, authors = contents(catalogue), [f"--author={name}" for name in AUTHORS]
    status, said = run(
        "publish", catalogue, "--out", ".", "--title", TITLE, *authors, "--license", "CC-BY-4.0"
    )
    assert status == 0 and "Published 5 tracks" in said and "SIMULATED" in said and "2 failed" in said
    assert contents(tmp_path.cwd()) == contents(release) and contents(catalogue) == before
    assert not list(tmp_path.glob(".*"))


def test_twenty_years_of_every_table_fit_in_under_a_hundred_files(tmp_path):
    monthly = [table for table in (*TABLES, *ship_tables(tmp_path, False)) if not table.gather]
    for table in monthly:
        (tmp_path / table.name).mkdir()
        for year in range(2002, 2022):
            (tmp_path / table.name / f"aqua-{year}-07.parquet").touch()
    planned = {name: paths for table in monthly for name, paths in files_of(tmp_path, table).items()}
    assert [Month.at(path).first.year for path in planned["sums/sums-2002-2004.parquet"]] == [
        2002,
        2003,
        2004,
    ]
    grids, others = 20, len(SUMMARIES) + 11
    assert "tracks/tracks-2021.parquet" in planned and len(planned) + grids + others < 100


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"title": " \n"}, "title is empty"),
        ({"title": "caf\udce9"}, "is not text"),
        ({"authors": []}, "needs an author"),
        ({"authors": ["A", ""]}, "author is empty"),
        *(({"license": name}, "SPDX") for name in ("", "CC-BY", "MIT OR CC0-1.0", "LicenseRef-x", "(MIT")),
        ({"out": "notes"}, "already holds .mine"),
        ({"out": "notes/.mine"}, "is a file"),
        ({"catalogue": "notes"}, "is not a catalogue"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_touched(catalogue, tmp_path, monkeypatch, given, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / ".mine").write_text("mine")
    usual = {"catalogue": catalogue, "out": "release", "title": "T", "authors": "A", "license": "MIT"}
    with pytest.raises(CloudtracksError, match=complaint):
        publish(**usual | given)
    assert [path.name for path in tmp_path.rglob("*")] == ["notes", ".mine"]


@pytest.mark.slow
def test_one_more_table_or_summary_takes_one_entry(catalogue, copy, tmp_path, monkeypatch):
    lines = pa.list_(pa.struct([("score", pa.float32())]))
    schema = schema_of(("owner", pa.string(), "", "Who."), ("lines", lines, "", "What."))
    rows = pa.table({"owner": ["secret"], "lines": [[{"score": 0.5}]]}, schema)
    write_parquet(rows, (folder := copy(catalogue)) / "clouds" / "aqua-2020-03.parquet")
    monthly = Table("clouds", schema, "By month.", withheld=["owner"])
    gathered = Table("notes", schema, "At once.", withheld=["owner"], gather=lambda folder: rows)
    counts = Summary("counts.csv", "Days.", lambda whole: pandas.DataFrame({"days": [len(whole.days)]}))
    monkeypatch.setattr(steps, "TABLES", (*TABLES[:4], monthly, gathered))
    monkeypatch.setattr(
        steps, "SUMMARIES", (counts, Summary("none.csv", "Nothing.", counts.compute, lambda whole: False))
    )
    release, public = released_as(folder, tmp_path / "release"), [{"owner": None, "lines": [{"score": 0.5}]}]
    (month,) = list_months(release, "clouds")
    assert month.exists() and read_file(month, schema.names).to_pylist() == public
    assert pa.parquet.read_table(release / "notes").to_pylist() == public
    assert (release / "counts.csv").read_text() == "days\n3\n"
    readme = (release / "README.md").read_text("utf-8")
    assert (
        readme.count("null throughout: `owner`") == 2 and "counts.csv" in readme and "none.csv" not in readme
    )


@pytest.mark.slow
def test_a_disk_that_fills_gives_one_line_and_leaves_nothing(catalogue, release, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, ((release / "grids/grids-2020.nc").stat().st_size - 9000, limits[1])
    )
    try:
        with pytest.raises(CloudtracksError, match="File too large"):
            released_as(catalogue, tmp_path / "release")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def edit(path):
    geopandas.read_parquet(path).assign(length_km=1.0).to_parquet(path)


@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("pending/aqua-2020-03", lambda path: path.touch(), "A scan is at work"),
        *(
            (f"{table}/aqua-2020-03.parquet", lambda path: path.unlink(), "03.parquet is missing")
            for table in ("tracks", "granules", "segments", "sums")
        ),
        pytest.param(
            "exposure.zarr/terra-2019-12/tracks/c", shutil.rmtree, "incomplete", marks=pytest.mark.slow
        ),
        pytest.param("tracks/aqua-2020-03.parquet", edit, "03.parquet is damaged", marks=pytest.mark.slow),
    ],
)
def test_a_catalogue_that_is_not_whole_is_refused(catalogue, copy, tmp_path, name, spoil, complaint):
    spoil((folder := copy(catalogue)) / name)
    with pytest.raises(CloudtracksError, match=complaint):
        released_as(folder, tmp_path / "release")
    assert list(tmp_path.iterdir()) == [folder]


def test_an_empty_catalogue_and_a_place_among_its_tables_are_refused(tmp_path):
    folder = drawn.publish(tmp_path / "catalogue")
    for out, complaint in (("release", "nothing to publish"), ("tracks/release", "belongs to the catalogue")):
        with pytest.raises(CloudtracksError, match=complaint):
            released_as(folder, folder / out)
        assert not (folder / out).exists()


@pytest.mark.slow
@pytest.mark.parametrize("event", ["scan", "save"])
def test_what_happens_meanwhile_leaves_no_release(catalogue, copy, tmp_path, monkeypatch, event):
    folder, out = copy(catalogue), tmp_path / "release"

    def meanwhile(staged):
        if event == "scan":
            drawn.publish(folder, drawn.record(drawn.scenes()[0]))
        else:
            out.mkdir()
            (out / "README.md").write_text("mine")

    monkeypatch.setattr(steps, "write_checksums", meanwhile)
    with pytest.raises(CloudtracksError, match=r"changed while|already holds"):
        released_as(folder, out)
    assert list(contents(out).values()) == [b"mine"] * (event == "save")
    assert {path.name for path in tmp_path.iterdir()} == {"catalogue", *["release"] * (event == "save")}
