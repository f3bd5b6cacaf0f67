import logging
import shutil
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.granules import fill_other_bands, rechunk
from cloudtracks.catalogue.records import Record
from cloudtracks.earthdata import ranges
from cloudtracks.earthdata.retry import RetryPolicy
from cloudtracks.earthdata.search import search
from cloudtracks.errors import CloudtracksError, GranuleError, GranuleMissing
from cloudtracks.modis.formats.hdf4 import Hdf4File
from cloudtracks.modis.formats.hdf4_ranges import RemoteElements
from cloudtracks.modis.l1b import open_l1b
from cloudtracks.modis.names import COLLECTIONS
from cloudtracks.modis.recipes import BANDS, DEFAULT_RECIPE
from cloudtracks.regions import parse_region
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.scan.download import DISTRUSTED, Downloader
from cloudtracks.scan.estimate import estimate
from cloudtracks.scan.granule import GranuleResult
from cloudtracks.simulate.archive import BUCKET
from cloudtracks.simulate.granules import SATURATED
from tests import s3
from tests.granules import DAY, NOON, name_at, plant, plume, table
from tests.modis.large_chunks import in_large_chunks

CORNERS = [(-152, 28), (-128, 28), (-128, 32), (-152, 32)]
needs_hrepack = pytest.mark.skipif(not shutil.which("hrepack"), reason="needs hrepack, from hdf4-tools")


@pytest.fixture(scope="module")
def granule():
    granule = plant([plume((-120, 30), (0, 120), (110, 225))], scans=30).granule()
    granule.counts["2"][40:60, 100:300] = SATURATED
    return fill_other_bands(granule, np.random.default_rng(0))


@pytest.fixture(scope="module")
def plain(granule, tmp_path_factory):
    return granule.write(tmp_path_factory.mktemp("plain"), compress=False)


@pytest.fixture(scope="module")
def hdf4(plain, tmp_path_factory):
    if not shutil.which("hrepack"):
        pytest.skip("needs hrepack, from hdf4-tools")
    rechunk(plain, path := tmp_path_factory.mktemp("chunked") / plain.name)
    return path


@pytest.fixture(scope="module")
def netcdf(granule, tmp_path_factory):
    return replace(granule, name=replace(granule.name, collection="007")).write(tmp_path_factory.mktemp("nc"))


class Impatient(ScanSettings):
    @property
    def policy(self):
        return RetryPolicy(2, 10, 0)


class Client:
    """A downloader whose computing is to read the bands and compare them with the simulated ones."""

    def __init__(self, archive, granule, scratch):
        self.archive, self.granule, self.scratch = archive, granule, scratch

    def start(self, path, compared=False, **settings):
        self.archive.add(path, CORNERS)
        collection = "7" if path.suffix == ".nc" else "6.1"
        days, region = (NOON.date(), NOON.date()), parse_region("ne-pacific")
        [self.remote] = search("terra", *days, region, self.archive.token, collection=collection)
        settings = Impatient(out=self.scratch, start=DAY, end=DAY, **settings)
        self.downloader = Downloader(
            settings, DEFAULT_RECIPE, self.archive.token, self.scratch, self, threading.Event()
        )
        if compared:
            assert self.get().compared == 1
        self.archive.requests.clear()
        self.archive.sent.clear()

    def call(self, function, *arguments):
        return function(*arguments)

    def get(self):
        result = self.downloader.scan(self.remote, self.compute)
        assert not list(self.scratch.iterdir())
        self.status = result.record.granule["status"]
        return result.transfers

    def compute(self, path):
        try:
            with open_l1b(path) as read:
                if read.is_dark:
                    return GranuleResult(Record({"status": "night"}))
                for band in BANDS[DEFAULT_RECIPE]:
                    expected = self.granule.counts[band]
                    assert np.array_equal(read.band(band).counts, np.where(expected > 32767, 65535, expected))
                assert read.band("31").offset == pytest.approx(1577.34)
                assert np.array_equal(read.swath.lon, self.granule.swath.lon)
        except GranuleError:
            return GranuleResult(Record({"status": "failed"}))
        return GranuleResult(Record({"status": "ok"}))


@pytest.fixture
def client(archive, granule, tmp_path):
    (tmp_path / "scratch").mkdir()
    return Client(archive, granule, tmp_path / "scratch")


