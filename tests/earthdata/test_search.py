import json
import pickle
from datetime import UTC, date, datetime

import pytest
import shapely

from cloudtracks.earthdata.search import read_record, search
from cloudtracks.errors import CloudtracksError, CredentialsError, SearchError
from cloudtracks.regions import Region, parse_region
from cloudtracks.simulate.archive_server import Reply

DAY = date(2016, 6, 26)


@pytest.fixture
def find(archive, quick):
    def find(region="ne-pacific", start=DAY, end=DAY, platform="aqua"):
        region = parse_region(region) if isinstance(region, str) else region
        return search(platform, start, end, region, archive.token, quick)

    return find


@pytest.fixture
def five(archive, add):
    archive.page_size = 2
    return [add(f"MYD021KM.A2016178.21{minute}.061.2018059014343").name for minute in range(10, 35, 5)]


@pytest.fixture
def answer_with(serve, monkeypatch):
    """Point the search at a server that ignores filters and always sends this body."""

    def answer_with(body):
        content = body if isinstance(body, bytes) else json.dumps({"hits": len(body), "items": body}).encode()
        monkeypatch.setenv("CLOUDTRACKS_CMR_URL", serve(lambda request: Reply(200, content)) + "/search/")

    return answer_with


def item(filename, **umm):
    return {"umm": {"DataGranule": {"Identifiers": [{"Identifier": filename}]}, **umm}}


def names(granules):
    return [granule.filename for granule in granules]


def test_query_and_record(archive, add, find):
    path = add(night=True)
    [granule] = find()
    assert archive.requests[0].query == {
        "short_name": "MYD021KM",
        "version": "6.1",
        "temporal": "2016-06-26T00:00:00Z,2016-06-26T23:59:59Z",
        "bounding_box": "-180.0,15.0,-110.0,60.0",
        "page_size": "1000",
    }
    assert (granule.filename, granule.size, granule.night) == (path.name, 40_000, True)
    assert granule.footprint.bounds == pytest.approx((-140, 25, -118, 43.53), abs=0.01)
    assert pickle.loads(pickle.dumps(granule)) == granule


def test_both_days_count_and_granules_go_by_start_time(add, find):
    times = ["177.2355", "178.0000", "208.2355", "209.0000", "220.2355", "221.0000"]
    listed = [add(f"MYD021KM.A2016{time}.061.2018059014343").name for time in times]
    assert names(find(end=date(2016, 8, 7))) == listed[1:-1]


def test_newest_production_of_the_right_platform_and_collection(add, find):
    newest = add("MYD021KM.A2016178.2130.061.2020001000000")
    add("MYD021KM.A2016178.2130.061.2018059014343")
    add("MYD021KM.A2016178.2135.006.2016179000000")
    terra = add("MOD021KM.A2016178.1900.061.2018059014343")
    assert names(find()) == [newest.name]
    assert names(find(platform="terra")) == [terra.name]


def test_granule_across_180_is_found_once(add, find):
    path = add(footprint=[(170, 30), (-168, 30), (-168, 48), (170, 48)])
    assert names(find("175,35,-175,40")) == names(find("nw-pacific")) == [path.name]
    assert find("-20,35,20,40") == []


def test_polygon_region_drops_clear_misses_but_minds_great_circles(add, find):
    # The northern edge joins corners at 68°N and reaches 71.7°N between them.
    bulging = add("MYD021KM.A2016178.2100.061", [(-160, 55), (-110, 55), (-100, 68), (-170, 68)])
    add("MYD021KM.A2016178.2105.061", [(-110, 25), (-90, 25), (-90, 43), (-110, 43)])
    hook = shapely.union_all([shapely.box(-179, 20, -178, 80), shapely.box(-179, 71, -80, 80)])
    assert names(find(Region("hook", hook))) == [bulging.name]


def test_short_pages_are_not_the_end(archive, five, find):
    assert (names(find()), len(archive.requests)) == (five, 3)
    archive.fail_search("short-page")
    assert (names(find()), len(archive.requests)) == (five, 3 + 5)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("lost-items", "counted 5 granules but listed 2"),
        ("no-cursor", "counted 5 granules but listed 2"),
        ("timed-out", "timed out"),
        ("429", "HTTP 429"),
        ("500", "HTTP 500"),
    ],
)
def test_faults_are_retried_and_then_reported(archive, five, find, fault, cause):
    archive.fail_search(fault, times=1)
    assert names(find()) == five
    archive.fail_search(fault)
    with pytest.raises(SearchError, match=f"{cause}.*tried 3 times"):
        find()
    archive.heal()
    assert names(find()) == five


