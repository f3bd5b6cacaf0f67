"""Damage is noticed, is never read as other values, and never spreads to a good copy."""

import shutil
from functools import partial

import geopandas
import pandas
import pyarrow as pa
import pytest
from pyarrow import compute, ipc, parquet

from cloudtracks.analysis import compare, density, rates, read_tracks
from cloudtracks.analysis.export import export
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.reader import pending, read_table
from cloudtracks.catalogue.records import read_columns, write_records
from cloudtracks.catalogue.schemas import RECORD
from cloudtracks.catalogue.status import read_status
from cloudtracks.catalogue.verify import verify
from cloudtracks.composites.groups import is_sound
from cloudtracks.composites.store import CompositeStore
from cloudtracks.errors import CloudtracksError
from tests.catalogues import contents, open_writer
from tests.drawn import BEFORE_MIDNIGHT, line, publish, record, scenes

FIRST, DAY = "MOD021KM.A2016178.2100", "records/terra-2016-06/26.arrow"


def flipped(content, byte, bit=0):
    return content[:byte] + bytes([content[byte] ^ 1 << bit]) + content[byte + 1 :]


def change_record(path, column, inner):
    """As a flipped bit does in a record of version 1: one value is a little different."""
    table = ipc.open_file(path.read_bytes()).read_all()
    values = table[column].combine_chunks()
    if inner:
        rows = values.to_pylist()
        next(row for row in rows if row)[0][inner] *= 1.001
        values = pa.array(rows, values.type)
    else:
        values = compute.multiply(values, 1.001)
    table = table.set_column(table.column_names.index(column), table.field(column), values)
    with ipc.new_file(str(path), table.schema) as file:
        file.write_table(table)


def test_no_flipped_bit_of_a_record_is_read(released):
    path = released / DAY
    write_records(path, read_columns(path, RECORD.names))
    good = path.read_bytes()
    assert ipc.open_file(good).read_all().schema == RECORD
    label = good.index(b"cloudtracks-crc32:")
    flips = [(byte, byte % 8) for byte in range(0, len(good), 37)]
    edges = [*range(16), *range(label - 8, label + 34), *range(len(good) - 16, len(good))]
    for byte, bit in flips + [(byte, bit) for byte in edges for bit in range(8)]:
        path.write_bytes(flipped(good, byte, bit))
        with pytest.raises(CloudtracksError, match=r"26\.arrow is damaged"):
            read_columns(path, ["status"])


def test_repair_leaves_good_tables_beside_a_damaged_record(released):
    open_writer(released)
    (released / DAY).write_bytes(flipped((released / DAY).read_bytes(), 25_000))
    before = contents(released)
    (problem,) = verify(released, repair=True).problems
    assert "26.arrow is damaged" in problem and contents(released) == before


@pytest.mark.parametrize(
    ("column", "inner", "file"),
    [
        ("low_cloud_km2", None, "granules/"),
        ("tracks", "length_km", "tracks/"),
        ("exposure", "ocean_km2", "exposure.zarr/"),
    ],
)
def test_an_old_record_that_disagrees_with_its_tables_changes_nothing(released, column, inner, file):
    change_record(released / DAY, column, inner)
    before = contents(released)
    (problem,) = verify(released, repair=True).problems
    assert "disagrees with" in problem and f" {file}terra-2016-06" in problem
    with pytest.raises(CloudtracksError, match="both are kept"):
        open_writer(released)
    assert contents(released) == before
    (released / DAY).unlink()
    open_writer(released)
    assert read_status(released).n_tracks == 1
    assert read_table(released, "tracks").num_rows == 1 and list(
        released.glob("lost/terra-2016-06.*/tracks.parquet")
    )


def test_old_tables_that_are_lost_or_unreadable_are_rebuilt(released):
    before = repr(read_table(released, "tracks").to_pylist())
    (released / "tracks/terra-2016-06.parquet").unlink()
    (released / "granules/terra-2020-06.parquet").write_text("?")
    assert not verify(released, repair=True).problems
    assert repr(read_table(released, "tracks").to_pylist()) == before