@pytest.mark.parametrize("kind", ["hdf4", "netcdf"])
def test_the_first_granule_is_read_both_ways_and_the_rest_by_range(client, archive, request, kind):
    path = request.getfixturevalue(kind)
    client.start(path, compared=True)
    transfers = client.get()
    assert (client.status, transfers.by_range, transfers.whole, transfers.compared) == ("ok", 1, 0, 0)
    # The search costs the same in a small file as in a full one, where the share is a fifth.
    assert transfers.bytes == archive.sent[path.name] < 0.4 * path.stat().st_size
    assert archive.downloads == [path.name]
    redirected, *direct = archive.requests
    assert "authorization" in redirected.headers and len(direct) == transfers.requests < 60
    assert all(r.path.startswith("/signed/") and "authorization" not in r.headers for r in direct)


@pytest.mark.parametrize("by_rows", [False, True])
def test_collection_7_in_a_few_large_chunks(client, netcdf, tmp_path, monkeypatch, by_rows):
    monkeypatch.setattr("cloudtracks.modis.formats.windows._MAX_REQUEST_BYTES", 1_000_000)
    path = in_large_chunks(netcdf, tmp_path / netcdf.name, by_rows)
    assert client.compute(path).record.granule["status"] == "ok"
    client.start(path, compared=True)
    sizes, compute = [], client.compute
    client.compute = lambda extract: sizes.append(extract.stat().st_size) or compute(extract)
    transfers = client.get()
    assert (client.status, transfers.by_range, transfers.whole) == ("ok", 1, 0)
    assert sizes[0] < transfers.bytes < 0.6 * path.stat().st_size
    assert (
        max(np.ptp(list(map(int, r.headers["range"][6:].split("-")))) for r in client.archive.requests) < 1e6
    )


@pytest.mark.parametrize(("collection", "share"), [("6.1", 0.2), ("7", 0.47)])
def test_a_dry_run_knows_each_collections_share(archive, tmp_path, collection, share):
    path = tmp_path / replace(name_at(), collection=COLLECTIONS[collection]).filename
    path.write_bytes(bytes(10**7))
    archive.add(path, CORNERS)
    settings = ScanSettings(
        out=tmp_path / "out", start=DAY, end=DAY, regions="ne-pacific", collection=collection
    )
    assert estimate(settings).fetch_bytes == round(share * 1e7)


