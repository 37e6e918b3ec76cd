import io
import math
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.manual import command
from support.sets import GOOD

from metamerlab.analysis.pages.browse import write_browser
from metamerlab.errors import InputError
from metamerlab.formats.stimulus_set import SetHeader, Stimulus, pixel_hash, write_set
from metamerlab.geometry import Geometry, window_spacing

MARKUP = "=</script><img src=x onerror=alert(1)>"
GEOMETRY = Geometry(90, 120, 2.0, (30.0, 85.0), "exact")
CENTERS = """() => [...document.querySelectorAll("figure:not([hidden]) canvas")].map(
    (c) => c.getContext("2d").getImageData(c.width >> 1, c.height >> 1, 1, 1).data[0])"""
PIXELS = """[...document.querySelectorAll("canvas")].map(
    (c) => c.getContext("2d").getImageData(0, 0, c.width, c.height).data)"""
MARK = PIXELS + ".map((p) => p.findIndex((v, k) => k % 4 == 0 && v > p[k + 1] + 150))"
LINES = PIXELS + "[0].filter((v, k, p) => k % 4 == 2 && v > p[k - 2] + 40).length"
VIEW = """() => [
    location.href,
    [...document.querySelectorAll("input, select")].map((x) => [x.value, x.checked]),
    [...document.querySelectorAll("#count, #facts, #zoom, .row[aria-selected=true]")].map(
        (x) => x.textContent),
    $("flicker").ariaPressed, view.x.toFixed(1), view.y.toFixed(1)]"""
CUT_OFF = """[...document.querySelectorAll("html, h2, #facts, footer")].filter((x) =>
    x.scrollWidth > x.clientWidth || (x.tagName != "HTML" && x.scrollHeight > x.clientHeight)
).map((x) => x.tagName)"""


