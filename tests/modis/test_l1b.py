import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyhdf.SD import SD, SDS

from cloudtracks.composites.scene import read_composite
from cloudtracks.errors import GranuleError
from cloudtracks.modis.l1b import EMISSIVE, open_l1b
from cloudtracks.modis.names import GranuleName
from tests.granules import plant

BANDS = ("1", "2", "20", "31", "32", "33")


@pytest.fixture(scope="module")
def granule():
    return plant([], scans=3).granule()


def repacked(granule, folder, *options):
    if not shutil.which("hrepack"):
        pytest.skip("needs hrepack, from hdf4-tools")
    plain, path = granule.write(folder / "plain", compress=False), folder / granule.name.filename
    subprocess.run(["hrepack", "-i", plain, "-o", path, *options], check=True, capture_output=True)
    return path


def assert_reads(path, granule):
    with open_l1b(path) as read:
        for band in BANDS:
            assert np.array_equal(read.band(band).counts, granule.counts[band])
        assert np.array_equal(read.swath.lat, granule.swath.lat)


@pytest.mark.parametrize("chunk", ["1x10x1354", "2x7x500", "16x30x1354"])
def test_deflated_chunks_are_read_without_the_hdf4_library(granule, tmp_path, monkeypatch, chunk):
    path = repacked(granule, tmp_path, "-t", "*:GZIP 4", "-c", f"{EMISSIVE}:{chunk}", "-c", "Latitude:2x100")
    monkeypatch.delattr(SDS, "get")
    assert_reads(path, granule)


@pytest.mark.parametrize("options", [("-t", "*:NONE"), ("-t", "*:RLE"), ("-c", f"{EMISSIVE}:1x10x1354")])
def test_other_layouts_are_read_too(granule, tmp_path, options):
    assert_reads(repacked(granule, tmp_path, *options), granule)


@pytest.mark.parametrize("chunked", [False, True])
def test_damage_inside_compressed_data_never_gives_a_wrong_answer(granule, tmp_path, chunked):
    options = ("-t", "*:GZIP 4", "-c", f"{EMISSIVE}:1x10x1354")
    path = repacked(granule, tmp_path, *options) if chunked else granule.write(tmp_path)
    good, expected, refused = path.read_bytes(), read_composite(path), 0
    # Only where the bytes are dense: damage to the file's own tables can crash the HDF4 library.
    dense = [at for at in range(0, len(good) - 512, 512) if len(set(good[at : at + 512])) > 200]
    for at in np.random.default_rng(0).choice(dense, 25) + 256:
        path.write_bytes(good[:at] + bytes([good[at] ^ 0x55]) + good[at + 1 :])
        try:
            assert np.array_equal(read_composite(path), expected)
        except GranuleError as error:
            assert f"{path.name} is damaged inside" in str(error)
            refused += 1
    assert refused >= 5


def test_pixels_of_unusable_uncertainty_are_gaps(granule, tmp_path):
    path = granule.write(tmp_path, compress=False)
    file = SD(str(path), 2)
    file.select(f"{EMISSIVE}_Uncert_Indexes")[10:11, 5:6, 0:4] = np.full((1, 1, 4), 15, "u1")
    file.end()
    assert np.argwhere(~read_composite(path).any(axis=2)).tolist() == [[5, column] for column in range(4)]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: b"", "is empty"),
        (lambda good: b"\n<!DOCTYPE html><html>Earthdata Login</html>", "login page"),
        (lambda good: good[: len(good) // 2], "truncated or damaged"),
        (lambda good: b"\x89HDF\r\n\x1a\n" + good, "truncated or damaged"),
        (lambda good: b"PK" + good, "not an HDF4 or netCDF-4 file"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(granule, tmp_path, spoil, cause):
    path = granule.write(tmp_path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(GranuleError, match=f"{path.name} .*{cause}"):
        read_composite(path)


def test_real_files_of_other_products_are_refused(real_data):
    paths = list((real_data / "modis" / "other-products").iterdir())
    assert len(paths) == 3
    for path in paths:
        with pytest.raises(GranuleError, match=f"{path.name} .*1 km Level 1B granule"):
            read_composite(path)


@given(st.sampled_from(["MOD021KM", "MYD021KM"]), st.integers(0, 3_000_000))
def test_names_round_trip_in_any_letter_case(product, step):
    start = datetime(2000, 1, 1, tzinfo=UTC) + timedelta(minutes=5 * step)
    name = GranuleName(product, start, "061", "2018059014343")
    assert GranuleName.parse(name.filename) == GranuleName.parse(name.filename.lower()) == name


@pytest.mark.parametrize("text", ["notes.hdf", "MOD021KM.A2015366.0000.061", "MOD021KM.A2016178.2460.061"])
def test_impossible_names_are_not_parsed(text):
    assert GranuleName.parse(text) is None