def test_without_the_hdf4_library(client, hdf4, plain, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyhdf", None)
    client.start(hdf4, compared=True)
    assert (client.get().by_range, client.status) == (1, "ok")
    assert client.compute(plain).record.granule["status"] == "ok"
    (cut := tmp_path / hdf4.name).write_bytes(hdf4.read_bytes()[:100_000])
    with pytest.raises(GranuleError, match="or install pyhdf"), open_l1b(cut):
        pass


def test_a_listing_without_a_size_is_read_by_range(client, hdf4):
    client.start(hdf4)
    client.remote = replace(client.remote, size=None)
    assert (client.get().by_range, client.status) == (1, "ok")


@needs_hrepack
@pytest.mark.slow
@pytest.mark.parametrize(
    ("chunk", "tie_rows", "by_range"),
    [
        ("1x10x1354", 0, 1),
        ("1x7x500", 16, 1),
        ("1x20x1354", 60, 1),
        ("2x10x677", 32, 1),
        ("2x300x1354", 32, 0),
    ],
)
def test_other_chunkings_give_the_same_bands(client, plain, tmp_path, chunk, tie_rows, by_range):
    rechunk(plain, path := tmp_path / plain.name, chunk, tie_rows)
    client.start(path)
    transfers = client.get()
    assert (client.status, transfers.by_range, transfers.whole) == ("ok", by_range, 1 - by_range)


def test_unchunked_bands_are_fetched_whole_at_little_extra_cost(client, plain):
    client.start(plain)
    transfers = client.get()
    assert (client.status, transfers.fallbacks) == ("ok", {ranges.LAYOUT: 1})
    assert transfers.bytes < 1.1 * plain.stat().st_size
    assert "1 whole (1 because the file has another layout)" in str(transfers)


def test_a_server_without_ranges_and_the_whole_files_setting(client, archive, hdf4):
    client.start(hdf4, whole_files=True)
    assert (client.get().requests, client.status) == (1, "ok")
    archive.ranges = False
    client.start(hdf4)
    assert (client.get().fallbacks, client.status) == ({ranges.NO_RANGES: 1}, "ok")


def test_a_file_that_changes_midway_is_fetched_whole(client, archive, hdf4, monkeypatch):
    client.start(hdf4)
    groups = RemoteElements.groups
    monkeypatch.setattr(RemoteElements, "groups", lambda self: hdf4.touch() or groups(self))
    assert (client.get().fallbacks, client.status) == ({ranges.CHANGED: 1}, "ok")


@pytest.mark.parametrize("kind", ["hdf4", "netcdf"])
def test_passing_faults_are_survived(client, archive, request, kind):
    client.start(path := request.getfixturevalue(kind), compared=True)
    archive.fail(path.name, "truncate", times=1)
    archive.storm(["429", "502"], times=3, every=9)
    client.get()
    assert client.status == "ok"


def test_damage_in_transit_ends_in_the_whole_file_and_its_checksum(client, archive, hdf4):
    client.start(hdf4, compared=True)
    archive.fail(hdf4.name, "corrupt")
    with pytest.raises(GranuleError, match="MD5 checksum"):
        client.get()
    archive.fail(hdf4.name, "404")
    with pytest.raises(GranuleMissing):
        client.get()


def test_a_range_reader_that_is_wrong_is_caught_and_not_used_again(client, hdf4, monkeypatch):
    plane = Hdf4File.plane

    def wrong(self, name, band):
        return plane(self, name, 11 if band == 10 and self._elements.strict else band)

    monkeypatch.setattr(Hdf4File, "plane", wrong)
    client.start(hdf4)
    first, second = client.get(), client.get()
    assert (first.compared, first.fallbacks, client.status) == (1, {DISTRUSTED: 1}, "ok")
    assert (second.requests, second.fallbacks) == (1, {DISTRUSTED: 1})

    monkeypatch.setattr(
        Hdf4File, "plane", lambda self, name, band: plane(self, name, 11 if band == 10 else band)
    )
    client.start(hdf4)
    with pytest.raises(CloudtracksError, match="differently, so the scan stops"):
        client.get()


@needs_hrepack
def test_the_bands_of_a_dark_granule_are_not_fetched(client, granule, tmp_path):
    swath = replace(granule.swath, solar_zenith=granule.swath.solar_zenith * 0 + 85)
    dark = replace(granule, swath=swath).write(tmp_path / "plain", compress=False)
    rechunk(dark, path := tmp_path / dark.name)
    client.start(path)
    assert client.get().bytes < 0.06 * path.stat().st_size and client.status == "night"


@pytest.mark.slow
def test_ranges_and_collection_7_give_the_catalogue_of_whole_files(archive, hdf4, netcdf, tmp_path):
    for path in (hdf4, netcdf):
        archive.add(path, CORNERS)
    found = []
    for index, settings in enumerate([{"whole_files": True}, {}, {"collection": "7"}]):
        out = tmp_path / str(index)
        summary = scan(ScanSettings(start=DAY, end=DAY, regions="ne-pacific", out=out, workers=1, **settings))
        assert ("1 by byte range (1 checked" in str(summary)) == (index > 0)
        found.append(table(out, "tracks"))
    assert len(found[0]) and found[0].equals(found[1]) and found[0].equals(found[2])
    assert table(out, "granules").source.tolist() == [netcdf.name]
    assert '"collection": "7"' in (out / "catalogue.json").read_text()
    assert name_at().version < replace(name_at(), collection="007").version


@pytest.mark.slow
def test_s3_is_read_directly_with_credentials_that_are_renewed(
    client,
    archive,
    hdf4,
    s3_server,
    monkeypatch,
    caplog,
):
    bucket = s3._client(s3_server)
    bucket.create_bucket(Bucket=BUCKET)
    bucket.put_object(Bucket=BUCKET, Key=f"MOD021KM/{hdf4.name}", Body=hdf4.read_bytes())
    monkeypatch.setenv("CLOUDTRACKS_S3_URL", s3_server)
    archive.s3_keys = s3.KEY, s3.SECRET, ""

    def issued():
        assert {request.path for request in archive.requests} <= {"/s3credentials"}
        return len(archive.requests)

    client.start(hdf4, compared=True, access="s3")
    assert (client.get().by_range, client.status, issued()) == (1, "ok", 0)

    archive.s3_lifetime_s = 0
    client.start(hdf4, access="s3")
    assert client.get().requests == issued() > 10

    archive.s3_keys, archive.s3_lifetime_s = ("revoked", "secret-key", "session-token"), 3600
    client.start(hdf4, access="s3")
    caplog.set_level(logging.DEBUG)
    with pytest.raises(GranuleError, match="only from inside AWS us-west-2") as caught:
        client.get()
    assert "session-token" not in caplog.text + str(caught.value) and "secret-key" not in caplog.text
    archive.s3_keys = s3.KEY, s3.SECRET, ""
    assert (client.get().by_range, client.status) == (1, "ok")


def test_a_stand_in_search_never_leads_to_the_real_bucket(client, netcdf):
    with pytest.raises(CloudtracksError, match="set CLOUDTRACKS_S3_URL"):
        client.start(netcdf, access="s3")
