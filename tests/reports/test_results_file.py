import json
from dataclasses import replace
from pathlib import Path

import pytest
from made_up_results import AWKWARD, regrouped, small_run, with_text

from convfuzz.corpus.formats.errors import BadInput
from convfuzz.reports.html import html_report
from convfuzz.reports.junit import junit_xml
from convfuzz.reports.markdown import finding_report, job_summary
from convfuzz.reports.results_file import read_results, results_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_results_survive_the_round_trip_whatever_their_text(tmp_path, encoding):
    results = regrouped(with_text(small_run(), AWKWARD))
    (tmp_path / "results.json").write_text(results_text(results), encoding=encoding, newline="\r\n")
    assert read_results(tmp_path) == read_results(tmp_path / "results.json") == results


def test_a_real_run_saved_in_format_1_still_opens_and_shows():
    results = read_results(Path(__file__).parent / "samples" / "format-1")
    assert (results.cases, results.backends["ort-cpu"].version, len(results.findings)) == (9316, "1.32.0", 3)
    assert (results.sweeps[0].total, len(results.replays), len(results.history)) == (9216, 2, 1)
    assert results.backends["ort-cpu"].too_loose == 0
    shown = [html_report(results), junit_xml(results), job_summary(results)]
    for finding in results.findings:
        assert all(finding.id in text for text in (*shown, finding_report(finding, results)))


def test_the_promised_keys_are_written_even_at_their_defaults():
    plain = json.loads(results_text(replace(small_run(), cases=0)))
    assert {"format", "cases", "geometries", "harness_errors"} <= plain.keys()
    assert {"version", "executions", "rejections", "unclassified"} <= plain["backends"]["torch-meta"].keys()
    assert {"id", "backend", "kind", "ops", "rule", "status", "flaky", "count", "path"} <= plain["findings"][0].keys()
    assert {"id", "backend", "title", "status", "severity", "findings"} <= plain["causes"][0].keys()
    assert {"source", "backend", "result", "cause"} <= plain["replays"][0].keys()


@pytest.mark.parametrize(
    ("steps", "value", "cause"),
    [
        (["format"], 2, "is in format 2.*upgrade"),
        (["format"], 0, "format: expected 1, found 0"),
        (["cases"], "many", "cases: expected an integer"),
        (["fail_on"], "anything", "fail_on: unknown kind"),
        (["findings", 1, "kind"], "crush", r"findings\[1\].kind: .*did you mean 'crash'"),
        (["fixed", 0, "kind"], "odd", "unknown kind"),
        (["findings", 0, "backend"], "other", "not among the backends"),
        (["backends", "ort-cpu", "operators", "Pad", "pairs", "opset: 19"], "xyz", "hexadecimal mask"),
        (["backends", "ort-cpu", "operators", "Pad", "pairs", "opset: 19"], "fff", "of 5 bits"),
        *(
            (["findings", 0, "path"], path, "expected findings/<name>")
            for path in ("", "findings/", "findings/..", "findings/a/b", "/findings/a", "findings/a\\b", "findings/a\n")
        ),
    ],
)
def test_bad_results_are_refused_with_the_file_and_the_cause(tmp_path, steps, value, cause):
    holder = plain = json.loads(results_text(small_run()))
    for step in steps[:-1]:
        holder = holder[step]
    holder[steps[-1]] = value
    (tmp_path / "results.json").write_text(json.dumps(plain))
    with pytest.raises(BadInput, match=f"results.json: .*{cause}"):
        read_results(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "does not exist"), ('{"format": 1, "ca', "truncated"), ("[]", "not hold"), ('{"format": 1}', "not hold")],
)
def test_a_file_that_holds_no_results_is_refused(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "results.json").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_results(tmp_path)
