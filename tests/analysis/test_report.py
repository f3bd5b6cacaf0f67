"""The report: its words, its sample, and its page in a real browser."""

import base64
import io
import re
import shlex
import shutil
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas
import pyarrow as pa
import pytest
from PIL import Image

from cloudtracks.analysis import report
from cloudtracks.analysis import tracks as reading
from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.charts.parts import Chart, Curve, Panel
from cloudtracks.analysis.report import answer, drawing, sample
from cloudtracks.analysis.report.page import render
from cloudtracks.analysis.report.pictures import track_pictures
from cloudtracks.analysis.trends import rates
from cloudtracks.catalogue.layout import update_command
from cloudtracks.composites.groups import store_scene
from cloudtracks.composites.store import STORE, CompositeStore
from cloudtracks.demo.history import History
from cloudtracks.demo.history_catalogue import write_history
from tests.drawn import ABOUT, BEFORE_MIDNIGHT, ROWS, line, publish, record, scenes

MARKUP = "</script><img src=x onerror=\"document.title='run'\">$$x$$"
PHONE = {"viewport": {"width": 390, "height": 750}, "has_touch": True, "is_mobile": True}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
QUIET += ["--no-first-run", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
MAP = "Bokeh.documents.flatMap((d) => d.roots()).find((p) => p.renderers.some((r) => r.name == 'picked'))"
# The track of `crossing` that runs straight across 180°.
ACROSS = "MOD021KM.A2016182.2355.002"


def answer_of(path):
    return re.search('id="answer"><p>(.*?)</p>', path.read_text())[1].replace("&#39;", "'")


def test_an_empty_selection_is_told_from_an_empty_catalogue(small, tmp_path):
    for options in ({"start": 2019}, {"platforms": "aqua"}, {"regions": "0,-20,10,-10"}):
        report.write_report(small, tmp_path / "a.html", **options)
        assert answer_of(tmp_path / "a.html") == (
            "The selection is empty: none of the catalogue's granules "
            "(Terra, Apr 2016 to Jul 2016) falls in it."
        )
    report.write_report(publish(tmp_path / "empty"), tmp_path / "a.html")
    assert answer_of(tmp_path / "a.html") == "The catalogue is empty: no granule has been scanned."


def test_a_warning_does_not_name_the_catalogues_path(small):
    basis, advice = Basis.of(small), update_command(small)
    blank = dict.fromkeys(("count", "span", "granules"))
    page = render([], basis, answers=[], about=basis.description, cautions=[advice], **blank)
    assert str(small) in advice and str(small) not in page and page.count(" CATALOGUE") == 2


@pytest.mark.parametrize(
    ("verdict", "size", "said"),
    [
        ("rose", "+9%", "The rate rose after 2020-01-01: +9%."),
        ("no clear change", "+9%", "The rate shows no clear change at 2020-01-01: +9%."),
        ("fell, and fainter", "-9%", "The rate fell after 2020-01-01: -9% (verdict: fell, and fainter)."),
        ("fainter", "-9%", "The change in the rate at 2020-01-01 is -9% (verdict: fainter)."),
        ("cannot tell", "", "No change in the rate can be given at 2020-01-01 (verdict: cannot tell)."),
    ],
)
def test_the_answer_leaves_out_no_part_of_a_verdict(verdict, size, said):
    assert answer.sentence("rate", date(2020, 1, 1), verdict, size) == said


def test_months_without_looks_are_named_and_unlike_counts_are_explained(small):
    assert answer.unobserved_months(Basis.of(small, start=2016, end="2016-08")) == [
        "Months that were not observed: Jan 2016 to Mar 2016, May 2016, Aug 2016.",
        "Aqua observed nothing.",
    ]
    whole, part = Basis.of(small), Basis.of(small, regions="170,20,179.5,40")
    assert answer.why_counts_differ(whole, rates(whole), 4) == []
    [text] = answer.why_counts_differ(part, rates(part), 4)
    assert "all 4 tracks" in text and "region's edge" in text


def test_a_basis_reads_the_lines_at_its_edge_once(small, monkeypatch):
    part, asked, read_file = Basis.of(small, regions="170,20,179.5,40"), [], reading.read_file
    monkeypatch.setattr(
        reading, "read_file", lambda month, names: asked.extend(names) or read_file(month, names)
    )
    first = reading.gather(part, ["track_id"])
    assert "geometry" in asked and 0 < len(first) < 4
    asked.clear()
    assert reading.gather(part, ["track_id"]) == first and "geometry" not in asked


def test_a_sample_keeps_every_year_and_does_not_depend_on_batches(small, monkeypatch):
    """The catalogue's first three files stand for three years, with 2, 20,000 and 10,000 tracks."""
    selection = Basis.of(small)
    months = sample.track_months(selection)[:3]
    one = sample.sample_tracks(selection, 1).tracks.drop_columns("draw")

    def tracks_of(_, month, columns):
        year = months.index(month)
        times = np.datetime64(f"{2002 + year}-01-01", "us") + np.arange((2, 20_000, 10_000)[year]).astype(
            "m8[s]"
        )
        return one.take(np.zeros(len(times), int)).set_column(
            3, one.field("time"), pa.array(times, one["time"].type)
        )

    monkeypatch.setattr(sample, "tracks_of", tracks_of)
    monkeypatch.setattr(sample, "track_months", lambda _: months[::-1])
    found = sample.sample_tracks(selection, 500)
    counts = found.tracks["time"].to_pandas().dt.year.value_counts()
    assert (found.count, counts.sum(), counts[2002]) == (30_002, 500, 2)
    assert 1.5 < counts[2003] / counts[2004] < 2.7
    monkeypatch.setattr(sample, "_FILES_AT_ONCE", 1)
    assert sample.sample_tracks(selection, 500) == found


@pytest.mark.slow
def test_a_picture_shows_its_track_across_a_seam_and_a_damaged_one_is_left_out(tmp_path, caplog):
    first, second = scenes(2)
    first.image[100:, 398:403] = second.image[:100, 398:403] = (255, 0, 0)
    found = record(first, line((400, 100), (400, ROWS - 2))), record(second, line((400, 1), (400, 100)))
    selection = Basis.of(publish(tmp_path / "c", *found))
    store = CompositeStore.for_recipe(tmp_path / "elsewhere", ABOUT.recipe)
    tracks = sample.sample_tracks(selection, 10).tracks
    store_scene(store, first)
    assert track_pictures(selection, tracks, store) == {}
    store_scene(store, second)
    [picture] = track_pictures(selection, tracks, store).values()
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture["address"].split(",")[1])))).astype(
        int
    )
    red = np.argwhere(pixels[..., 0] - pixels[..., 2] > 100)[:, ::-1] / pixels.shape[1::-1] * picture["size"]
    outline = np.array(re.findall(r"[-\d.]+", picture["outline"]), float).reshape(-1, 2)
    assert np.allclose(outline.min(axis=0) + outline.max(axis=0), red.min(axis=0) + red.max(axis=0), atol=4)
    assert np.ptp(red[:, 1]) == pytest.approx(ROWS, abs=4)
    shutil.rmtree(store.folder / second.name.granule_id / "composite" / "c")
    assert track_pictures(selection, tracks, store) == {} and "is damaged" in caplog.text


