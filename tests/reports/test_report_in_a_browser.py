import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from made_up_results import (
    AWKWARD,
    checked_model,
    finding,
    large_run,
    regrouped,
    run_with_symptoms,
    small_run,
    with_text,
)

from convfuzz.oracles import Rule
from convfuzz.reports.html import html_report
from convfuzz.reports.record import BackendResults, Divergence, RuleTally, Session, Tally
from convfuzz.reports.results_file import read_results
from convfuzz.reports.text import printable
from convfuzz.reports.validity import problems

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


@pytest.fixture(scope="module")
def usual_context(browser):
    return browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture(scope="module")
def usual_page(usual_context):
    """Starting a page costs more than loading a report into it."""
    return usual_context.new_page()


@pytest.fixture
def show(browser, usual_page, tmp_path):
    """Opens a report. The test fails if the page logs an error or asks for anything but itself."""
    path = tmp_path / "index.html"
    pages, complaints = [], []
    listeners = {
        "pageerror": lambda error: complaints.append(error),
        "console": lambda message: complaints.append(message.text),
        "request": lambda request: request.url.startswith(path.as_uri()) or complaints.append(request.url),
    }

    def show(results=None, link="", width=1280, **options):
        path.write_text(html_report(results or small_run()), encoding="utf-8")
        page = browser.new_page(offline=True, **options) if options else usual_page
        pages.append(page)
        page.set_viewport_size({"width": width, "height": 720})
        for event, listener in listeners.items():
            page.on(event, listener)
        page.goto(path.as_uri() + link)
        return page

    yield show
    for page in pages:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        if page is not usual_page:
            page.close()
    assert not complaints


def follow(page, link):
    page.evaluate("link => new Promise(done => { onhashchange = () => done(); location.hash = link })", link)


def is_uncovered(locator):
    """Whether it is itself what a tap on either of its ends would hit."""
    return locator.evaluate("""each => {
        const box = each.getBoundingClientRect();
        const ends = [[box.left + 3, box.top + 3], [box.right - 3, box.bottom - 3]];
        return ends.every(point => each.contains(document.elementFromPoint(...point)));
    }""")


def listed(page):
    return page.locator("#findings .row:visible").evaluate_all("rows => rows.map(row => row.dataset.id)")


def test_the_first_screen_has_the_verdict_and_each_worst_cause_with_its_essentials(show, expect):
    page = show(run_with_symptoms())
    expect(page.locator("h1")).to_contain_text("3 new causes fail the run")
    assert listed(page) == ["dilation", "b2", "d4", "e5"]
    for text in ("fails as a1", "conv(x, w, dilation=2)", "3, 6 at y", "0, nan", "Use float32.", "a1/repro.py"):
        expect(page.locator("#cause-ort-cpu-dilation > summary").get_by_text(text)).to_be_in_viewport()
    expect(page.get_by_text("the wrong values vary from run to run")).to_be_in_viewport()


def test_a_cause_holds_its_symptoms_and_keeps_private_names_folded(show, expect):
    page = show(run_with_symptoms(), "#cause-ort-cpu-dilation")
    expect(page.locator("#cause-ort-cpu-dilation .symptom > summary")).to_contain_text("fails as a2")
    expect(page.get_by_text("Conv tap reach ≥ 2")).to_be_hidden()
    page.get_by_text("What triage measured").first.click()
    expect(page.get_by_text("Conv tap reach ≥ 2")).to_be_visible()
    page.locator(".symptom > summary").click()
    expect(page.get_by_text("It passes with no gradient.", exact=True)).to_be_visible()


def test_minor_causes_are_folded_but_counted(show, expect):
    page = show(run_with_symptoms())
    expect(page.get_by_text("1 minor cause: 1 message. 1 is new and fails the run")).to_be_visible()
    assert "f6" not in listed(page)
    page.locator("#new").get_by_role("link", name="1 minor").click()
    expect(page.locator("#cause-ort-cpu-f6")).to_be_in_viewport()


