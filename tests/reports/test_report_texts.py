from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from made_up_results import AWKWARD, finding, small_run, with_text
from markdown_it import MarkdownIt

from convfuzz.reports.html import html_report
from convfuzz.reports.junit import junit_xml
from convfuzz.reports.markdown import MOST_LISTED, finding_report, job_summary
from convfuzz.reports.record import BackendResults, Results
from convfuzz.reports.text import printable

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


def junit_outcomes(results):
    root = ElementTree.fromstring(junit_xml(results).encode())
    return root, {
        (case.get("classname"), case.get("name")): next((n.tag for n in case if n.tag != "system-out"), "passed")
        for case in root.iter("testcase")
    }


def test_junit_passes_only_what_passed_and_fails_only_what_is_new():
    root, outcomes = junit_outcomes(small_run())
    assert {key: outcome for key, outcome in outcomes.items() if outcome != "skipped"} == {
        ("ort-cpu", "Conv"): "failure",
        ("ort-cpu", "Pad"): "passed",
        ("torch-meta", "Conv"): "passed",
        ("convfuzz", "harness"): "passed",
    }
    assert outcomes["ort-cuda", "backend"] == "skipped"
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["12", "1", "0", "8"]
    assert "findings/b2" in root.find(".//failure").text


def test_junit_has_errors_for_the_harness_and_for_idle_backends():
    _, outcomes = junit_outcomes(Results(harness_errors=2, backends={"idle": BackendResults()}))
    assert outcomes == {("idle", "backend"): "error", ("convfuzz", "harness"): "error"}


def test_junit_fails_for_a_finding_in_an_operator_that_was_not_selected():
    _, outcomes = junit_outcomes(replace(small_run(), findings=[finding(ops=["Flatten"])]))
    assert outcomes["ort-cpu", "Flatten"] == "failure"


@given(texts)
@example(AWKWARD)
def test_text_stays_text_in_xml(text):
    root, _ = junit_outcomes(with_text(small_run(), text))
    assert "fails as b2" + printable(text).replace("\r", "\n") in root.find(".//failure").text


@given(texts)
@example(AWKWARD)
def test_text_stays_text_in_markdown(text):
    def pages(results):
        documents = [job_summary(results), *(finding_report(each, results) for each in results.findings[1:])]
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


def test_only_web_addresses_become_links():
    results = small_run()
    results.findings[1].link = "javascript:void(0)"
    page = Page(html_report(results))
    outside = [link for link in page.links if not link.startswith(("#", "findings/", "data:"))]
    assert outside == ["https://example.org/issues/1"]
    assert "javascript:void(0)" in page.text


def test_lists_leave_out_what_does_not_matter_and_the_draft_keeps_it():
    defect = finding(summary="Conv hangs when group is 2; dtype and rank do not matter.")
    results = replace(small_run(), findings=[defect])
    assert "Conv hangs when group is 2." in job_summary(results)
    assert "Conv hangs when group is 2." in html_report(results)
    assert defect.summary in finding_report(defect, results)


def test_empty_sections_are_left_out():
    assert Page(html_report(Results())).tags.count("section") == 0
    assert Page(html_report(small_run())).tags.count("section") == 9


def test_a_draft_has_what_a_maintainer_needs():
    results = small_run()
    known, crash, wrong = (finding_report(each, results) for each in results.findings)
    text = Page(to_html(wrong)).text
    for needed in ("2 of 6 values differ", "4   5 nan", "passes\ndilations=[1]", "assert 1 < 2", "1.32.0", "optimised"):
        assert needed in text
    assert "private security channel" in crash
    assert "private security channel" not in wrong
    assert "SIGSEGV" in crash
    assert "no pad is negative" in known
    assert "<https://example.org/issues/1>" in known


def test_the_job_summary_has_the_table_and_stays_short():
    results = replace(small_run(), findings=[finding(f"id{at}") for at in range(1000)])
    summary = job_summary(results)
    assert summary.count("| wrong_value |") == MOST_LISTED
    for line in ("1,000 findings fail the run", "| Pad | ✓ | ∅ |", "| Col2Im | · | · |", "`ort-cuda` was unavailable"):
        assert line in summary
