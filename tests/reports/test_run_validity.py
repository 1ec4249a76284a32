"""No green without work, and no red for an ordinary run: the rules, on made-up results."""

from copy import deepcopy
from dataclasses import replace

import pytest
from made_up_results import finding

from convfuzz.harness.cli.console import exit_status
from convfuzz.harness.cli.reporting import merge_runs
from convfuzz.reports.causes import regroup
from convfuzz.reports.history import follow
from convfuzz.reports.merge import merge, origins
from convfuzz.reports.record import BackendResults, Cell, Results, Session, Tally
from convfuzz.reports.results_file import results_text
from convfuzz.reports.validity import headline, idle_backends

DECLINED = Tally(unsupported=60)


def cell(valid=None, invalid=None, *, starved=0, dtype="float32"):
    valid, invalid, total = valid or Tally(), invalid or Tally(), Tally()
    total.add(valid)
    total.add(invalid)
    features = {"verdict: valid": valid, "verdict: invalid": invalid, f"dtype: {dtype}": deepcopy(total)}
    return Cell(total, features, starved=starved)


def backend(*, may_idle=False, **operators):
    totals = [each.total for each in operators.values()]
    judged, offered = sum(each.judged for each in totals), sum(each.offered for each in totals)
    return BackendResults("1", judged, may_idle=may_idle, offered=offered, operators=operators)


def healthy(**more):
    return backend(Conv=cell(Tally(112, unsupported=8), Tally(80)), **more)


def run(mine=None, *, other=None, shard="", seed=1, ended="complete", budget=None, **more):
    backends = {"mine": mine or healthy()} | ({"other": other} if other else {})
    session = Session(f"convfuzz run --shard '{shard}'", seed=seed, shard=shard, ended=ended, budget=budget)
    results = Results(**{"cases": 200, "operators": ["Conv"], "backends": backends, "sessions": [session], **more})
    regroup(results)
    return results


def after(previous, now):
    results = run(now)
    follow(results, run(previous))
    return results


def of_many_operators(make):
    return backend(**{f"Op{number}": make(number) for number in range(28)})


INVALID = {
    "mine declined all 60 valid cases": run(backend(Conv=cell(DECLINED, Tally(40))), other=healthy()),
    "mine declined all": run(backend(Conv=cell(DECLINED, Tally(40)), may_idle=True)),
    "26 of 30 cases of Pad inconclusive": run(healthy(Pad=cell(Tally(4, inconclusive=26), starved=26))),
    "mine ran out of memory on tiny": run(of_many_operators(lambda _: cell(Tally(1, inconclusive=1), starved=1))),
    "the budget ended with 2 unexplained failures": run(budget=5.0, untriaged=9, unexplained=2),
    "the budget ended before any case was generated": run(budget=1.0, cases=0),
    "the budget ended before other got a case": run(other=backend(), budget=1.0),
    "other judged nothing, since its share": run(other=backend()),
    "judged 3 of 120 valid cases of Conv, where the previous run judged 112 of 120": after(
        healthy(), backend(Conv=cell(Tally(3, unsupported=117), Tally(80)))
    ),
    "judged 0 of 60 valid cases of Pad,": after(healthy(Pad=cell(Tally(50))), healthy(Pad=cell(DECLINED))),
    "judged 3 of 112 valid cases of Op0, Op1, Op2 and 25 more": after(
        of_many_operators(lambda _: cell(Tally(4))),
        of_many_operators(lambda number: cell(Tally(1, unsupported=3) if number < 3 else Tally(unsupported=4))),
    ),
    "lacks shard 2/3 of seed 1": merge([run(shard="1/3"), run(shard="3/3")]),
    "lacks shard 2/2 of seed 1": merge([run(shard="1/2"), run(shard="1/2")]),
    "lacks shard 1/2 of seed 2": merge([run(shard="1/2"), run(shard="2/2", seed=2)]),
    "and 999,999,995 more of seed 1": merge([run(shard="1/999999999")]),
    "shard 2/2 was killed": merge([run(shard="1/2"), run(shard="2/2", ended="unfinished")]),
    "shard 2/2 was interrupted": merge([run(shard="1/2"), run(shard="2/2", ended="interrupted")]),
    "shard 2/2 is not a valid run: mine judged nothing": merge(
        [run(shard="1/2"), run(backend(Conv=cell(DECLINED)), shard="2/2")]
    ),
    "shard 1/2 is not a valid run: the budget ended with 1": merge(
        [merge([run(shard="1/2", unexplained=1)]), run(shard="2/2")]
    ),
}