def test_an_interval_that_leaves_the_axes_is_marked():
    curve = Curve("a", "#000000", np.arange(3), np.ones(3), np.zeros(3), np.array([2, 9, 3]), "points")
    endless = replace(curve, high=np.array([2, np.inf, 3]))
    panels = Panel("", "", [curve]), Panel("", "", [curve], y_range=(0, 4)), Panel("", "", [endless])
    assert ["triangle" in str(drawing.draw(panel).plot) for panel in panels] == [False, True, True]
    assert drawing.draw(panels[1]).keys[-1][2] == "runs off the axes"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        yield (browser := playwright.chromium.launch(executable_path=chromium, args=QUIET, timeout=120_000))
        browser.close()


@pytest.fixture
def visit(browser):
    """Open a page from its file. It must ask for nothing else, and raise no error."""
    requests, errors, pages = [], [], []

    def visit(path, **device):
        pages.append(page := browser.new_page(offline=True, **device))
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "log level" in message.text or errors.append(message.text))
        page.goto(path.as_uri())
        page.locator("body[data-drawn]").wait_for()
        return page

    yield visit
    for page in pages:
        page.close()
    assert not errors and len([url for url in requests if not url.startswith(("data:", "blob:"))]) == len(
        pages
    )


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    """Terra's two tracks of 2016 have pictures, and Aqua's one of 2017 has none. One chart is made up."""
    folder = tmp_path_factory.mktemp("crossing") / "it's here"
    [terra], [aqua] = scenes(lon=180), scenes(1, BEFORE_MIDNIGHT + timedelta(365), 172, 26, "MYD021KM")
    about = ABOUT.model_copy(update={"model": ABOUT.model.model_copy(update={"id": MARKUP})})
    records = [record(terra, line((577, 120), (777, 120)), line((100, 20), (200, 60), score=0.5))]
    publish(folder, *records, record(aqua, line((600, 50), (700, 150))), about=about)
    store_scene(CompositeStore.for_recipe(folder / STORE, ABOUT.recipe), terra)
    curve = Curve(MARKUP, "#000000", *np.ones((4, 1)))
    numbers = pandas.DataFrame({"region": ["=1+1"], "rate": [1 / 3]})
    chart = Chart(MARKUP, "2016", [Panel(MARKUP, MARKUP, [curve], MARKUP)], numbers, MARKUP)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "charts_for", lambda *_: {"new": chart})
        patch.chdir(folder.parent)
        report.write_report(folder, path := folder.with_name("a.html"))
    return path


