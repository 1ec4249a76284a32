from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from made_up_results import AWKWARD, checked_model, finding, regrouped, run_with_symptoms, small_run, with_text
from markdown_it import MarkdownIt

from convfuzz.reports.causes import LONGEST_TITLE, vanished
from convfuzz.reports.html import html_report
from convfuzz.reports.junit import junit_xml
from convfuzz.reports.markdown import MOST_LISTED, finding_report, job_summary
from convfuzz.reports.record import BackendResults, Fixed, Results
from convfuzz.reports.text import printable
from convfuzz.reports.validity import problems

texts = st.text(st.sampled_from(AWKWARD + "-+=_1.)~$!\r\t") | st.characters(), max_size=12).map("z{}z".format)
to_html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


# Of Jenkins's junit-10.xsd, which pytest follows too: each element's required attributes, further ones, and children.
JUNIT_SCHEMA = {
    "testsuites": ("", "name time tests failures errors", "testsuite"),
    "testsuite": ("name tests failures errors", "time skipped", "properties testcase"),
    "properties": ("", "", "property"),
    "property": ("name value", "", ""),
    "testcase": ("name", "classname time", "skipped error failure system-out"),
    "system-out": ("", "", ""),
} | dict.fromkeys(["skipped", "error", "failure"], ("", "type message", ""))


def junit_outcomes(results):
    root = ElementTree.fromstring(junit_xml(results).encode())
    for element in root.iter():
        required, further, children = (set(names.split()) for names in JUNIT_SCHEMA[element.tag])
        assert required <= set(element.attrib) <= required | further
        assert {child.tag for child in element} <= children
    assert len(root.get("time").partition(".")[2]) <= 3
    return root, {
        (case.get("classname"), case.get("name")): next((n.tag for n in case if n.tag != "system-out"), "passed")
        for case in root.iter("testcase")
    }


def test_junit_fails_once_for_each_new_cause_and_passes_only_what_passed():
    root, outcomes = junit_outcomes(run_with_symptoms())
    assert {key: outcome for key, outcome in outcomes.items() if outcome != "skipped"} == {
        ("ort-cpu", "dilation"): "failure",
        ("ort-cpu", "b2"): "failure",
        ("ort-cpu", "f6"): "failure",
        ("ort-cpu", "Pad"): "passed",
        ("torch-meta", "Conv"): "passed",
        ("convfuzz", "harness"): "passed",
    }
    assert outcomes["ort-cpu", "c3"] == outcomes["ort-cuda", "backend"] == "skipped"
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["16", "3", "0"]
    assert sum(int(suite.get("skipped")) for suite in root) == 10
    for needed in ("conv(x, w, dilation=2)", "Use float32.", "findings/a1/repro.py", "findings/a2", "vary from run"):
        assert needed in root.find(".//failure").text


def test_junit_skips_a_new_cause_that_is_too_mild_to_fail_the_run():
    root, _ = junit_outcomes(replace(run_with_symptoms(), fail_on="refused"))
    assert root.find(".//testcase[@name='f6']/skipped").get("message") == "new, but milder than refused: fails as f6"


@pytest.mark.parametrize("results", [Results(), Results(harness_errors=2, backends={"idle": BackendResults()})])
def test_junit_has_an_error_with_every_reason_that_a_run_is_not_valid(results):
    root, outcomes = junit_outcomes(results)
    assert outcomes["convfuzz", "harness"] == "error"
    assert root.find(".//error").get("message") == "; ".join(problems(results))


@given(texts)
@example(AWKWARD)
def test_text_stays_text_in_xml(text):
    root, _ = junit_outcomes(with_text(small_run(), text))
    assert "fails as a1" + printable(text).replace("\r", "\n") in root.find(".//failure").text


@given(texts)
@example(AWKWARD)
def test_text_stays_text_in_markdown(text):
    def pages(results):
        documents = [job_summary(results), *(finding_report(each, results) for each in results.findings[:2])]
        return Page(to_html("\n".join(documents).encode().decode()))

    page = pages(with_text(small_run(), text))
    assert page.tags == pages(with_text(small_run(), "z\nz" if "\n" in text else "z")).tags
    assert " ".join(f"fails as b2{printable(text)}".split()) in page.text


@pytest.mark.parametrize("line", ["- item", "+ item", "1. item", "12) item", "---", "> quote", "_a_", "    code"])
def test_a_sentence_that_starts_like_markup_is_still_a_paragraph(line):
    assert f"<p>{line.strip().replace('>', '&gt;')}</p>" in to_html(finding_report(finding(summary=line), small_run()))


def test_text_stays_text_in_html():
    page = Page(html_report(with_text(small_run(), AWKWARD)).encode().decode())
    assert page.tags == Page(html_report(with_text(small_run(), " z\nz"))).tags
    assert f"fails as b2{printable(AWKWARD)}" in page.text


