from copy import deepcopy
from dataclasses import is_dataclass, replace

import pytest
from made_up_results import FEATURES, cell, finding, small_run

from convfuzz.reports.causes import regroup
from convfuzz.reports.history import MOST_PAST_RUNS, follow
from convfuzz.reports.merge import MOST_ERRORS, MOST_REASONS, absorb, merge, origins
from convfuzz.reports.record import BackendResults, Divergence, Fixed, PastRun, Replay, Results, RuleTally, Sweep, Tally
from convfuzz.reports.validity import idle_backends


def mutable_parts(value):
    if is_dataclass(value) and not value.__dataclass_params__.frozen:
        children = vars(value).values()
    elif isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
    else:
        return set()
    return {id(value)}.union(*map(mutable_parts, children))


def run_of(*findings, version="1", **more):
    results = Results(backends={"ort-cpu": BackendResults(version, 1)}, findings=list(findings), **more)
    regroup(results)
    return results


def test_absorbing_into_nothing_loses_nothing_and_shares_nothing():
    part, total = replace(small_run(), history=[]), Results()
    regroup(part)
    absorb(total, part)
    regroup(total)
    assert total == part
    assert not mutable_parts(total) & mutable_parts(part)


def test_absorbing_leaves_the_part_as_it_was():
    part, total = small_run(), Results()
    absorb(total, part)
    absorb(total, part)
    assert part == small_run()


def test_every_count_is_added():
    def filled(record, number):
        counts = [name for name, value in vars(record).items() if type(value) is int and name != "format"]
        return replace(record, **dict.fromkeys(counts, number))

    def run(number):
        backend = filled(BackendResults(unsupported={"why": number}, variants={"plain": number}), number)
        backend.operators["Conv"] = replace(cell(), total=filled(Tally(), number), starved=number)
        backend.operators["Conv"].features["opset: 7"] = filled(Tally(), number)
        backend.rules["input-rank"] = filled(RuleTally({"shape": number}), number)
        return filled(Results(backends={"ort-cpu": backend}), number)

    assert replace(merge([run(2), run(3)]), merged=False, invalid_parts={}) == run(5)


def test_pairs_keep_their_meaning_across_vocabularies():
    other = ["layout: strided", *reversed(FEATURES)]
    first, second = run_of(features=FEATURES), run_of(features=other)
    first.backends["ort-cpu"].operators["Conv"] = cell(("passed", 0, 2))
    second.backends["ort-cpu"].operators["Conv"] = cell(("passed", 0, 5), features=other)
    total = merge([first, second])
    assert total.features == [*FEATURES, "layout: strided"]
    assert total.backends["ort-cpu"].operators["Conv"] == cell(
        ("passed", 0, 2), ("passed", 0, 5), features=total.features
    )


@pytest.mark.parametrize(
    ("first", "later", "kept"),
    [
        ({}, {}, "first"),
        ({"shrunk": False}, {}, "later"),
        ({"flaky": True}, {}, "later"),
        ({}, {"flaky": True}, "first"),
        ({}, {"shrunk": False}, "first"),
    ],
)
def test_a_finding_seen_twice_is_counted_once_with_its_better_record(first, later, kept):
    parts = [run_of(finding(case="first", count=2, **first)), run_of(finding(case="later", count=3, **later))]
    assert [(each.case, each.count) for each in merge(parts).findings] == [(kept, 5)]
    assert origins(parts) == {"findings/a1": (["first", "later"].index(kept), "findings/a1")}


def test_two_versions_of_one_spec_stay_two_columns_with_a_folder_each():
    old = run_of(finding(), version="1.24", replays=[Replay("x", "ort-cpu", "pass")], baseline="ort-cpu")
    parts = [old, run_of(finding(), version="1.32"), deepcopy(old)]
    total = merge(parts)
    columns = {spec: backend.executions for spec, backend in total.backends.items()}
    assert columns == {"ort-cpu (1.24)": 2, "ort-cpu (1.32)": 1}
    assert [(each.backend, each.path, each.count) for each in total.findings] == [
        ("ort-cpu (1.24)", "findings/a1", 2),
        ("ort-cpu (1.32)", "findings/a1-2", 1),
    ]
    assert origins(parts) == {"findings/a1": (0, "findings/a1"), "findings/a1-2": (1, "findings/a1")}
    assert [replay.backend for replay in total.replays] == [total.baseline] == ["ort-cpu (1.24)"]
    assert merge([total, run_of(version="1.32")]).backends.keys() == columns.keys()
    assert parts[0] == parts[2]


