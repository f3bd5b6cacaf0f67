"""The report, in a real browser."""

import shutil

import pytest

from cloudtracks.analysis import report
from cloudtracks.demo.history import History
from cloudtracks.demo.history_catalogue import write_history
from tests.drawn import ABOUT, line, publish, record, scenes

pytestmark = pytest.mark.slow
MARKUP = "</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def visit():
    """Open a page from its file. It must ask for nothing else, and raise no error."""
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    quiet += ["--no-first-run", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet, timeout=120_000)
        page, requests, errors = browser.new_page(offline=True), [], []
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))

        def visit(path):
            page.goto(path.as_uri())
            page.locator("#shown:not(:empty)").wait_for()
            return page

        yield visit
        browser.close()
    assert not errors and len([url for url in requests if not url.startswith("data:")]) == 1


def in_view(page):
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    return int(page.inner_text("#shown").split()[0].replace(",", ""))


def test_the_page_shows_the_change_and_its_map_zooms_and_moves(visit, run, tmp_path, monkeypatch):
    write_history(tmp_path / "record", History(years=range(2018, 2022), months=[7]))
    monkeypatch.setattr(report, "MAP_TRACKS", 500)
    assert run("report", tmp_path / "record", "--out", tmp_path / "a.html")[0] == 0
    page = visit(tmp_path / "a.html")
    printed = run("stats", tmp_path / "record", "--compare", "2020-01-01")[1].splitlines()[3]
    assert page.locator("tbody tr").first.inner_text().split() == printed.split()
    assert (
        page.evaluate("[...document.querySelectorAll('figure img')].map((i) => i.naturalWidth > 900)")
        == [True] * 6
    )
    assert "random sample of 500" in page.inner_text("body") and in_view(page) == 500

    page.click("#zoom-in")
    closer = in_view(page)
    page.hover("#map")
    page.mouse.wheel(0, -300)
    page.wait_for_timeout(300)
    assert 0 < in_view(page) < closer < 500
    box = page.locator("#map").bounding_box()
    for _ in range(6):
        page.mouse.move(box["x"] + 10, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 900, box["y"] + 100)
        page.mouse.up()
    assert in_view(page) == 0
    page.click("#reset")
    page.select_option("#year", "2021")
    assert 0 < in_view(page) < 250


def test_a_click_names_a_track_and_the_catalogues_text_stays_text(visit, tmp_path):
    about = ABOUT.model_copy(
        update={"model": ABOUT.model.model_copy(update={"id": MARKUP, "trained_on": MARKUP})}
    )
    publish(tmp_path / "one", record(scenes(lon=180)[0], line((577, 120), (777, 120))), about=about)
    report.write_report(tmp_path / "one", tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    page.click("#map")
    assert "MOD021KM.A2016182.2355.001" in page.inner_text("#picked") and "score 0.9" in page.inner_text(
        "#picked"
    )
    assert MARKUP in page.inner_text("#model") and page.title() == "SIMULATED Ship tracks: one"


def test_an_empty_catalogue_has_a_report_too(visit, tmp_path):
    report.write_report(publish(tmp_path / "empty"), tmp_path / "a.html")
    assert visit(tmp_path / "a.html").inner_text("#count") == "no granule has been scanned"