def test_every_id_that_a_cause_or_finding_has_had_leads_to_it(show, expect):
    page = show(run_with_symptoms())
    for link, title in {
        "#finding-ort-cpu-a1": "fails as a1",
        "#finding-ort-cpu-a2": "fails as a2",
        "#finding-ort-cpu-a0": "fails as a1",
        "#finding-ort-cpu-f6": "fails as f6",
        "#cause-ort-cpu-dilation-of-chains": "fails as a1",
        "#finding-ort-cpu-d4": "hung once",
        "#finding-ort-cpu-a3": "fails as a1",
        "#finding-ort-cpu-e5": "crashed once",
        "#dilation": "fails as a1",
    }.items():
        follow(page, "#findings?q=nothing")
        follow(page, link)
        expect(page.locator("#findings :focus")).to_contain_text(title)
        expect(page.locator("#findings :focus")).to_be_in_viewport()


def test_the_address_follows_the_cause_that_was_opened_last(show, expect):
    page = show(link="#finding-ort-cpu-a1")
    page.locator("#cause-ort-cpu-b2 > summary").click()
    expect(page).to_have_url(re.compile("#cause-ort-cpu-b2$"))
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("#findings$"))


def test_a_link_or_a_filter_that_leads_nowhere_says_so(show, expect):
    page = show(link="#finding-ort-cpu-z9")
    expect(page.get_by_text("finding-ort-cpu-z9, which this report does not have")).to_be_in_viewport()
    follow(page, "#findings?backend=openvino")
    assert listed(page) == []
    expect(page.get_by_text("No cause in this report matches")).to_be_in_viewport()
    expect(page.locator("#absent")).to_be_hidden()


def test_filters_narrow_the_list_and_survive_in_the_address(show):
    page = show()
    page.get_by_label("Filter by kind").select_option("crash")
    assert listed(page) == ["b2", "e5"]
    page.get_by_label("Search the causes").fill("sigsegv CONV")
    page.reload()
    assert listed(page) == ["b2"]
    page.get_by_role("button", name="Clear").click()
    assert len(listed(page)) == 4
    page.get_by_label("Filter by severity").select_option("accepted")
    assert listed(page) == ["c3"]


def test_a_link_opens_its_finding_with_a_heat_map_and_a_reproducer_to_take(show, expect):
    page = show(link="#finding-ort-cpu-a1")
    expect(page.locator(".heat .off:visible")).to_have_text(["0", "nan"])
    shades = page.locator(".heat td").evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")
    assert len(set(shades[1:])) == 3
    page.get_by_label("Copy repro.py").click()
    expect(page.get_by_label("Copy repro.py")).to_have_text("Copied")
    script = small_run().findings[0].reproducers["repro.py"]
    assert page.evaluate("navigator.clipboard.readText()") == script
    with page.expect_download() as download:
        page.get_by_label("Download repro.py").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("repro.py", script)


def test_a_cell_breaks_down_by_feature_and_leads_to_its_findings_past_any_filter(show, expect):
    page = show(link="#findings?kind=hang")
    page.get_by_title("Conv on ort-cpu", exact=False).first.click()
    cells = page.locator("dialog tr", has_text="float16").locator("td")
    expect(cells).to_have_class(["failed", "unsupported"])
    page.reload()
    expect(cells).to_have_text(["✗1 of 1 failed", "∅ unsupported"])
    page.locator("dialog").get_by_role("link", name="fails as b2").click()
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
    page.locator("#cause-ort-cpu-a1 > summary").click()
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
    page = show(with_text(checked_model(), "w" * 120), width=360)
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
    results = regrouped(small_run(), findings=[], harness_errors=1, errors=["no such file"])
    results.backends["idle"] = BackendResults()
    results.sessions = [Session(ended="interrupted")]
    page = show(results)
    expect(page.locator("h1")).to_contain_text("Not a valid run")
    for text in (*problems(results), "no such file", "The run was interrupted."):
        expect(page.locator(".notice", has_text=text).first).to_be_in_viewport()