def view(page):
    """West, east, south and north, once the map has been drawn."""
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    return np.array(page.evaluate(f"[{MAP}.x_range, {MAP}.y_range].flatMap((r) => [r.start, r.end])"))


def passing(page):
    view(page)
    return int(page.inner_text("#shown").split()[4])


def find(page, text):
    page.fill("#id", text)
    page.press("#id", "Enter")
    return page.inner_text("#picked")


@pytest.mark.slow
def test_a_phone_shows_the_change_at_once_and_every_chart_fits(visit, run, tmp_path, monkeypatch):
    write_history(tmp_path / "record", History(years=range(2018, 2022), months=[7], fall=0.7))
    monkeypatch.setattr(report, "MAP_TRACKS", 200)
    assert run("report", tmp_path / "record", "--out", tmp_path / "a.html")[0] == 0
    page = visit(tmp_path / "a.html", **PHONE)
    printed = run("stats", tmp_path / "record", "--compare", "2020-01-01")[1].splitlines()[3].split()
    assert " ".join(page.locator("tbody tr").first.locator("td").all_inner_texts()).split() == printed
    assert page.inner_text("#answer").startswith(
        f"The rate of simulated ship tracks fell after 2020-01-01: {printed[4]} like for like, "
        f"with a 95% interval of {' '.join(printed[5:8])}"
    )
    assert (box := page.locator("#answer").bounding_box())["y"] + box["height"] < 400
    rights = (
        "[...document.querySelectorAll('td, .plot, #answer')].map((e) => e.getBoundingClientRect().right)"
    )
    assert max(page.evaluate(rights)) <= page.evaluate("document.documentElement.scrollWidth") == 390
    assert (
        page.locator("#chart-series .plot canvas").count() and not page.locator("#chart-season .plot").count()
    )
    assert "2020-01-01: global 0.5%" in page.inner_text("#chart-series")
    text = page.inner_text("body")
    assert "not observed: Aug 2018 to Jun 2019" in text and "random sample of 200" in text
    assert page.locator("#year option").all_inner_texts() == ["all", "2018", "2019", "2020", "2021"]
    assert "is not in this map's sample" in find(page, " mod021km.a2019190.1900.999")
    assert page.inner_text("#command").startswith("cloudtracks plot CATALOGUE ")
    assert "--track MOD021KM.A2019190.1900.999" in page.inner_text("#command")


