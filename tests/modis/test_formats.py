import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyhdf.SD import SD

from benchmarks.granules import fill_other_bands, rechunk
from cloudtracks.composites.scene import read_composite
from cloudtracks.errors import CloudtracksError, GranuleError
from cloudtracks.modis.extracts import matches_whole
from cloudtracks.modis.formats.hdf4 import Hdf4File
from cloudtracks.modis.formats.hdf4_elements import LocalElements
from cloudtracks.modis.formats.netcdf import GROUPS
from cloudtracks.modis.formats.windows import joined, missing
from cloudtracks.modis.l1b import EMISSIVE, open_l1b
from cloudtracks.modis.names import parse_collection
from cloudtracks.modis.recipes import BANDS
from tests.granules import plant
from tests.modis.fuzz_ranges import read_by_range
from tests.modis.real_layout import real_map, write_real_layout

needs_hrepack = pytest.mark.skipif(not shutil.which("hrepack"), reason="needs hrepack, from hdf4-tools")


def test_real_hdf4_files_are_read_as_the_library_reads_them(real_data):
    images = 0
    for path in (real_data / "modis" / "other-products").glob("*_L2.*"):
        library = SD(str(path))
        with path.open("rb") as file:
            ours = Hdf4File(LocalElements(file))
            assert all(ours.attribute(name) == value for name, value in library.attributes().items())
            for name, (_, shape, _, _) in library.datasets().items():
                data = library.select(name)
                assert vars(ours.describe(name)) == {"shape": list(shape), "attributes": data.attributes()}
                if len(shape) == 2 and not data.checkempty():
                    assert np.array_equal(ours.read(name, None), data.get())
                    images += 1
    assert images > 20


@needs_hrepack
@pytest.mark.slow
@pytest.mark.parametrize("dark_scans", [0, 100])
def test_the_real_layout_takes_a_quarter_of_the_bytes_and_100_requests(real_data, tmp_path, dark_scans):
    arrays = real_map(real_data)
    for name, *_, places in arrays:
        if "RefSB" in name and len(places) > 1:
            places[:] = [
                (at, 50 if n % 204 < dark_scans else length) for n, (at, length) in enumerate(places)
            ]
    offsets = write_real_layout(arrays, path := tmp_path / "granule.hdf")
    if not dark_scans:
        assert np.abs(np.array(offsets) - [at for *_, places in arrays for at, _ in places]).max() < 2000
    whole = path.read_bytes()
    for bands in set(BANDS.values()):
        asked = []

        def fetch(start, stop, asked=asked):
            asked.append(stop - start)
            return whole[start:stop]

        read_by_range(fetch, len(whole), tmp_path / "extract", bands)
        print(f"bands {bands}: {sum(asked) / len(whole):.1%} of {len(whole):,} bytes, {len(asked)} requests")
        assert sum(asked) <= 0.25 * len(whole) and len(asked) <= 100
        assert matches_whole(tmp_path / "extract", path)


@needs_hrepack
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_damage_is_refused_within_limits_and_never_gives_wrong_counts(tmp_path):
    granule = fill_other_bands(plant([], scans=20).granule(), np.random.default_rng(0))
    rechunk(granule.write(tmp_path, compress=False), path := tmp_path / "chunked")
    command = [sys.executable, "-m", "tests.modis.fuzz_ranges", path, "600"]
    results = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert "WRONG" not in results and results["refused"] > 100 and results["right"] > 50


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """One granule in collections 6.1 and 7."""
    granule, folder = plant([], scans=3).granule(), tmp_path_factory.mktemp("twins")
    return granule.write(folder), replace(granule, name=replace(granule.name, collection="007")).write(folder)


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"chunks": (4, 7, 500), "compression": 1},
        {"chunks": (1, 30, 1354), "compression": 4, "shuffle": True, "dtype": ">u2"},
        {"chunks": (1, 10, 1354), "compression": 4, "fletcher32": True},
    ],
)
def test_collection_7_gives_the_same_picture_however_it_is_stored(twins, tmp_path, storage):
    path = shutil.copy(twins[1], tmp_path / "renamed.nc")
    with h5py.File(path, "r+") as file:
        old = file[GROUPS[0]].pop(EMISSIVE)
        file[GROUPS[0]].create_dataset(EMISSIVE, data=old[:], **storage).attrs.update(old.attrs)
    assert np.array_equal(read_composite(path), read_composite(twins[0]))
    with open_l1b(path) as granule:
        assert granule.name.filename == twins[1].name and granule.simulated


def test_damaged_or_foreign_netcdf_is_named(twins, tmp_path):
    with h5py.File(twins[1]) as file:
        at = file[GROUPS[0]][EMISSIVE].id.get_chunk_info(0).byte_offset + 100
    good, path = twins[1].read_bytes(), tmp_path / twins[1].name
    for content, cause in ((good[:at] + b"??" + good[at + 2 :], "damaged inside"), (good[:at], "truncated")):
        path.write_bytes(content)
        with pytest.raises(GranuleError, match=f"{path.name} is {cause}"):
            read_composite(path)
    h5py.File(path, "w").close()
    with pytest.raises(GranuleError, match="not a whole 1 km Level 1B granule"):
        read_composite(path)


def test_collections_as_people_write_them():
    assert {parse_collection(text) for text in (6.1, "061", " C6.1", "61", "6,1", "v6.1")} == {"6.1"}
    assert {parse_collection(text) for text in (7, 7.0, "007", "c7")} == {"7"}
    with pytest.raises(CloudtracksError, match=r"use 6\.1 or 7"):
        parse_collection(6)


_spans = st.tuples(st.integers(0, 60), st.integers(1, 12)).map(lambda pair: (pair[0], sum(pair)))


@given(st.lists(_spans), _spans)
def test_what_is_missing_is_what_is_not_held(held, wanted):
    def covered(spans):
        return {at for span in spans for at in range(*span)}

    assert covered(missing(joined(held), *wanted)) == covered([wanted]) - covered(held)
