import shutil
from dataclasses import replace

import pytest
from made_up_results import AWKWARD, large_run, small_run, with_text

from convfuzz.reports.html import html_report
from convfuzz.reports.record import BackendResults, Session
from convfuzz.reports.text import printable

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page logs an error or asks for anything but itself."""
    contexts, complaints = [], []

    def show(results=None, link="", **options):
        path = tmp_path / f"{len(contexts)}.html"
        path.write_text(html_report(results or small_run()), encoding="utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or complaints.append(request.url))
        page.goto(path.as_uri() + link)
        return page

    yield show
    for context in contexts:
        context.close()
    assert not complaints


def listed(page):
    return page.locator("#findings .row:visible").evaluate_all("rows => rows.map(row => row.dataset.id)")


def test_what_changed_comes_first(show):
    page = show()
    assert listed(page) == ["a1", "d4", "b2", "e5", "c3"]
    assert page.locator(".group").evaluate_all("all => all.map(each => each.id)") == [
        "new",
        "fixed",
        "still-failing",
        "unseen",
        "known",
    ]


def test_filters_narrow_the_list_and_survive_in_the_address(show):
    page = show()
    page.get_by_label("Filter by kind").select_option("crash")
    assert listed(page) == ["b2", "e5"]
    page.get_by_label("Search the findings").fill("sigsegv CONV")
    page.reload()
    assert listed(page) == ["b2"]
    page.get_by_role("button", name="Clear").click()
    assert len(listed(page)) == 5


def test_a_link_opens_its_finding_with_a_heat_map_and_a_reproducer_to_copy(show, expect):
    page = show(link="#finding-ort-cpu-a1", permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator(".heat .off:visible")).to_have_text(["0", "nan"])
    shades = page.locator(".heat td").evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")
    assert len(set(shades[1:])) == 3
    page.get_by_label("Copy repro.py").click()
    expect(page.get_by_label("Copy repro.py")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == small_run().findings[2].reproducers["repro.py"]


def test_a_cell_breaks_down_by_feature_and_leads_to_its_findings_past_any_filter(show, expect):
    page = show(link="#findings?kind=hang")
    page.get_by_title("Conv on ort-cpu", exact=False).first.click()
    cells = page.locator("dialog tr", has_text="float16").locator("td")
    expect(cells).to_have_class(["failed", "unsupported"])
    page.reload()
    expect(cells).to_have_text(["✗1 of 1 failed", "∅ unsupported"])
    page.locator("dialog").get_by_role("link", name="crash").click()
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.get_by_text("heap overflow")).to_be_visible()


def test_the_keyboard_reaches_findings_search_and_matrix(show, expect):
    page = show()
    for key in ("j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("heap overflow")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_text("heap overflow")).to_be_hidden()
    page.keyboard.type("/reported")
    assert listed(page) == ["c3"]
    page.locator("#standings a[tabindex='0']").focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog h2")).to_have_text("Pad on torch-meta")
    page.keyboard.press("Escape")
    expect(page.get_by_title("Pad on torch-meta")).to_be_focused()


def test_it_reads_without_javascript_and_without_colour(show, expect):
    page = show(java_script_enabled=False)
    marks = page.locator("#standings tbody .mark").all_inner_texts()
    assert "".join(marks) == "✗◐·" + "✓∅·" + "✗?·" + "✗··" + "···"
    page.locator("#finding-ort-cpu-a1 > summary").click()
    expect(page.get_by_text("2 of 6 values differ")).to_be_visible()
    expect(page.get_by_text("division by zero")).to_be_hidden()
    page.locator("#rule-group-positive summary").click()
    expect(page.get_by_text("division by zero")).to_be_visible()
    expect(page.locator("button:visible")).to_have_count(0)


def test_the_theme_follows_the_system_until_it_is_switched(show):
    def brightness():
        return page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))")

    page = show(color_scheme="dark")
    assert brightness() < 50
    page.get_by_role("button", name="Light").click()
    page.reload()
    assert brightness() > 200


def test_a_narrow_screen_never_scrolls_sideways(show):
    page = show(with_text(small_run(), "w" * 120), viewport={"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_awkward_names_stay_text_and_still_link(show, expect):
    page = show(with_text(small_run(), AWKWARD))
    page.get_by_label("Filter by backend").select_option(index=1)
    assert len(listed(page)) == 5
    page.locator("#standings a").first.click()
    expect(page.locator("dialog .related li")).to_have_count(2)
    assert page.locator("dialog h2").text_content() == printable(f"Conv{AWKWARD} on ort-cpu{AWKWARD}")


def test_a_run_that_went_wrong_says_so_first(show, expect):
    results = replace(small_run(), findings=[], harness_errors=1, errors=["no such file"])
    results.backends["idle"] = BackendResults()
    results.sessions = [Session(ended="interrupted")]
    page = show(results)
    expect(page.locator("h1")).to_contain_text("Not a valid run")
    for text in ("idle judged nothing.", "no such file", "The run was interrupted."):
        expect(page.locator(".notice", has_text=text)).to_be_in_viewport()


def test_a_thousand_findings_start_folded_and_each_can_be_reached(show, expect):
    results = large_run(backends=3, operators=4, features=10)
    page = show(results)
    assert len(listed(page)) < 20
    last = page.locator("#new .row").last
    page.evaluate("id => location.hash = id", last.get_attribute("id"))
    expect(last.locator(".heat")).to_be_in_viewport()
    page.get_by_label("Filter by backend").select_option("backend-1")
    assert set(listed(page)) == {each.id for each in results.findings if each.backend == "backend-1"}
