"""The writer is stopped at every one of its writes, with a reader looking on, and then run again."""

import errno
import itertools
import os

import pytest

from cloudtracks.catalogue import grids
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.reader import read_table
from cloudtracks.catalogue.records import Record, flattened, partitions, read_records
from cloudtracks.catalogue.schemas import RECORD
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.regions import parse_region

pytestmark = pytest.mark.slow


class Killed(BaseException):
    pass


def records_of(folder):
    for partition in partitions(folder):
        table = read_records(folder, partition, RECORD.names)
        for index, row in enumerate(table.drop_columns("exposure").to_pylist()):
            yield Record(row, row.pop("tracks"), flattened(table[index : index + 1], "exposure"))


def look(out):
    """No piece twice, and none missing from a granule that the ledger calls ok."""
    if (out / "granules" / "empty.parquet").exists():
        pieces = " ".join(read_table(out, "tracks")["piece_ids"].to_pylist()).split()
        ledger = read_table(out, "granules", ["granule_id", "status"]).to_pylist()
        assert len(pieces) == len(set(pieces))
        assert {row["granule_id"] for row in ledger if row["status"] == "ok"} <= {p[:-4] for p in pieces}


@pytest.mark.parametrize("july_first", [False, True])
def test_a_kill_or_a_full_disk_at_every_write(journey, tmp_path, monkeypatch, july_first):
    about = Description.read(journey.clean)
    regions = [parse_region(name) for name in about.regions]
    pair = [
        r for r in records_of(journey.clean) if r.granule["source"] in {p.name for p in journey.files[2:4]}
    ]
    # The grids are slow to make, and a real one is in test_faults.py. One file stands for their many.
    monkeypatch.setattr(grids, "_zarr_files", lambda *month: [("zarr.json", month[3].tobytes())])

    def scan(out):
        catalogue = CatalogueWriter(out, about, regions)
        for record in pair[:: -1 if july_first else 1]:
            if record.granule["granule_id"] not in catalogue.entries(record.partition):
                catalogue.put(record)
                catalogue.publish()

    def files(out):
        paths = (path for path in out.rglob("*") if path.is_file() and path.name != ".lock")
        return {path.relative_to(out): path.read_bytes() for path in paths}

    scan(tmp_path / "clean")
    clean, rename = files(tmp_path / "clean"), os.replace
    for step in itertools.count():
        out, writes = tmp_path / str(step), itertools.count()

        def replace_or_stop(source, target, step=step, writes=writes):
            if next(writes) != step:
                return rename(source, target)
            if july_first:
                raise OSError(errno.ENOSPC, "No space left on device")
            os.link(source, f"{source}"[:-16] + "deadbeef.partial")  # A kill leaves the half-written file.
            raise Killed

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_or_stop)
            try:
                scan(out)
                break
            except (Killed, OSError):
                look(out)
        scan(out)
        assert files(out) == clean, step
    assert step > 15