def test_every_lost_or_damaged_file_of_a_composite_is_noticed(released):
    store = CompositeStore(released / "composites.zarr")
    assert is_sound(store, FIRST)
    for name, good in contents(store.folder / FIRST).items():
        (path := store.folder / FIRST / name).unlink()
        assert not is_sound(store, FIRST), name
        path.write_bytes(flipped(good, len(good) // 2))
        assert not is_sound(store, FIRST), name
        path.write_bytes(good)
    (store.folder / FIRST / "lat/c/0/0").unlink()
    assert FIRST in verify(released, deep=True).problems[0]
    (store.folder / "zarr.json").unlink()
    assert "has lost its zarr.json" in verify(released).problems[0]


def test_conflicted_copies_are_named_and_not_counted(released, tmp_path, caplog):
    clean, strays = read_status(released), []
    tables = [f"{name}/terra-2016-06.parquet" for name in ("granules", "tracks", "segments", "sums")]
    for name in (
        *tables,
        DAY,
        "records/terra-2020-06",
        f"composites.zarr/{FIRST}",
        "exposure.zarr/terra-2016-06",
    ):
        path = released / name
        stem, suffix = (path.stem, path.suffix) if path.is_file() else (path.name, "")
        copy = path.with_name(f"{stem} (conflicted copy){suffix}")
        (shutil.copy if path.is_file() else shutil.copytree)(path, copy)
        strays.append(copy.relative_to(released).as_posix())
    status, found = read_status(released), verify(released, deep=True)
    assert (status.granules, status.n_tracks) == (clean.granules, 2) and sorted(status.strays) == sorted(
        strays
    )
    assert (found.granules, found.tracks, found.composites, len(found.problems)) == (3, 2, 2, 4)
    assert len(read_table(released, "granules")) == 3 and strays[0] in caplog.text
    assert all(name in " ".join(found.problems + found.notes) for name in strays)
    assert export(released, tmp_path / "tracks.csv").count == 2
    for analyse in (rates, compare, density, read_tracks, partial(export, out=tmp_path / "tracks.csv")):
        caplog.clear()
        analyse(released)
        # Only the tables' folders are listed, as the records' and the store's are many and large.
        assert [caplog.text.count(name) for name in strays] == [1] * len(tables) + [0] * 4
    open_writer(released)
    assert read_status(released).n_tracks == 2 and not pending(released)
    assert all((released / name).exists() for name in strays)


def add_column(path):
    frame = (pandas if path.parent.name == "segments" else geopandas).read_parquet(path)
    frame.assign(checked=True).to_parquet(path)


def drop_rows(path):
    """pyarrow keeps the file's metadata, and with it our name."""
    parquet.write_table(parquet.read_table(path).slice(1), path)


@pytest.mark.parametrize(
    ("table", "edit"), [("tracks", add_column), ("granules", add_column), ("segments", drop_rows)]
)
def test_a_scan_sets_an_edited_table_aside(tmp_path, caplog, table, edit):
    def scan(day):
        publish(
            tmp_path, record(scenes(start=BEFORE_MIDNIGHT.replace(day=day))[0], line((500, 60), (900, 80)))
        )

    scan(10)
    scan(11)
    assert not (tmp_path / "lost").exists()
    edit(path := tmp_path / table / "terra-2016-06.parquet")
    edited = path.read_bytes()
    scan(12)
    (kept,) = tmp_path.glob(f"lost/*/{table}.parquet")
    assert kept.read_bytes() == edited and f"{path} has been edited" in caplog.text
    assert str(kept.parent) in caplog.text and len(read_table(tmp_path, "tracks")) == 3


@pytest.mark.parametrize("table", ["tracks", "granules"])
def test_only_an_edited_table_of_version_1_is_set_aside(released, table):
    add_column(released / table / "terra-2016-06.parquet")
    open_writer(released)
    (kept,) = released.glob(f"lost/*/{table}.parquet")
    assert kept.parent.name.startswith("terra-2016-06") and pandas.read_parquet(kept).checked.all()


@pytest.mark.parametrize("depth", [300, 100_000])
def test_a_deeply_nested_description_is_refused(released, depth):
    path = released / "catalogue.json"
    path.write_text(
        path.read_text().replace('"settings": {', f'"settings": {{"a": {"[" * depth}{"]" * depth},')
    )
    with pytest.raises(CloudtracksError, match=r"catalogue\.json is (nested too deeply|damaged)"):
        Description.read(released)