def test_the_names_of_a_model_and_its_nodes_stay_text():
    awkward, plain = with_text(checked_model(), AWKWARD), with_text(checked_model(), " z\nz")
    for render in html_report, lambda results: to_html(job_summary(results)):
        assert Page(render(awkward).encode().decode()).tags == Page(render(plain)).tags
    assert ElementTree.fromstring(junit_xml(awkward).encode()).find(".//*[@classname='convfuzz']/failure") is not None


def test_only_web_addresses_become_links():
    results = small_run()
    results.findings[1].link = "javascript:void(0)"
    page = Page(html_report(results))
    outside = [link for link in page.links if not link.startswith(("#", "findings/", "data:"))]
    assert outside == ["https://example.org/issues/1"]
    assert "javascript:void(0)" in page.text


def test_a_long_sentence_of_an_earlier_release_becomes_a_short_title_and_the_draft_keeps_it():
    hang = finding("a", summary="Conv hangs on an input that breaks group-positive; dtype and rank do not matter.")
    long = finding("b", summary=f"Conv hangs when {'a stride is 2, ' * 20}and more.")
    results = regrouped(small_run(), findings=[hang, long])
    first, second = (cause.title for cause in results.causes)
    assert first.startswith("Conv hangs on an input that breaks the rule that ")
    assert "group-positive" not in first
    assert "matter" not in first
    assert len(second) <= LONGEST_TITLE
    assert second.endswith("…")
    assert hang.summary in finding_report(hang, results)


def test_a_cause_is_fixed_only_when_none_of_its_findings_remains_or_went_untested():
    def entry(id, cause):
        return Fixed(id, "ort-cpu", "crash", ["Conv"], cause=cause)

    fixed = [entry("1", "gone"), entry("2", "gone"), entry("3", "dilation"), entry("4", "doubtful"), entry("a2", "old")]
    results = regrouped(run_with_symptoms(), fixed=fixed, unseen=[entry("5", "doubtful")])
    assert [each.cause for each in vanished(results.fixed, results)] == ["gone"]
    assert [each.cause for each in vanished(results.unseen, results)] == ["doubtful"]


def test_empty_sections_are_left_out():
    assert Page(html_report(Results())).tags.count("section") == 0
    assert Page(html_report(small_run())).tags.count("section") == 11


def test_a_draft_has_what_a_maintainer_needs():
    results = small_run()
    wrong, crash, known = (finding_report(each, results) for each in results.findings)
    text = Page(to_html(wrong)).text
    for needed in ("2 of 6 values differ", "4   5 nan", "passes\ndilations=[1]", "assert 1 < 2", "1.32.0", "optimised"):
        assert needed in text
    assert "private security channel" in crash
    assert "private security channel" not in wrong
    assert "SIGSEGV" in crash
    assert "no pad is negative" in known
    assert "<https://example.org/issues/1>" in known


def test_a_draft_points_to_a_reproducer_that_no_tracker_would_take():
    draft = finding_report(finding(reproducers={"repro.py": "x = 1\n" * 20_000}), small_run())
    assert "Attach `repro.py`" in draft
    assert len(draft) < 5000


def test_a_draft_opens_with_its_title_and_essentials_and_names_the_other_symptoms():
    results = run_with_symptoms()
    draft = finding_report(results.findings[0], results)
    assert draft.startswith("# ort-cpu: fails as a1\n")
    for needed in ("conv(x, w, dilation=2)", "Got: 0, nan (the wrong values vary", "Use float32."):
        assert needed in draft.partition("## ")[0]
    assert "same cause\n\n- fails as a2" in draft
    assert "It passes with no gradient.\n" in finding_report(results.findings[1], results)


def test_the_job_summary_lists_causes_folds_the_minor_ones_and_shows_extensions():
    shown, _, folded = job_summary(run_with_symptoms()).partition("<details>")
    for needed in ("fails as a1 (`dilation`, 2 findings)", "Workaround: Use float32.", "`findings/a1/repro.py`"):
        assert needed in shown
    assert folded.startswith("<summary>1 minor cause: 1 message. 1 is new and fails the run</summary>")
    assert "fails as a2" not in shown + folded
    assert "| Conv | ✗ 3 | ◐ |" in folded
    assert "Evidence: its own message says so" in folded.partition("### Extensions")[2]


def test_the_job_summary_has_the_table_and_stays_short():
    summary = job_summary(regrouped(small_run(), findings=[finding(f"id{at}") for at in range(1000)]))
    assert summary.count("**wrong_result**") == MOST_LISTED
    for line in ("1,000 new causes fail", "| Pad | ✓ | ∅ |", "| Col2Im | · | · |", "`ort-cuda` was unavailable"):
        assert line in summary