def write(path, described, color=False):
    """A set of uniform images, from (luminance, fields) pairs."""
    shape = (*GEOMETRY.shape, 3) if color else GEOMETRY.shape
    images = {level: np.full(shape, level, np.float32) for level, _ in described}
    hashes = {level: pixel_hash(image) for level, image in images.items()}
    stimuli = [
        Stimulus(id=f"../{k}", pixel_sha256=hashes[level], mean_luminance=np.mean(level), **fields)
        for k, (level, fields) in enumerate(described)
    ]
    header = SetHeader(geometry=GEOMETRY, color=color, software={})
    write_set(path, header, stimuli, lambda s: images[described[int(s.id[3:])][0]])
    return path


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    described = [(0.5, {"source": source}) for source in ("moss", MARKUP)]
    for k in range(1000):
        errors = {"band_error": k / 1e4, "log_error": 0.5 - k / 1e4}
        quality = GOOD.model_copy(update=errors | {"converged": k != 500})
        fields = {"source": ("moss", MARKUP)[k % 2], "model": "energy", "seed": k // 10}
        fields |= {"scaling": (k % 5 + 2) / 10, "quality": quality}
        described.append(
            (0.8 if k == 2 else 0.2, fields | {"settings": {"window": "cosine", "fovea_deg": 2.0}})
        )
    folder = tmp_path_factory.mktemp("set")
    command(f"browse '{write(folder / 'stimuli.h5', described)}'")
    # Only a served page lets a script read its canvas back.
    handler = partial(SimpleHTTPRequestHandler, directory=folder / "stimuli-browse")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def showing(page, number):
    page.wait_for_selector(f"#stage[data-showing='../{number}']")
    return page


def test_filter_sort_and_download(thousand, visit):
    page = showing(visit(thousand), 2)
    assert page.inner_text("#count") == "1002 of 1002"
    assert page.locator(".row").count() < 25
    page.keyboard.press("ArrowDown")
    assert showing(page, 3).inner_text("#name").startswith(MARKUP)
    page.select_option("#sort", "band_error")
    assert "10%" in showing(page, 1001).inner_text("#facts")
    page.check("#flawed")
    assert showing(page, 502).inner_text("#flaws") == "not converged"
    page.uncheck("#flawed")
    page.select_option("#scaling", "0.3")
    page.fill("#search", "script")
    assert page.inner_text("#count") == "100 of 1002"
    with page.expect_download() as download:
        page.click("#index")
    table = pd.read_csv(download.value.path())
    assert (len(table), set(table["source"]), set(table["scaling"])) == (100, {"'" + MARKUP}, {0.3})
    assert table["band_error"].is_monotonic_decreasing
    with page.expect_download() as download:
        page.click("#save-target")
    assert download.value.suggested_filename == "1.png"
    assert (np.asarray(Image.open(download.value.path())) == 188).all()


def test_every_view_survives_a_reload_back_and_being_sent(thousand, visit):
    page = showing(visit(thousand), 2)
    views = []
    for act in (
        lambda: None,
        lambda: page.select_option("#source", MARKUP),
        lambda: page.select_option("#sort", "band_error"),
        lambda: page.locator("#search").press_sequentially("0.3"),
        lambda: page.click(".row >> nth=4"),
        lambda: page.keyboard.press("ArrowDown"),
        lambda: page.uncheck("#mark"),
        lambda: page.keyboard.press("w"),
        lambda: page.keyboard.press("1"),
        lambda: page.drag_and_drop("#shown", "#shown", target_position={"x": 200, "y": 300}),
        lambda: page.keyboard.press("f"),
        lambda: page.select_option("#pace", "200,500"),
    ):
        act()
        views.append(page.evaluate(VIEW))
    assert len({str(view[1:]) for view in views}) == len(views)
    page.reload()
    for view in reversed(views):
        assert page.evaluate(VIEW) == view
        page.go_back()
    assert page.url == "about:blank"
    assert visit(views[-1][0]).evaluate(VIEW) == views[-1]


def test_an_address_from_another_set_shows_no_other_stimulus(thousand, visit):
    page = visit(thousand + "#id=<b>gone&source=gone&sort=constructor&x=1&y=1&zoom=none")
    assert "no stimulus “<b>gone”" in page.inner_text("#stage")
    assert (page.inner_text("#facts"), page.inner_text("#count")) == ("", "1002 of 1002")
    page.keyboard.press("ArrowDown")
    assert showing(page, 0).evaluate(CENTERS) == [188]


def test_the_keys_do_what_the_footer_says_after_a_menu(thousand, visit):
    page = showing(visit(thousand), 2)
    page.select_option("#sort", "log_error")
    assert "log error 50%" in page.inner_text(".row >> nth=0")
    for key in "ArrowDown", "ArrowDown", "ArrowUp", "1", "W":
        page.focus("#sort")
        page.keyboard.press(key)
    assert showing(page, 3).input_value("#sort") == "log_error"
    assert page.inner_text("#zoom") == "100%" and page.is_checked("#windows")
    page.focus("#search")
    page.keyboard.type("original")
    assert showing(page, 0).inner_text("#count") == "2 of 1002"
    page.keyboard.press("ArrowDown")
    showing(page, 1).fill("#search", "../777")
    assert showing(page, 777).inner_text("#count") == "1 of 1002"


def test_the_picture_is_never_that_of_other_facts(thousand, visit):
    page = showing(visit(thousand + "#id=../3"), 3)
    held = []
    page.route("**/4.png", lambda route: held.append(route))
    page.keyboard.press("ArrowDown")
    assert "../4" in page.inner_text("#facts") and page.inner_text("#shown") == "Loading…"
    assert page.evaluate(CENTERS) == [188, 188]
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    assert showing(page, 4).evaluate(CENTERS) == [188, 231]
    page.fill("#search", "lichen")
    assert page.inner_text("#stage").startswith("No stimulus matches")
    assert (page.evaluate(CENTERS), page.inner_text("#facts")) == ([], "")
    assert page.is_hidden("#save")


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("print", 700)])
def test_a_narrow_window_and_print_have_both_pictures_and_every_fact(thousand, visit, media, width):
    page = showing(visit(thousand + ("#flicker=true" if media == "print" else "")), 2)
    page.set_viewport_size({"width": width, "height": 640})
    page.emulate_media(media=media)
    page.wait_for_function("() => $('shown').firstChild.width == $('target').clientWidth")
    assert page.evaluate(CENTERS) == [188, 124]
    assert page.locator("#shown").bounding_box()["height"] > 150
    assert page.evaluate(CUT_OFF) == []
    assert {page.is_visible(x) for x in ("#list", "#sort", "#tools")} == {media == "screen"}


