"""The page, in a real browser, and what its server refuses."""

import shutil
import threading

import numpy as np
import pytest
import requests

from cloudtracks.catalogue.reviews import read_reviews
from cloudtracks.review import Reviewer
from cloudtracks.review.actions import Sitting
from tests.reviewing import FIRST_ID

pytest.importorskip("starlette", reason="needs the review extra")
pytest.importorskip("uvicorn", reason="needs the review extra")
pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=\"document.title='run'\">"
MODEL = "(name) => Bokeh.documents[0].get_model_by_name(name)"


@pytest.fixture
def server(catalogue):
    from cloudtracks.review.server import PageServer

    server = PageServer(Sitting(Reviewer(catalogue, MARKUP), f"{FIRST_ID}.002"))
    (thread := threading.Thread(target=server.run)).start()
    yield server
    server.stop()
    thread.join()


@pytest.fixture
def page(server):
    """It must ask no other host for anything, and raise no error."""
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    quiet += ["--no-first-run", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet, timeout=120_000)
        page, asked, errors = browser.new_page(viewport={"width": 1000, "height": 700}), [], []
        page.set_default_timeout(120_000)
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(server.one_use_address)
        yield press(page)
        browser.close()
    assert not errors and all(url.startswith((server.address, "blob:", "data:")) for url in asked[1:])


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    page.locator("body[aria-busy=false]").wait_for()
    return page


def data(page, name):
    return page.evaluate(f"(name) => ({MODEL})(name).data", name)


def view(page):
    ranges = f"['columns', 'rows'].map({MODEL}).map((range) => [range.start, range.end])"
    return page.evaluate(ranges)


def on_screen(page, x, y):
    box, ((left, right), (bottom, top)) = page.locator("#plot").bounding_box(), view(page)
    return box["x"] + box["width"] * (x - left) / (right - left), box["y"] + box["height"] * (y - top) / (
        bottom - top
    )


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def grey(page):
    """Of the picture that is shown, whose composite is an even 128."""
    script = """async (url) => {
        const image = Object.assign(new Image(), { src: url });
        const canvas = new OffscreenCanvas(9, 9).getContext("2d");
        await image.decode();
        canvas.drawImage(image, 0, 0);
        return canvas.getImageData(4, 4, 1, 1).data[0];
    }"""
    return page.evaluate(script, data(page, "picture")["url"][0])


def test_a_scene_is_reviewed_by_keys_and_mouse(page, catalogue, server):
    def saved(granule_id=FIRST_ID):
        return read_reviews(catalogue)[granule_id][0]

    def verdicts():
        return [line.verdict for line in saved().lines]

    assert page.inner_text("#message").startswith("Line 2: ") and np.ptp(view(page)[0]) < 500
    assert MARKUP in page.inner_text("#progress") and "by hand" in page.inner_text("#about")
    assert "2 lines with no verdict" in press(page, "t", "a", "Enter").inner_text("#message")
    assert saved().lines[1].points[0].tolist() == [650, 220] and not saved().finished
    press(page, "r", "d")
    assert verdicts() == ["doubted", "accepted", "rejected"]
    press(page, "u")
    assert verdicts() == [None, "accepted", "rejected"]

    assert not data(press(page, "h", "a"), "lines")["xs"] and verdicts()[0] is None
    assert len(data(press(page, "h"), "lines")["xs"]) == 3
    assert [grey(page), grey(press(page, "4", "4")), grey(press(page, "2", "2", "2", "2"))] == pytest.approx(
        [128, 153, 179], abs=1
    )

    press(page, "w")
    page.mouse.move(*(middle := on_screen(page, 620, 120)))
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"() => ({MODEL})('columns').start > 100")
    drag(page, middle, (middle[0] - 40, middle[1]))
    assert on_screen(page, 620, 120) == pytest.approx((middle[0] - 40, middle[1]), abs=2)

    press(page, "ArrowRight")
    page.mouse.click(*on_screen(page, 602, 60))
    press(page, "m")
    drag(page, on_screen(page, 600, 110), on_screen(page, 590, 150))
    for point in ((570, 210), (560, 80)):
        page.mouse.click(*on_screen(page, *point))
    page.mouse.click(*on_screen(page, 560, 80), button="right")
    press(page, "Enter", "n")
    page.mouse.click(*on_screen(page, 760, 30))
    page.mouse.dblclick(*on_screen(page, 800, 200))
    press(page)
    mended, *_, drawn = saved().lines
    assert (mended.origin, mended.verdict, drawn.origin) == ("mended", "accepted", "drawn")
    assert mended.points == pytest.approx(np.array([(600, 10), (590, 150), (570, 210)]), abs=2)
    assert drawn.points == pytest.approx(np.array([(760, 30), (800, 200)]), abs=2)

    # The second Enter must not finish a scene that nobody has seen.
    dealt = press(page, "b", "Enter", "Enter").inner_text("#granule")
    assert saved().finished and dealt != FIRST_ID and saved(dealt).dealt and not saved(dealt).finished
    assert "hidden" in page.inner_text("#message") and "finished 1 scene." in page.inner_text("#progress")
    assert press(page, "u").inner_text("#granule") == FIRST_ID and not saved().finished

    page.fill("#open", "MOD021KM.A2016159.2300")
    assert "2016159" in press(page, "Enter").inner_text("#granule")
    server.stop()
    page.wait_for_timeout(500)
    assert "not saved" in press(page, "Enter").inner_text("#message")


def test_only_the_page_itself_is_answered(server, catalogue):
    web = requests.Session()
    web.trust_env = False
    root, action = (
        server.address.rsplit("/", 2)[0],
        {"do": "judge", "granule_id": FIRST_ID, "text": "accepted"},
    )

    def status(address=server.address, path="act", body=action, **headers):
        return web.post(address + path, json=body, headers=headers).status_code

    assert web.get(root).status_code == status(f"{root}/") == status(f"{root}/guess/") == 403
    assert status(Origin="http://example.org") == status(Origin="null") == 403
    assert status(Origin="http://127.0.0.1:1") == 403
    assert status(Host="example.org", Origin="http://example.org") == 400
    assert status(body=action | {"points": [[1, 1]] * 200_000}) == 413
    assert status(body=action | {"numbers": [-1]}) == status(body=action | {"granule_id": "other"}) == 409
    assert status(body={"do": "delete"}) == status(path="picture", body={"granule_id": "../tracks"}) == 400
    assert not read_reviews(catalogue)
    assert status(Origin=root) == 200 and read_reviews(catalogue)

    first, second = (web.get(server.one_use_address) for _ in range(2))
    assert first.url == server.address and second.status_code == 403
    assert "frame-ancestors 'none'" in first.headers["Content-Security-Policy"]
    assert not any(name.lower().startswith("access-control") for name in first.headers)
