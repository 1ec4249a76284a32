"""The results as JUnit XML: a suite per backend, and in it a test case per cause and one per operator or chain."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .causes import findings_by_cause, particulars, title
from .matrix import STATE_MEANINGS, Standing, matrix, tally_text
from .model import last_line, model_status, run_name, run_text
from .record import Cause, Finding, ModelCheck, Results
from .status import failing, history_key
from .text import printable
from .validity import cut_short, problems


def junit_xml(results: Results) -> str:
    root = Element("testsuites", name="convfuzz", time=f"{sum(session.seconds for session in results.sessions):.3f}")
    suites = {spec: _suite(root, spec) for spec in results.backends}
    for spec, backend in results.backends.items():
        properties = SubElement(suites[spec], "properties")
        for name, value in {"version": backend.version, **backend.details}.items():
            SubElement(properties, "property", name=printable(name), value=printable(value))
    findings, failures = findings_by_cause(results), failing(results)
    for cause in results.causes:
        case, text = _case(suites[cause.backend], cause.id), _description(cause, findings[history_key(cause)])
        if cause in failures:
            _note(case, "failure", cause.title, text).set("type", cause.severity)
        else:
            _note(case, "skipped", f"{_excuse(cause, results)}: {cause.title}", text)
    for op, row in matrix(results).items():
        for spec, standing in row.items():
            _describe_operator(_case(suites[spec], op), standing)
    for spec, why in results.unavailable.items():
        _note(_case(_suite(root, spec), "backend"), "skipped", f"unavailable: {why}")
    own = _suite(root, "convfuzz")
    _describe_run(_case(own, "harness"), results)
    if results.model and results.model.verdict:
        _describe_model(_case(own, results.model.model), results.model, model_status(results))
    for element in (root, *root):
        for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # Jenkins's schema has it on a suite alone.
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


def _excuse(cause: Cause, results: Results) -> str:
    if cause.backend == results.baseline:
        return "on the baseline"
    return "known" if cause.status == "known" else f"new, but milder than {results.fail_on}"


def _description(cause: Cause, findings: Sequence[Finding]) -> str:
    symptoms = [f"  {finding.path}: {title(finding)}" for finding in findings]
    return "\n".join([f"[{cause.severity}] {cause.title}", *particulars(findings, Path()), "findings:", *symptoms])


def _describe_operator(case: Element, standing: Standing) -> None:
    """It never fails: its causes do, once each."""
    if standing.causes:
        _note(case, "skipped", f"see {', '.join(cause.id for cause in standing.causes)}")
    elif standing.state == "failed":
        _note(case, "skipped", "its failures have no finding of their own")
    elif standing.state not in ("passed", "partial"):
        _note(case, "skipped", STATE_MEANINGS[standing.state])
    SubElement(case, "system-out").text = tally_text(standing.cell.total)


def _describe_model(case: Element, model: ModelCheck, status: int) -> None:
    runs = "\n".join(f"{run_name(run)}: {run.result}: {run_text(run)}" for run in model.runs)
    if status or model.verdict != "correct":
        _note(case, ("skipped", "failure", "error")[status], last_line(model), runs)


def _describe_run(case: Element, results: Results) -> None:
    if reasons := problems(results):
        _note(case, "error", "; ".join(reasons), "\n\n".join([*reasons, *results.errors]))
    elif sentence := cut_short(results):
        _note(case, "skipped", sentence)