def test_on_a_phone_the_first_column_never_covers_the_chosen_one(show):
    results = large_run(findings=0, backends=4, operators=1, features=10)
    results.backends["backend-0"].operators["Operator0"].total = Tally(1288, 73)
    page = show(results, width=390)
    for column in range(4):
        follow(page, f"#matrix?op=Operator0&backend=backend-{column}")
        assert is_uncovered(page.locator("dialog tbody td > span").nth(column))


def test_a_cell_lists_and_counts_all_of_its_causes(show, expect):
    results = regrouped(small_run(), findings=[finding(f"id{at}", cause=f"cause{at // 2}") for at in range(20)])
    page = show(results, "#matrix?op=Conv&backend=ort-cpu")
    expect(page.locator("#standings a").first).to_contain_text("10 new")
    expect(page.locator("dialog h3")).to_have_text("10 causes")
    assert [is_uncovered(item) for item in page.locator("dialog li").all()].count(True) == 10


def test_a_rule_or_a_cell_that_is_moved_to_clears_the_sticky_head(show):
    results = large_run(findings=0, backends=2, operators=60, features=1)
    results.backends["backend-0"].rules = {rule.value: RuleTally({"shape": 1}) for rule in Rule}
    rule = f"#rule-{list(Rule)[8].value}"
    page = show(results, rule)
    assert is_uncovered(page.locator(f"{rule} summary"))
    page.locator("#standings a").last.focus()
    for _ in range(20):
        page.keyboard.press("ArrowUp")
    assert is_uncovered(page.locator("#standings a:focus"))


def test_divergences_are_grouped_by_reason_searchable_and_in_one_order_of_backends(show, expect):
    message = f"rejects: InvalidArgument: {'because ' * 30}"
    divergences = [
        Divergence(["Conv"], "negative padding", 1, behaviours={"torch-meta": "returns 1", "ort-cpu": message}),
        Divergence(["MaxPool"], "an empty window", 1, behaviours={"ort-cpu": "returns 0", "torch-meta": "rejects"}),
        Divergence(["Pad"], "negative padding", 2, behaviours={"ort-cpu": "returns 2", "torch-meta": "rejects"}),
    ]
    page = show(replace(small_run(), divergences=divergences))
    expect(page.locator(".reason .title")).to_have_text(["an empty window", "negative padding"])
    expect(page.locator(".divergence dt")).to_have_text(["ort-cpu", "torch-meta"] * 3)
    page.get_by_label("Search the divergences").fill("negative invalidargument")
    expect(page.locator(".divergence:visible dd")).to_have_text([message, "returns 1"])


def test_no_backend_is_offered_more_cases_than_there_were(show, expect):
    results = small_run()
    results.backends["ort-cpu"].offered = results.cases + 2
    page = show(results)
    expect(page.locator("#executed thead th").nth(1)).to_contain_text("of 8, with repeats")
    expect(page.locator("#executed tbody td").first).to_have_text("8")


def test_a_failing_replay_links_to_its_finding(show, expect):
    page = show()
    page.get_by_text("Each replay").click()
    page.locator("#replays tr", has_text="cases/two.json").get_by_role("link", name="fails as b2").click()
    expect(page.get_by_text("heap overflow")).to_be_in_viewport()


def test_a_report_with_history_says_what_changed(show, expect):
    page = show()
    expect(page.locator(".score li")).to_have_text(["1 new", "1 still failing", "1 fixed", "1 known"])
    headings = [re.compile(f"^{name} 1") for name in ("New", "Still failing", "Fixed", "Not seen this time", "Known")]
    expect(page.locator(".group h3")).to_have_text(headings)
    expect(page.locator("#history li").last).to_contain_text("3 causes, 2 first seen")


