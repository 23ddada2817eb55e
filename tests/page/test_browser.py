"""The pages in a real browser: on a desk, on a phone, on paper and in the dark."""

import itertools
import os
import re
import shutil
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from tests.page.cases import LONG_NAMES, PAGES

pytestmark = pytest.mark.slow
VIEWS = {  # width and height in pixels, the medium, and the theme
    "desktop": (1280, 720, "screen", "light"),
    "phone": (360, 640, "screen", "light"),
    "narrow phone": (320, 720, "screen", "light"),
    "print": (718, 1040, "print", "dark"),  # A4 within its margins; paper is white in any theme
    "dark": (1280, 720, "screen", "dark"),
}

SPILLS = """() => [...document.querySelectorAll("body *:not(svg *)")].filter(each => {
    const box = each.getBoundingClientRect(), outer = each.parentElement.getBoundingClientRect();
    const isOutside = box.left < outer.left - 1 || box.right > outer.right + 1;
    return box.width && (isOutside || each.scrollWidth > each.clientWidth + 1 && each.clientWidth);
}).map(each => each.outerHTML.slice(0, 80))"""
BAD_LABELS = """() => [...document.querySelectorAll(".chart")].flatMap(chart => {
    const outer = chart.getBoundingClientRect(), labels = [...chart.querySelectorAll("text")];
    const boxes = labels.map(label => label.getBoundingClientRect());
    const touch = (a, b) => a !== b && a.left < b.right && b.left < a.right
        && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    return labels.filter((_, i) => boxes[i].left < outer.left - 1 || boxes[i].height < 9
        || boxes[i].right > outer.right + 1 || boxes.some(other => touch(boxes[i], other)));
}).map(label => label.textContent)"""
BROKEN_WORDS = """() => {
    const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let node; node = walker.nextNode(); ) {
        if (!node.parentElement.closest("th, td, h1, h2, h3, h4, p, li, figcaption, pre")) continue;
        for (const word of node.data.matchAll(/[A-Za-z]+|[0-9.,]+/g)) {
            const range = document.createRange();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1)
                broken.push(word[0]);
        }
    }
    return broken;
}"""
INKS = """([selector, property]) => [...document.querySelectorAll(selector)].map(each => {
    let behind = each;
    while (getComputedStyle(behind).backgroundColor == "rgba(0, 0, 0, 0)")
        behind = behind.parentElement;
    return [getComputedStyle(each)[property], getComputedStyle(behind).backgroundColor];
})"""
BOXES = "all => all.map(each => each.getBoundingClientRect().toJSON()).filter(box => box.width)"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def show(browser, tmp_path_factory):
    """Opens a page in a view, and checks that it asked for nothing but itself."""
    folder, tab, asked = tmp_path_factory.mktemp("pages"), browser.new_page(offline=True), []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("console", lambda message: asked.append(message.text))  # what its own policy blocked

    @cache
    def built(name):
        PAGES[name][0](path := folder / f"{name}.html")
        return path.as_uri()

    def shown(name, view):
        width, height, media, theme = VIEWS[view]
        tab.set_viewport_size({"width": width, "height": height})
        tab.emulate_media(media=media, color_scheme=theme)
        if tab.url != built(name):
            asked.clear()
            tab.goto(built(name))
        assert [url for url in asked if not url.startswith("data:")] == [built(name)]
        return tab

    return shown


def channels(colour):
    return [int(each) for each in re.findall(r"\d+", colour)[:3]]


def luminance(colour):
    shares = [each / 255 for each in channels(colour)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def contrast(*colours):
    """As WCAG defines it."""
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


def boxes(tab, selector):
    return tab.eval_on_selector_all(selector, BOXES)


def check_nothing_is_cut(tab, width):
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.evaluate(SPILLS) == []
    assert tab.evaluate(BROKEN_WORDS) == []
    assert tab.evaluate(BAD_LABELS) == []
    charts = boxes(tab, ".chart")
    assert len(charts) == tab.locator(".chart").count() > 0
    assert all(chart["width"] >= 200 and chart["height"] >= 100 for chart in charts)


def check_the_first_screen(tab, name, view):
    assert tab.locator(".word").first.inner_text().lower() == PAGES[name][1]
    asked = "up to 2 points more" if name == "comparison" else "Up to 5% of episodes may fail"
    assert asked in tab.locator(".terms").first.inner_text()
    wanted = [".word", ".lead", ".terms"]
    if "phone" not in view and name != "three":  # whose ranking comes first
        wanted += [".limits li", ".limits tbody tr:nth-child(3)", ".failure p", ".film img"]
    for selector in wanted:
        assert all(box["bottom"] <= VIEWS[view][1] for box in boxes(tab, selector)[:1]), selector


def check_the_colours(tab, view):
    inks = tab.evaluate(INKS, ["p, th, td, figcaption, pre, h1, h4", "color"])
    inks += tab.evaluate(INKS, [".chart text", "fill"])
    assert min(contrast(*pair) for pair in inks) >= 4.5
    assert (luminance(inks[0][1]) < 0.1) == (view == "dark")
    lines = tab.evaluate(INKS, ["polyline", "stroke"])
    assert min(contrast(*pair) for pair in lines) >= 3
    for legend in tab.locator(".legend").all():
        keys = legend.locator(".key polyline")
        strokes = keys.evaluate_all("all => all.map(each => getComputedStyle(each).stroke)")
        assert len(set(strokes)) == len(strokes) > 0
    assert sum(key["width"] >= 20 for key in boxes(tab, ".key")) == tab.locator(".key").count()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_can_be_read_in_every_view(show, name):
    for view, (width, *_) in VIEWS.items():
        print("in the view", view)
        tab = show(name, view)
        check_nothing_is_cut(tab, width)
        check_the_first_screen(tab, name, view)
        check_the_colours(tab, view)
        if name in ("fail", "nominal", "parts", "comparison"):  # a robot's film needs OpenGL
            kind = "png" if view == "print" else "gif"
            narrowest = 280 if view == "narrow phone" else 300  # pixels
            (picture,) = tab.locator(".film img:visible").all()
            assert picture.get_attribute("src").startswith(f"data:image/{kind}")
            assert picture.evaluate("each => each.naturalWidth && each.width") >= narrowest
        if name == "three":
            assert "middling strong weak" in " ".join(tab.locator(".legend").all_inner_texts())
        if name == "parts":
            assert sorted(tab.locator(".all-limits tbody th").all_inner_texts()) == sorted(
                LONG_NAMES
            )


@pytest.mark.parametrize("view", ["desktop", "dark", "print"])
def test_each_verdict_has_a_colour_of_its_own(show, view):
    names = "pass", "fail", "undecided"
    inks = [show(name, view).evaluate(INKS, [".word", "color"])[0][0] for name in names]
    for first, second in itertools.combinations(map(channels, inks), 2):
        assert sum(abs(a - b) for a, b in zip(first, second, strict=True)) >= 100