ORDINARY = {
    "adversarial cases alone": run(backend(Conv=cell(invalid=Tally(200)))),
    "a default backend lacks the operator": run(backend(Im2Col=cell(DECLINED), may_idle=True), other=healthy()),
    "a named backend lacks one operator": run(healthy(Im2Col=cell(DECLINED))),
    "a slow backend's few valid cases are unsupported": run(backend(Conv=cell(Tally(unsupported=2), Tally(1)))),
    "absurd sizes exhaust memory": run(backend(Pad=cell(Tally(4, inconclusive=26)))),
    "a rare tiny case exhausts memory": run(backend(Pad=cell(Tally(500, inconclusive=5), starved=5))),
    "untriaged failures could not fail the run": run(budget=5.0, untriaged=9),
    "an interrupted run": run(budget=60.0, ended="interrupted", cases=0),
    "an interrupted run's report again": merge([run(ended="interrupted")]),
    "one shard by itself": run(shard="1/4"),
    "fewer cases than before": after(healthy(), backend(Conv=cell(Tally(3)))),
    "other operators than before": after(healthy(), backend(Pad=cell(Tally(3, unsupported=117)))),
    "another sort than before": after(backend(Conv=cell(Tally(99))), backend(Conv=cell(invalid=Tally(3, 0, 0, 99)))),
    "other types than before": after(healthy(), backend(Conv=cell(Tally(3, unsupported=37), dtype="bfloat16"))),
    "too few before to tell": after(backend(Conv=cell(Tally(2))), backend(Conv=cell(Tally(20, unsupported=180)))),
    "shards on different backends": merge([run(shard="1/2"), run(shard="2/2", backends={"gpu": healthy()})]),
    "merges of halves": merge([merge([run(shard="1/2")]), merge([run(shard="2/2")])]),
    "a killed shard that ran again": merge([run(shard="1/2", ended="unfinished"), run(shard="1/2"), run(shard="2/2")]),
    "a sweep with more shards than work": merge(
        [run(shard="1/2", seed=None), run(backend(), shard="2/2", seed=None, cases=0)]
    ),
}


@pytest.mark.parametrize("cause", INVALID)
def test_a_run_that_did_not_do_its_work_fails_and_says_why(cause):
    state, text = headline(INVALID[cause])
    assert (exit_status(INVALID[cause]), state) == (2, "broken")
    assert cause in text


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_run_stays_green(name):
    assert exit_status(ORDINARY[name]) == 0, headline(ORDINARY[name])


def test_a_budget_that_ended_too_soon_does_not_blame_the_backend():
    results = run(backend(), budget=1.0, cases=0)
    assert headline(results)[1] == "Not a valid run: the budget ended before any case was generated"
    assert not idle_backends(results)


def test_new_causes_and_harness_errors_keep_their_status_and_the_problem_is_still_named():
    failed = run(unexplained=1, findings=[finding(backend="mine")])
    broken = replace(failed, harness_errors=1)
    assert (exit_status(failed), exit_status(broken)) == (1, 3)
    assert all("1 unexplained failure" in headline(each)[1] for each in (failed, broken))


def test_a_shard_that_ran_twice_counts_once_and_loses_no_finding():
    first = run(shard="1/2", findings=[finding("a", "mine", count=4)])
    again = run(shard="1/2", findings=[finding("a", "mine", count=3), finding("b", "mine")], cases=150)
    again.sessions[0].command += " --out 'some where' -n 2"
    total = merge([again, first, deepcopy(first)])
    assert (total.cases, total.backends, len(total.sessions)) == (200, first.backends, 1)
    assert {each.id: each.count for each in total.findings} == {"a": 4, "b": 1}
    assert origins([again, first]) == {"findings/a": (1, "findings/a"), "findings/b": (0, "findings/b")}
    assert total.warnings == ["Shard 1/2 was given twice, and counts once."]


def test_a_merge_beside_its_own_part_counts_that_once():
    parts = [run(shard="1/2"), run(shard="2/2")]
    assert merge([parts[0], merge(parts)]).backends == merge(parts).backends


def test_the_same_shard_on_another_processor_is_no_repeat():
    other = replace(healthy(), details={"processor": "avx2"})
    assert merge([run(), run(other)]).backends["mine"].executions == 2 * healthy().executions


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (None, "lacks shard 2/2"),
        (run(shard="2/2", ended="unfinished"), "was killed"),
        (run(shard="2/2", unexplained=1), "unexplained failure"),
    ],
)
@pytest.mark.parametrize(("partial", "status"), [(False, 2), (True, 0)])
def test_report_writes_a_merge_with_a_gap_and_only_partial_allows_it(tmp_path, capsys, second, cause, partial, status):
    for name, results in {"1": run(shard="1/2"), "2": second}.items():
        (tmp_path / name).mkdir()
        if results:
            (tmp_path / name / "results.json").write_text(results_text(results))
    assert merge_runs([tmp_path / "1", tmp_path / "2"], tmp_path / "all", None, partial) == status
    assert cause in capsys.readouterr().out
    assert all(cause in (tmp_path / "all" / page).read_text() for page in ("index.html", "summary.md", "junit.xml"))
