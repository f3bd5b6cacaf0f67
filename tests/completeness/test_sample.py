"""The sample of a long record, from a ledger alone."""

from datetime import timedelta

import pyarrow as pa
import pytest

from cloudtracks.analysis import Selection
from cloudtracks.analysis.completeness.sample import Sample
from cloudtracks.catalogue.layout import public_file
from cloudtracks.catalogue.parquet_files import write_parquet
from cloudtracks.catalogue.schemas import GRANULES, PLANTED
from cloudtracks.formats import METHOD
from cloudtracks.measure.planting_plan import PLANTING
from tests.drawn import ABOUT
from tests.granules import NOON


def scanned(folder, year, month, count=1000, **changes):
    start = NOON.replace(year=year, month=month, day=1)
    usual = {"platform": "terra", "status": "ok", "method": METHOD, "n_scans": 203, "low_cloud_km2": 4e6}
    rows = [
        {"granule_id": f"{year}.{month}.{n}", "source": "old", "time": start + timedelta(minutes=5 * n)}
        | usual
        | changes
        for n in range(count)
    ]
    write_parquet(
        pa.Table.from_pylist(rows, GRANULES), public_file(folder, "granules", f"terra-{start:%Y-%m}")
    )


def plant(folder, effort=1, **changes):
    granules = Sample.of(Selection(folder), effort).granules
    for partition, own in granules.groupby("partition"):
        usual = {"l1b_method": METHOD, "l1b_n_scans": 203, "model_id": ABOUT.model.id, "planting": PLANTING}
        rows = [
            {"granule_id": row.granule_id, "l1b_source": row.source, "round": n, "contrast": 0.1}
            | usual
            | changes
            for row in own[own.due > 0].itertuples()
            for n in range(row.due)
        ]
        write_parquet(pa.Table.from_pylist(rows, PLANTED), public_file(folder, "planted", partition))


def lacking(folder):
    sample = Sample.of(Selection(folder))
    return sample.lacking(pa.array(sample.granules.granule_id, pa.string()))


@pytest.fixture
def folder(tmp_path):
    ABOUT.write(tmp_path)
    for year in (2019, 2020):
        for month in (6, 7):
            scanned(tmp_path, year, month)
    return tmp_path


def test_it_is_the_same_share_of_each_month_and_more_effort_adds_to_it(folder):
    usual, more = (Sample.of(Selection(folder), effort).granules for effort in (1, 3))
    assert usual.groupby("partition").due.sum().tolist() == [15] * 4
    assert more.due.sum() == 180 and (more.due >= usual.due).all()
    plant(folder, 3)
    tracks = Sample.of(Selection(folder)).tracks()
    assert len(tracks) == 180 and tracks["rate"].to_numpy() == pytest.approx(0.045, abs=0.001)


def test_a_small_catalogue_is_planted_in_several_times(tmp_path):
    ABOUT.write(tmp_path)
    for year in range(2015, 2022):
        scanned(tmp_path, year, 6, count=5, low_cloud_km2=7e5)
    assert set(Sample.of(Selection(tmp_path)).granules.due) == {8, 9}


def test_it_does_not_stand_for_what_was_scanned_afterwards(folder):
    plant(folder)
    assert lacking(folder) == []
    scanned(folder, 2020, 8, count=300)
    scanned(folder, 2021, 1, count=2)
    assert lacking(folder) == [2020, 2021]
    plant(folder)
    scanned(folder, 2019, 6, source="reprocessed")
    assert lacking(folder) == [2019]


@pytest.mark.parametrize(
    "then", [{"planting": 0}, {"l1b_method": 1}, {"l1b_n_scans": 9}, {"model_id": "other"}]
)
def test_rows_that_were_made_otherwise_do_not_count(folder, then):
    plant(folder, **then)
    assert lacking(folder) == [2019, 2020] and not len(Sample.of(Selection(folder)).tracks())