def test_side_by_side_and_flicker_show_srgb(thousand, visit):
    page = showing(visit(thousand), 2)
    assert page.evaluate(CENTERS) == [188, 124]
    page.clock.install()
    page.clock.pause_at("2100-01-01")
    page.click("#flicker")
    seen = []
    for _ in range(3):
        seen += page.evaluate(CENTERS)
        page.clock.run_for(500)
    assert seen == [124, 188, 124]


def test_zoom_is_linked_and_the_overlay_is_drawn(thousand, visit):
    page = showing(visit(thousand), 2)
    before = page.evaluate(MARK)
    page.hover("#target canvas")
    page.mouse.wheel(0, -200)
    page.wait_for_function("() => !view.fitted")
    after = page.evaluate(MARK)
    page.wait_for_url("**zoom=*")
    assert after[0] == after[1] != before[0] == before[1] > 0
    page.reload()
    assert showing(page, 2).evaluate(MARK) == after
    assert page.evaluate(LINES) == 0
    page.check("#windows")
    assert page.evaluate(LINES) > 1000


def test_windows_lie_where_the_geometry_puts_them(thousand, visit):
    page = showing(visit(thousand), 2)
    ring, wedges = window_spacing("cosine", 0.2)
    for m, n in ((0, 0), (5, 17), (9, 31), (12, 62), (13, 50)):
        x, y = page.evaluate("([m, n]) => windowPoint(current.windows, m, n)", [m, n])
        eccentricity, angle = GEOMETRY.polar(y - 0.5, x - 0.5)
        assert eccentricity == pytest.approx(2 * math.exp(m * ring), rel=0.003)
        assert ((angle + math.pi) * wedges / math.tau + 0.75) % wedges == pytest.approx(
            n + 0.5, abs=0.02
        )
        found = page.evaluate("([x, y]) => windowAt(current.windows, x, y)", [x, y])
        assert (found[0], found[1] % wedges) == (m, n)


def test_a_color_set_without_metamers_opens_from_disk_and_is_not_written_twice(tmp_path, visit):
    described = [((0.2, 0.5, 1), {"source": "disk", "settings": {"rgb": [1, 0]}})]
    described.append((0.5, {"source": "field"}))
    stimuli = write(tmp_path / "colors.h5", described, color=True)
    page = showing(visit(write_browser(stimuli, tmp_path / "page")), 0)
    shown = Image.open(io.BytesIO(page.locator("#shown").screenshot())).convert("RGB")
    assert shown.getpixel((shown.width // 2, shown.height // 2)) == (124, 188, 255)
    with page.expect_popup() as popup:
        page.click("text=Open PNG")
    assert popup.value.url.endswith("/0.png")
    assert page.is_disabled("#flicker")
    assert page.is_disabled("#windows")
    assert "[1,0]" in page.inner_text("#facts")
    pictures = {path: path.stat().st_ino for path in (tmp_path / "page").rglob("*.??g")}
    write_browser(stimuli, tmp_path / "page")
    assert len(pictures) == 4
    assert pictures == {path: path.stat().st_ino for path in pictures}


@pytest.mark.parametrize("own", ["index.html", "pictures/team.jpg"])
def test_only_an_earlier_browser_is_written_over(tmp_path, own):
    stimuli = write(tmp_path / "stimuli.h5", [(0.5, {"source": "moss"})])
    assert write_browser(stimuli) == write_browser(stimuli, tmp_path / "stimuli-browse")
    site = tmp_path / "site"
    (site / "pictures").mkdir(parents=True)
    (site / own).write_text("<title>The lab's own</title>")
    with pytest.raises(InputError, match="a folder of its own"):
        write_browser(stimuli, site)
    files = [path for path in site.rglob("*") if path.is_file()]
    assert [path.read_text() for path in files] == ["<title>The lab's own</title>"]
