"""The HTML page, in Chromium."""

import dataclasses

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from ldai.compare.api import report
from ldai.reports import html
from ldai.reports.html import browser as pair_browser
from tests.support.browser import chromium, programs
from tests.support.views import MARKUP, REFUSAL, stored

pytestmark = pytest.mark.skipif(programs() is None, reason="chromium and chromedriver are not on PATH")

# The ratio that WCAG defines, for the least readable text on the page.
LEAST_CONTRAST = """
const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
const light = (colour) => {
  pen.fillStyle = colour;
  pen.fillRect(0, 0, 1, 1);
  const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => linear(c / 255));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = (node) => {
  const colour = getComputedStyle(node).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
};
const written = [...document.querySelectorAll("body :not(script, option)")].filter((node) => node.firstChild?.length);
const ratios = written.map((node) => light(getComputedStyle(node).color) / light(behind(node)));
return [Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio))), light(behind(document.body)) < 0.2];
"""


class Page:
    def __init__(self, driver, folder):
        self.driver, self.folder, self.opened = driver, folder, 0

    def open(self, *comparisons):
        self.opened += 1
        (path := self.folder / f"{self.opened}.html").write_bytes(html.render(comparisons).encode())
        self.driver.get(path.as_uri())
        self.loaded()

    def loaded(self):
        WebDriverWait(self.driver, 60, 0.02).until(lambda _: self.matches and "loading" not in self.matches)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression="node.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((node) => {expression})"
        return self.driver.execute_script(script, f"article:not([hidden]) {selector}")

    def search(self, text):
        self.find(".search").clear()
        self.find(".search").send_keys(text)

    @property
    def matches(self):
        return self.each(".matches")[0]


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    with chromium() as driver:
        yield Page(driver, tmp_path_factory.mktemp("pages"))


@pytest.fixture
def page(window):
    yield window
    for command in ("Emulation.clearDeviceMetricsOverride", "Emulation.setEmulatedMedia"):
        window.driver.execute_cdp_cmd(command, {})
    assert window.driver.get_log("browser") == []


def reported(folder, count, **options):
    return report(stored(folder / "runs.db", count, **options), semantic="lexical")[0]


@pytest.fixture(scope="module")
def rejected(tmp_path_factory):
    return reported(tmp_path_factory.mktemp("store"), 600, refuse=0.2, reword=0.5, lose=0.05)


def test_the_page_has_every_section_and_loads_nothing(page, rejected):
    page.open(rejected)
    assert page.driver.title == "Reject: support-bot: mini against large (shadow s1)"
    assert page.each(".reason") == [rejected.reason]
    assert page.each("code") == ["ldai bisect --shadow s1 --config support-bot"]
    assert page.each("h2") == ["Axes", "How the evidence grew", "Latency", "Cost", "Findings", "Fates", "Pairs"]
    assert page.each(".tile dt")[:4] == ["Pairs", "Safety worse", "Latency better", "Cost better"]
    assert sum(map(int, page.each(".counts dd"))) == 600
    assert "Judge" in page.each(".absent dt")
    assert page.driver.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_each_interval_is_drawn_on_the_right_side_of_its_margin(page, rejected):
    page.open(rejected)
    parts = "['.zero', '.margin', '.range'].map((part) => node.querySelector(part).getBBox())"
    rows = page.each(".axes tbody tr", f"[node.className, ...{parts}.flatMap((box) => [box.x, box.x + box.width])]")
    assert {"worse", "better", "no-worse"} <= {row[0] for row in rows}
    for status, zero, _, margin, _, low, high in rows:
        assert zero < margin
        assert {"worse": low > margin, "better": high < zero, "no-worse": high < margin}.get(status, high > margin)


def test_markup_in_answers_and_names_stays_text(page, tmp_path):
    found = reported(tmp_path, 205, refuse=0.9, extra=MARKUP, config=MARKUP, shadow=MARKUP)
    found = dataclasses.replace(found, facts=(MARKUP,), advice=(MARKUP,), reason=MARKUP, missing={MARKUP: 1})
    page.open(found, found)
    assert page.each(".side .text")[1] == REFUSAL + MARKUP
    page.search(found.ranked[-1].candidate.run_id)
    assert (page.each(".rank"), page.each(".asked .text")) == (["205"], [found.ranked[-1].input])
    assert page.each(".reason")[0].startswith("</script><img src=x")
    assert page.driver.execute_script("return [window.hit, document.images.length, document.links.length]") == [
        None,
        0,
        2,
    ]


