from made_up_results import cell, finding, regrouped, small_run

from convfuzz.harness.campaign.tags import TAGS
from convfuzz.reports.coverage import coverage
from convfuzz.reports.matrix import VALID_CASES, matrix
from convfuzz.reports.record import BackendResults, Results


def state(*cases):
    operators = {"Pad": cell(*cases, features=["verdict: valid", "verdict: invalid"])}
    return matrix(Results(backends={"one": BackendResults(operators=operators)}))["Pad"]["one"].state


def test_a_cause_counts_once_in_each_cell_where_it_has_findings():
    findings = [finding("a", cause="x"), finding("b", cause="x"), finding("c", ops=["Flatten"], cause="x")]
    standings = matrix(regrouped(small_run(), findings=findings))
    assert [len(standings[op]["ort-cpu"].causes) for op in ("Conv", "Flatten", "Pad")] == [1, 1, 0]


def test_an_operator_whose_cases_were_mostly_inconclusive_does_not_pass():
    lost, computed, rejected = ("inconclusive", 0), ("passed", 0), ("passed", 1)
    assert state(lost, lost, computed) == "unjudged"
    assert state(lost, lost, computed, rejected, rejected) == "unjudged"
    assert state(lost, computed, computed) == "passed"


def test_nothing_but_a_passed_case_counts_as_passed():
    states = {op: [standing.state for standing in row.values()] for op, row in matrix(small_run()).items()}
    assert states == {
        "Conv": ["failed", "partial"],
        "Pad": ["passed", "unsupported"],
        "MaxPool": ["failed", "unjudged"],
        "Pad+Conv": ["failed", "untested"],
        "Col2Im": ["untested", "untested"],
    }


def test_rejections_alone_do_not_pass_an_operator_whose_valid_cases_are_unsupported():
    assert state(("unsupported", 0), ("passed", 1)) == "unsupported"
    assert state(("unsupported", 0), ("passed", 1), ("passed", 0)) == "partial"
    assert VALID_CASES in TAGS


def test_coverage_names_what_only_other_backends_executed():
    each, overall = coverage(small_run())
    assert (overall.pairs, each["ort-cpu"].pairs, each["torch-meta"].pairs) == (7, 7, 3)
    assert each["torch-meta"].missing_features == ["dtype: float16"]
    assert each["torch-meta"].missing_pairs == {"dtype: float32": ["window: dilated"], "opset: 19": ["window: dilated"]}
    assert not each["ort-cpu"].missing_features
    assert not each["ort-cpu"].missing_pairs