@pytest.mark.slow
def test_the_map_finds_filters_and_shows_a_track_and_text_stays_text(visit, crossing, run, monkeypatch):
    page = visit(crossing)
    assert page.inner_text("#answer").startswith("No change can be given at 2020-01-01")
    assert MARKUP in page.inner_text("#model") and page.inner_text("#chart-new").count(MARKUP) == 6
    assert page.title() == "SIMULATED Ship tracks: it's here"
    with page.expect_download() as saved:
        page.click("#chart-new button")
    assert saved.value.path().read_text() == "region,rate\n'=1+1,0.3333333\n"

    assert np.ptp(view(page)[:2]) < 40 and passing(page) == 3
    assert "score 0.9" in find(page, ACROSS) and page.is_visible("#chip")
    monkeypatch.chdir(crossing.parent)
    assert run(*shlex.split(page.inner_text("#command"))[1:]) == (0, f"{ACROSS}.png\n")
    page.locator("#score").fill("0.6")
    assert passing(page) == 2 and page.is_visible("#chip")
    page.select_option("#satellite", "Aqua")
    assert passing(page) == 1 and ACROSS not in page.inner_text("#card") and not page.is_visible("#chip")
    assert "no picture" in find(page, "myd")
    page.select_option("#year", "2016")
    assert passing(page) == 0 and "MYD" not in page.inner_text("#card")
    assert "No id on this map" in find(page, "; rm x") and not page.is_visible("#command")
    assert "filters were cleared" in find(page, ACROSS) and passing(page) == 3

    for _ in range(4):
        page.click("#zoom-in")
    page.click("#frame", position={"x": 5, "y": 5})
    assert "no track there" in page.inner_text("#picked") and np.ptp(view(page)[2:]) < 2
    pixels = np.asarray(Image.open(io.BytesIO(page.locator("#frame").screenshot())))
    middle = pixels[:, pixels.shape[1] // 2, 0]
    assert abs(int(middle.argmin()) - len(middle) / 2) < 5 and middle.min() < 100
    page.click("#frame")
    assert ACROSS in page.inner_text("#picked")

    before, top = view(page), page.evaluate("scrollY")
    page.keyboard.down("Control")
    page.mouse.wheel(0, 100)
    page.keyboard.up("Control")
    page.wait_for_function(f"() => {MAP}.y_range.end > {before[3]}")
    before = view(page)
    page.mouse.wheel(0, 100)
    page.wait_for_function(f"() => scrollY > {top}")
    assert (view(page) == before).all()


@pytest.mark.slow
def test_two_fingers_work_the_map_and_one_scrolls_the_page(visit, crossing):
    page = visit(crossing, **PHONE)
    screen = page.context.new_cdp_session(page)
    page.locator("#frame").scroll_into_view_if_needed()
    box, before, top = page.locator("#frame").bounding_box(), view(page), page.evaluate("scrollY")
    assert page.evaluate(f"[{MAP}.inner_width, {MAP}.inner_height]") == pytest.approx(
        [box["width"], box["height"]], abs=1
    )
    x, y = box["x"] + box["width"] / 4, box["y"] + box["height"] / 2

    def touch(*steps):
        for number, fingers in enumerate([*steps, []]):
            points = [{"x": x + dx, "y": y + dy, "id": index} for index, (dx, dy) in enumerate(fingers)]
            kind = "touchEnd" if not fingers else "touchMove" if number else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            view(page)

    touch(*([(-apart, 0), (apart, 0)] for apart in (30, 50, 55, 60)))
    after = view(page)
    assert np.ptp(after[:2]) == pytest.approx(np.ptp(before[:2]) / 2, rel=0.02)
    assert after[:2] @ (0.75, 0.25) == pytest.approx(before[:2] @ (0.75, 0.25), abs=0.1)
    assert page.evaluate("[scrollY, visualViewport.scale]") == [top, 1]
    touch(*([(0, dy)] for dy in (0, 30, 60, 90)))
    assert page.evaluate("scrollY") < top - 40 and (view(page) == after).all()
    find(page, ACROSS)
    page.tap("#frame", position={"x": 30, "y": 30})
    assert "no track there" in page.inner_text("#picked")
    page.tap("#frame")
    assert page.inner_text("#picked").startswith(ACROSS)