def test_a_backend_that_ran_on_another_machine_is_not_unavailable():
    cpu = run_of(unavailable={"ort-cuda": "no GPU", "torch-cuda": "no GPU"})
    gpu = Results(backends={"ort-cuda": BackendResults("1", 1)})
    assert merge([cpu, gpu]).unavailable == merge([gpu, cpu]).unavailable == {"torch-cuda": "no GPU"}


def test_what_one_shard_still_finds_is_not_fixed():
    assert not merge([run_of(fixed=[Fixed("a1", "ort-cpu", "crash", ["Conv"])]), run_of(finding())]).fixed


def test_the_strictest_threshold_holds_for_the_whole():
    assert merge([run_of(fail_on="crash"), run_of(fail_on="hang")]).fail_on == "hang"


def test_a_divergence_keeps_its_smallest_example():
    parts = [run_of(divergences=[Divergence(["Pad"], "why", 1, f"of {size}", size)]) for size in (9, 4, 6)]
    assert merge(parts).divergences == [Divergence(["Pad"], "why", 3, "of 4", 4)]


def test_sweeps_add_up_only_within_the_same_bounds():
    parts = [run_of(sweeps=[Sweep("Pad", {"size": size}, 10, valid=5)]) for size in ("3", "3", "4")]
    assert [(sweep.total, sweep.valid) for sweep in merge(parts).sweeps] == [(10, 10), (10, 5)]


def test_messages_are_distinct_and_do_not_grow_without_end():
    total = Results()
    for at in range(MOST_REASONS + 50):
        part = run_of(errors=["same", f"error {at}"])
        part.backends["ort-cpu"].unsupported[f"reason {at}"] = 1
        absorb(total, part)
    assert len(total.errors) == len(set(total.errors)) == MOST_ERRORS
    reasons = total.backends["ort-cpu"].unsupported
    assert (len(reasons), sum(reasons.values())) == (MOST_REASONS + 1, MOST_REASONS + 50)


@pytest.mark.parametrize(
    ("replay", "flaky", "is_fixed"),
    [
        (Replay("last/findings/a1", "ort-cpu", "pass"), False, True),
        (Replay("last/findings/a1/case.json", "ort-cpu", "unspecified"), False, True),
        (Replay("last/findings/a1", "ort-cpu", "pass"), True, False),
        (Replay("last/findings/a1", "ort-cpu", "unsupported"), False, False),
        (Replay("last/findings/a1", "ort-cpu", "crash"), False, False),
        (Replay("last/findings/a1", "torch-cpu", "pass"), False, False),
        (Replay("last/findings/ba1", "ort-cpu", "pass"), False, False),
    ],
)
def test_a_vanished_finding_is_fixed_only_if_its_own_case_passed(replay, flaky, is_fixed):
    results = run_of(finding("stays"), replays=[replay])
    follow(results, run_of(finding("a1", flaky=flaky), finding("stays")))
    vanished = [
        Fixed("a1", "ort-cpu", "wrong_value", ["Conv"], "fails as a1", "", "previous run", "a1", "wrong_result")
    ]
    assert (results.fixed, results.unseen) == ((vanished, []) if is_fixed else ([], vanished))


def test_history_is_carried_on_and_capped_however_often_it_is_followed():
    previous = small_run()
    regroup(previous)
    previous.history = [PastRun(f"day {at}", at) for at in range(MOST_PAST_RUNS)]
    results = run_of(replays=[Replay("findings/a1", "ort-cpu", "pass")])
    follow(results, previous)
    ids = ["ort-cpu a1", "ort-cpu b2", "ort-cpu c3"]
    latest = PastRun("2026-03-02T04:05:06Z", 6, ids, ids)
    assert results.history == [*previous.history[1:], latest]
    once = deepcopy(results)
    follow(results, previous)
    assert results == once


@pytest.mark.parametrize(("excused", "idle"), [((True, True), []), ((True, False), ["ort-cpu"])])
def test_a_backend_may_idle_in_the_whole_if_it_might_in_every_part(excused, idle):
    parts = [Results(backends={"ort-cpu": BackendResults(may_idle=each)}) for each in excused]
    assert idle_backends(merge(parts)) == idle
