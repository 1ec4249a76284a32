"""The results as JUnit XML: a suite per backend, and in it a test case per operator or chain."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .matrix import STATE_MEANINGS, Standing, matrix, tally_text
from .record import Finding, Results
from .status import failing, history_key
from .text import counted, printable
from .validity import cut_short, idle_backends


def junit_xml(results: Results) -> str:
    root = Element("testsuites", name="convfuzz", time=f"{sum(session.seconds for session in results.sessions):.3f}")
    standings = matrix(results)
    failures = set(map(history_key, failing(results)))
    idle = idle_backends(results)
    for spec, backend in results.backends.items():
        suite = _suite(root, spec)
        properties = SubElement(suite, "properties")
        for name, value in {"version": backend.version, **backend.details}.items():
            SubElement(properties, "property", name=printable(name), value=printable(value))
        if spec in idle:
            _note(_case(suite, "backend"), "error", f"{spec} judged nothing")
        for op, row in standings.items():
            _judge(_case(suite, op), row[spec], failures)
    for spec, why in results.unavailable.items():
        _note(_case(_suite(root, spec), "backend"), "skipped", f"unavailable: {why}")
    _describe_harness(_case(_suite(root, "convfuzz"), "harness"), results)
    for element in (root, *root):
        for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(root: Element, name: str) -> Element:
    return SubElement(root, "testsuite", name=printable(name))


def _case(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))


def _note(case: Element, tag: str, message: str, text: str = "") -> Element:
    note = SubElement(case, tag, message=printable(message))
    note.text = printable(text)
    return note


def _judge(case: Element, standing: Standing, failures: set[str]) -> None:
    if new := [finding for finding in standing.findings if history_key(finding) in failures]:
        message = new[0].summary if len(new) == 1 else counted(len(new), "new finding")
        _note(case, "failure", message, _listing(new)).set("type", new[0].kind)
    elif standing.findings:
        known = all(finding.status == "known" for finding in standing.findings)
        message = "known defects" if known else "findings that do not fail the run"
        _note(case, "skipped", message, _listing(standing.findings))
    elif standing.state == "failed":
        _note(case, "skipped", "its failures have no finding of their own")
    elif standing.state not in ("passed", "partial"):
        _note(case, "skipped", STATE_MEANINGS[standing.state])
    SubElement(case, "system-out").text = tally_text(standing.cell.total)


def _listing(findings: Sequence[Finding]) -> str:
    return "\n\n".join(
        f"{finding.kind} {finding.id}: {finding.summary}\n{finding.case}\n"
        f"Expected: {finding.expected}\nObserved: {finding.observed}\nFolder: {finding.path}"
        for finding in findings
    )


def _describe_harness(case: Element, results: Results) -> None:
    if results.harness_errors:
        _note(case, "error", counted(results.harness_errors, "harness error"), "\n\n".join(results.errors))
    elif not results.backends:
        _note(case, "error", "no backend ran")
    elif sentence := cut_short(results):
        _note(case, "skipped", sentence)