def test_the_causes_of_a_baseline_stand_apart_and_fail_nothing(show, expect):
    page = show(regrouped(small_run(), baseline="torch-meta", findings=[finding(backend="torch-meta")]))
    expect(page.locator("#baseline .title")).to_have_text("fails as a1")
    expect(page.locator("#findings .fails")).to_have_count(0)
    expect(page.locator("#standings a").nth(1)).to_contain_text("1 on the baseline")


def test_a_sweep_a_model_and_an_extension_each_say_what_they_cover(show, expect):
    page = show()
    sweeps = page.locator("#sweeps + .scroll tbody td:last-child")
    expect(sweeps).to_have_text(["all 10", "incomplete: 4 of 10"])
    expect(page.locator("#model").get_by_text("window in the padding")).to_be_visible()
    page.get_by_text("Skipped in the node-by-node check").click()
    expect(page.get_by_text("Gemm is not covered")).to_be_visible()
    expect(page.locator("#extensions td")).to_have_text(["pads of shape [1, 2n]", "its own message says so", "4"])


def test_results_of_the_first_release_show_a_cause_for_each_finding(show, expect):
    results = read_results(Path(__file__).parent / "samples" / "format-1")
    page = show(results)
    for each in results.findings:
        follow(page, f"#finding-{each.id}")
        expect(page.locator(":focus .call")).to_contain_text(each.ops[0])
        expect(page.locator(":focus .reproduce")).to_contain_text(each.path)


def test_a_thousand_causes_start_folded_and_each_can_be_reached(show, expect):
    results = large_run(backends=3, operators=4, features=10)
    page = show(results)
    assert len(listed(page)) < 20
    last = page.locator("#new > .rows > .row").last
    page.evaluate("id => location.hash = id", last.get_attribute("id"))
    expect(last.locator(".heat")).to_be_in_viewport()
    page.get_by_label("Filter by backend").select_option("backend-1")
    assert set(listed(page)) == {each.id for each in results.causes if each.backend == "backend-1"}


def shown_paths(page):
    return page.locator(".kernels li:visible").evaluate_all("cells => cells.map(cell => cell.dataset.path)")


def test_the_kernel_map_shows_what_is_thin_and_leads_to_a_paths_causes_and_back(show, expect):
    page = show(run_with_symptoms(), "#kernels")
    expect(page.locator("#kernels .about")).to_contain_text("No kernel was named by torch-meta")
    gemm = page.locator("[data-path='mlas conv gemm']")
    expect(gemm).to_have_text("gemm ▽99 cases, thin 2 failed 1 cause")
    page.get_by_label("Kernel paths to show").select_option("thin")
    assert shown_paths(page) == ["mlas conv gemm", "mlas conv gemm tail", "mlas pad"]
    assert page.url.endswith("#kernels?show=thin")
    page.locator("[data-path='mlas conv gemm tail'] a").click()
    expect(page.locator("#filters output")).to_have_text("1 of 6 match")
    assert listed(page) == ["dilation"]
    page.locator("#cause-ort-cpu-dilation > summary .title").click()
    page.locator("#cause-ort-cpu-dilation a.kernel").first.click()
    expect(gemm).to_be_in_viewport()
    assert shown_paths(page) == ["mlas conv gemm", "mlas conv gemm tail"]


def test_hundreds_of_kernel_paths_start_folded_fit_a_phone_and_can_be_searched(show, expect):
    page = show(large_run(findings=1, backends=2, operators=1, features=1, paths=400), width=390)
    assert not shown_paths(page)
    follow(page, "#kernels?backend=backend-1&q=KERNEL79+library")
    assert shown_paths(page) == [f"library op9 kernel79 form{at}" for at in range(395, 400)]
    page.get_by_label("Search the kernel paths").fill("")
    expect(page.locator(".kernels li:visible")).to_have_count(400)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