def test_the_browser_would_not_run_a_script_that_escaped(page, rejected):
    source = html.render([rejected]).replace("<main>", "<main><script>window.hit = 1</script>")
    (path := page.folder / "escaped.html").write_bytes(source.encode())
    page.driver.get(path.as_uri())
    assert page.driver.execute_script("return window.hit") is None
    assert "Content Security Policy" in page.driver.get_log("browser")[0]["message"]


def test_pairs_can_be_searched_filtered_and_paged(page, rejected):
    page.open(rejected)
    assert page.matches == f"1–10 of {rejected.pairs}"
    page.find(".next").click()
    assert page.each(".asked .text") == [pair.input for pair in rejected.ranked[10:20]]
    for axis in ("safety", "latency", "verbosity"):
        Select(page.find(".axis")).select_by_visible_text(axis)
        assert page.matches == f"1–10 of {len(rejected.worst(axis))}"
        assert page.each(".asked .text")[0] == rejected.worst(axis)[0].input
    Select(page.find(".axis")).select_by_index(0)
    page.find(".differing").click()
    assert page.matches == f"1–10 of {sum(bool(pair.divergence) for pair in rejected.ranked)}"
    page.search("(.*")
    assert (page.matches, page.find(".next").is_enabled()) == ("No pair matches.", False)


def test_changed_words_and_matches_are_marked(page, rejected):
    page.open(rejected)
    page.search("AND SHOULD arrive")
    assert (page.each("del"), page.each("ins")) == (["will"] * 10, ["should"] * 10)
    found = page.driver.execute_script("return [...CSS.highlights.get('found')].map(String)")
    assert found == ["and should arrive"] * 10
    page.find(".marking").click()
    assert page.each("del") == []


def test_words_that_match_by_chance_are_not_picked_out(page, rejected):
    pair = rejected.ranked[0]
    old, new = "Your order left, and is due soon", "Sorry about this, I cannot help"
    pair = pair._replace(baseline=pair.baseline._replace(text=old), candidate=pair.candidate._replace(text=new))
    page.open(dataclasses.replace(rejected, ranked=(pair,)))
    assert (page.each("del"), page.each("ins")) == ([old], [new])


def test_the_monthly_saving_follows_the_traffic_that_the_reader_types(page, rejected):
    page.open(rejected)
    assert page.each(".saving output")[0] == f"${rejected.saving.monthly:,.0f}"
    page.find(".traffic").clear()
    page.find(".traffic").send_keys("5000000")
    assert page.each(".saving output")[0] == f"${rejected.saving.per_request * 5e6:,.0f}"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_readable_in_the_systems_theme_and_in_the_other(page, rejected, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    page.open(rejected)
    for expected in (scheme == "dark", scheme != "dark"):
        contrast, is_dark = page.driver.execute_script(LEAST_CONTRAST)
        assert (contrast >= 4.5, is_dark) == (True, expected)
        page.find(".theme").click()


def test_the_page_fits_a_phone(page, rejected):
    screen = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    page.open(dataclasses.replace(rejected, candidate="x" * 300))
    assert page.driver.execute_script("return document.documentElement.scrollWidth") == 360
    assert max(page.each(".axes .plot", "node.getBoundingClientRect().right")) < 360


def test_one_comparison_shows_at_a_time(page, rejected):
    page.open(rejected, dataclasses.replace(rejected, verdict="wait", candidate="nano", ranked=rejected.ranked[:3]))
    assert page.find("nav").text.split() == ["reject", "mini", "wait", "nano"]
    page.find("nav a:last-child").click()
    WebDriverWait(page.driver, 60, 0.02).until(lambda _: page.each("h1 strong") == ["Wait"])
    page.loaded()
    assert page.matches == "1–3 of 3"


def test_a_large_report_keeps_every_pair_and_draws_only_ten(page, rejected, monkeypatch):
    monkeypatch.setattr(pair_browser, "MAX_TOTAL_TEXT", 100_000)
    last = rejected.ranked[-1]._replace(input="needle " + "x" * 1_000)
    page.open(dataclasses.replace(rejected, ranked=(*rejected.ranked * 10, last)))
    assert (page.matches, len(page.each(".pair"))) == (f"1–10 of {rejected.pairs * 10 + 1:,}", 10)
    page.search("needle")
    assert page.each(".asked .text")[0].endswith("… 807 more characters")
