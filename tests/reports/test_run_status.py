from dataclasses import replace

import pytest
from made_up_results import finding, regrouped, small_run

from convfuzz.reports.record import BackendResults, Replay, Results, Session
from convfuzz.reports.status import failing, grouped
from convfuzz.reports.validity import cut_short, headline, idle_backends


def test_causes_rank_by_severity_so_that_absurd_sizes_come_last():
    findings = [finding("c", kind="crash"), finding("a", absurd=True), finding("b")]
    assert [each.id for each in regrouped(Results(), findings=findings).causes] == ["b", "c", "a"]


def test_only_new_findings_that_are_bad_enough_and_off_the_baseline_fail_a_run():
    findings = [
        finding("at the threshold", kind="crash"),
        finding("worse"),
        finding("milder", kind="memory"),
        finding("known", status="known"),
        finding("on the baseline", backend="old"),
    ]
    results = regrouped(Results(), findings=findings, fail_on="crash", baseline="old")
    assert [each.id for each in failing(results)] == ["worse", "at the threshold"]


def test_findings_are_grouped_against_the_previous_run():
    groups = {name: [each.id for each in members] for name, members in grouped(small_run()).items()}
    assert groups == {"new": ["a1"], "still failing": ["b2"], "known": ["c3"], "baseline": []}


def test_a_backend_that_only_said_unsupported_is_idle():
    backends = {"ran": BackendResults(executions=1), "replayed": BackendResults(), "idle": BackendResults()}
    replays = [Replay("x", "replayed", "pass"), Replay("x", "idle", "unsupported")]
    assert idle_backends(Results(backends=backends, replays=replays)) == ["idle"]


@pytest.mark.parametrize(
    ("change", "level"),
    [
        ({}, "passed"),
        ({"findings": [finding()]}, "failed"),
        ({"harness_errors": 1}, "broken"),
        ({"backends": {}}, "broken"),
        ({"backends": {"idle": BackendResults()}}, "broken"),
        ({"sessions": [Session(ended="interrupted")]}, "partial"),
    ],
)
def test_only_a_whole_and_sound_run_is_called_passed(change, level):
    assert headline(regrouped(small_run(), **{"findings": [], **change}))[0] == level


def test_resuming_completes_a_run_but_another_shard_or_machine_does_not():
    killed = Session(seed=1, shard="1/2", ended="unfinished")
    resumed = replace(killed, command="convfuzz run --resume", ended="complete")
    assert not cut_short(Results(sessions=[killed, resumed]))
    assert cut_short(Results(sessions=[killed, replace(resumed, shard="2/2")]))
    assert cut_short(Results(sessions=[killed, replace(resumed, command="convfuzz run")]))


@pytest.mark.parametrize(("result", "level"), [("unsupported", "broken"), ("pass", "passed")])
def test_a_replay_of_unsupported_cases_alone_is_not_called_passed(result, level):
    backends = {"ort-cpu": BackendResults(may_idle=True)}
    assert headline(Results(backends=backends, replays=[Replay("case.json", "ort-cpu", result)]))[0] == level
