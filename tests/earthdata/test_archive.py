import earthaccess
import pytest
import requests


def test_earthaccess_reads_the_stand_in(archive, add):
    archive.page_size = 2
    across = [(170, 30), (-168, 30), (-168, 48), (170, 48)]
    paths = [add(f"MYD021KM.A2016178.21{minute}.061", across) for minute in (10, 15, 20)]
    add("MYD021KM.A2016178.2125.061")
    query = earthaccess.DataGranulesQuery().mode(archive.cmr_url)
    query.short_name("MYD021KM").version("6.1").bounding_box(175, 35, -175, 40)
    assert query.hits() == 3
    assert [found.data_links()[0].rpartition("/")[2] for found in query.get()] == [
        path.name for path in paths
    ]


def test_downloads_need_the_token_and_serve_ranges(archive, add):
    path = add()
    url = archive.cmr_url.replace("/search/", f"/data/{path.name}")
    assert requests.get(url, timeout=10).status_code == 401
    reply = requests.get(
        url, headers={"Authorization": f"Bearer {archive.token}", "Range": "bytes=4-9"}, timeout=10
    )
    assert (reply.history[0].status_code, reply.status_code) == (303, 206)
    assert reply.content == path.read_bytes()[4:10]


def test_misspelt_fault_is_refused(archive, add):
    with pytest.raises(ValueError, match="unknown fault"):
        archive.fail(add().name, "stal")