def test_expired_token_stops_at_once(archive, find):
    archive.expire_token()
    with pytest.raises(CredentialsError, match="EARTHDATA_TOKEN"):
        find()
    assert len(archive.requests) == 1


def test_reversed_days(find):
    with pytest.raises(CloudtracksError, match="after the end day"):
        find(start=date(2016, 6, 27))


@pytest.mark.parametrize("body", [b"<html>Down for maintenance</html>", b'{"hits": 1}', b"[]"])
def test_an_answer_that_is_not_a_list_is_not_zero_granules(find, answer_with, body):
    answer_with(body)
    with pytest.raises(SearchError, match="not a list of granules"):
        find()


def test_ignored_filters_are_applied_here(find, answer_with):
    wanted = "MYD021KM.A2016178.2130.061.2018059014343.hdf"
    misfiled = "MYD03.A2016178.2135.061.2018059014343.hdf"
    others = ["MOD021KM.A2016178.2130.061", "MYD021KM.A2016179.2130.061", "MYD021KM.A2016178.2140.061.NRT"]
    others += ["MYD021KM.A2016178.2145.007", "MYD35_L2.A2016178.2150.061"]
    items = [item(f"{stem}.hdf") for stem in others]
    answer_with([item(misfiled, CollectionReference={"ShortName": "MYD021KM"}), item(wanted), *items])
    assert names(find()) == [wanted, misfiled]


def test_malformed_records_neither_hide_others_nor_vanish(find, answer_with, caplog):
    link = "https://example.org/MYD021KM.A2016178.2140.061.hdf"
    broken_ring = {"HorizontalSpatialDomain": {"Geometry": {"GPolygons": [{"Boundary": {"Points": [{}]}}]}}}
    rough_size = {"ArchiveAndDistributionInformation": [{"Size": 0.04, "SizeUnit": "MB"}]}
    answer_with(
        [
            {"meta": {"concept-id": "G1-LAADS"}, "umm": None},
            item("MYD021KM.A2016178.2130.061.hdf", RelatedUrls="none", SpatialExtent=broken_ring),
            item(None, TemporalExtent={"RangeDateTime": {"BeginningDateTime": "2016-06-26T21:35:00Z"}}),
            {"umm": {"RelatedUrls": [{"Type": "GET DATA", "URL": link}], "DataGranule": rough_size}},
        ]
    )
    found = [(granule.name.start.minute, granule.url, granule.size, granule.footprint) for granule in find()]
    assert found == [(30, None, None, None), (35, None, None, None), (40, link, None, None)]
    assert "G1-LAADS" in caplog.text


def test_recorded_record_without_a_checksum(real_data):
    [recorded] = json.loads((real_data / "cmr/MYD021KM_c6_one_granule.umm_json.json").read_bytes())["items"]
    granule = read_record(recorded, "MYD021KM")
    assert granule.name.start == datetime(2019, 2, 20, 4, 30, tzinfo=UTC)
    assert granule.url.endswith("/MYD021KM/2019/051/MYD021KM.A2019051.0430.006.2019051235515.hdf")
    assert (granule.size, granule.checksum, granule.night) == (69035465, None, True)
    assert granule.footprint.contains(shapely.Point(-20, 68))


def test_recorded_pages(real_data, serve, monkeypatch, find):
    replies = json.loads((real_data / "cmr/MOD02QKM_c61_paged_b.json").read_bytes())[:2]
    cursor = replies[0]["response_headers"]["CMR-Search-After"]
    pages = {None: replies[0], cursor: replies[1]}

    def replay(request):
        page = pages[request.headers.get("cmr-search-after")]
        body = json.dumps(page["body"]).replace("MOD02QKM", "MOD021KM")
        # The recording stops after the first few of 1.4 million granules.
        return Reply(200, body.encode(), page["response_headers"] | {"CMR-Hits": "4"})

    monkeypatch.setenv("CLOUDTRACKS_CMR_URL", serve(replay) + "/search/")
    found = find("-180,-90,180,90", date(2000, 2, 24), date(2000, 2, 24), "terra")
    assert [granule.name.start.minute for granule in found] == [5, 10, 15, 20]
    first = found[0]
    assert (first.size, first.night) == (27984421, False)
    assert first.checksum == ("MD5", "f354ac721cb0f66e1da78b420e734c6a")
    assert first.url.startswith("https://data.laadsdaac.earthdatacloud.nasa.gov/prod-lads/")
    assert first.footprint.contains(shapely.MultiPoint([(179, 80), (-179, 80), (0, 89.9)]))
