"""What Chromium really shows."""

import shutil

import pytest
from report.examples import HOSTILE, crowded_page

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

SPILLING = """() => [...document.querySelectorAll("section *")].filter(element => {
    const box = element.getBoundingClientRect();
    const card = element.closest("section").getBoundingClientRect();
    return box.width && (box.left < card.left || box.right > card.right);
}).map(element => element.outerHTML)"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """The tab, and every address that it asked for."""
    report = tmp_path_factory.mktemp("run") / "report.html"
    report.write_bytes(crowded_page().encode())
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=flags)
        # Without the page's own policy, so that escaping alone has to hold.
        tab, requests = browser.new_page(bypass_csp=True), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(report.as_uri())
        yield tab, requests
        browser.close()


@pytest.mark.parametrize("width", [380, 720, 1280])
def test_the_verdict_is_in_view_and_nothing_overflows(opened, width):
    tab, _ = opened
    tab.set_viewport_size({"width": width, "height": 700})
    playwright.expect(tab.get_by_text("Cannot tell", exact=True)).to_be_in_viewport(ratio=1)
    playwright.expect(tab.get_by_role("heading", level=1)).to_be_in_viewport(ratio=1)
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.evaluate(SPILLING) == []


def test_text_from_the_logs_stays_text(opened):
    tab, requests = opened
    assert tab.locator("script, img").count() == 0
    assert tab.title().startswith("Cannot tell")
    assert len(requests) == 1
    for section in "verdict", "gain", "differences", "support", "hidden", "logs":
        assert HOSTILE[1] in tab.inner_text(f"#{section}")
    assert "</table>{{ 7 * 7 }}\\u202e" in tab.inner_text("#differences")


def test_marks_lie_on_their_side_of_no_gain(opened):
    tab, _ = opened
    zero = tab.locator("#gain .reference").first.bounding_box()["x"]
    policy, constant = (dot.bounding_box() for dot in tab.locator("#gain .dot").all())
    unbounded, losing = (span.bounding_box() for span in tab.locator("#gain .span").all())
    assert unbounded["x"] < zero < policy["x"] < unbounded["x"] + unbounded["width"]
    assert losing["x"] < constant["x"] < losing["x"] + losing["width"] < zero
