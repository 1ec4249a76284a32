"""Which unit of work comes when."""

import json
import random
import time
from collections import Counter
from contextlib import closing, contextmanager

import pytest
from faulty import options_of

from convfuzz.harness.campaign.backlog import GRAVE, LAST, LESSER, Backlog, tier_of
from convfuzz.harness.campaign.budget import Effort, TimeBudget
from convfuzz.harness.campaign.campaign import Campaign
from convfuzz.harness.campaign.folder import Folder
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Hello, Item, Parent, PathRecord, UnitResult
from convfuzz.harness.triage.identify.pending import PendingFailure
from convfuzz.strategies.catalog import chain_of


def test_a_run_replays_one_entry_of_each_shipped_cause():
    options, inputs = options_of(), Inputs()
    inputs.read_corpora(options)
    inputs.select_replays(options)
    causes = {each.id: (each.cause or each.id, each.versions, each.processor) for _, each in inputs.defects}
    replayed = Counter(causes[item.origin] for item in inputs.items)
    selected = {causes[each.id] for _, each in inputs.defects if chain_of(each.case) in options.chains}
    assert replayed == dict.fromkeys(selected, 1)
    assert len(replayed) < len(causes)


def pending(severity, kind, size=1):
    return PendingFailure("backend", kind, ["Conv"], "", "", False, "", "", "", size, "", severity=severity)


def test_the_gravest_failures_are_triaged_first_and_apart_from_absurd_ones():
    backlog = Backlog([pending("extreme", "crash"), pending("refused", "refused_valid"), pending("crash", "crash", 9)])
    tiers = [[[tier_of(each) for each in batch] for batch in backlog.take()] for _ in range(2)]
    assert tiers == [[[GRAVE], [LESSER]], [[LAST]]]


def test_a_group_waits_while_it_is_in_triage():
    backlog = Backlog([pending("crash", "crash"), pending("refused", "refused_valid")])
    kinds = [[batch[0].kind for batch in backlog.take(busy)] for busy in ([pending("crash", "crash", 9)], [])]
    assert kinds == [["refused_valid"], ["crash"]]


@contextmanager
def greeted(out, inputs=None, **flags):
    with closing(Folder(out)) as folder:
        run = Campaign(options_of(out=out, workers=2, **flags), inputs or Inputs(), folder, time.monotonic())
        run.greet([Hello({"ort-cpu": "ort-cpu"}, {"ort-cpu": {}})])
        yield run


def done(unit):
    """A tenth of its cases are the same in every unit, and it meets a new kernel path."""
    numbers = [at + (unit.index + 1) * 1000 * (at % 10 > 0) for at in range(unit.count)]
    paths = {"ort-cpu": {f"path {unit.index}": PathRecord(1, parents=[Parent(f"parent {unit.index}")])}}
    return UnitResult(digests="".join(f"{number:016x}" * 2 for number in numbers), paths=paths)


@pytest.mark.parametrize(("flags", "waits"), [({"cases": 5000}, True), ({"budget": "1h"}, False)])
def test_a_repeatable_run_waits_only_for_the_round_before_the_last(tmp_path, flags, waits):
    with greeted(tmp_path, **flags) as run:
        first, second, third = (run.next_unit() for _ in range(3))
        run.receive(first, done(first))
        fourth = run.next_unit()
    assert [(unit.opens, unit.count) for unit in (first, second)] == [(True, 128)] * 2
    assert (third is None, fourth.opens, fourth.count) == (waits, False, 256)


def test_a_run_that_stops_during_its_last_replay_replays_again_when_it_resumes(tmp_path):
    with greeted(tmp_path, Inputs(items=[Item("stored", "")]), cases=5000) as run:
        replay, *_ = list(iter(run.next_unit, None))
        replayed = []
        for step in lambda: None, lambda: run.receive(replay, UnitResult()):
            step()
            run.checkpoint()
            replayed.append(json.loads((tmp_path / Folder.PROGRESS).read_text())["position"]["replayed"])
    assert (replay.work, replayed) == ("replay", [False, True])


def units_of(out, workers):
    """The results come in a random order."""
    chance, running, units = random.Random(workers), [], []
    with greeted(out, cases=20_000) as run:
        while True:
            while len(running) < workers and (unit := run.next_unit()):
                running.append(unit)
                units.append((unit.index, unit.count, unit.layers, unit.broods))
            if not running:
                return units, run.writer.results.cases
            unit = running.pop(chance.randrange(len(running)))
            run.receive(unit, done(unit))


def test_a_repeatable_run_has_the_same_units_in_whatever_order_they_end(tmp_path):
    units, cases = units_of(tmp_path / "1", 1)
    assert 20_000 <= cases < 20_020
    assert any(broods for *_, broods in units)
    assert {128, 256, 512} < {count for _, count, *_ in units}
    for workers in 2, 7, 64:
        assert units_of(tmp_path / str(workers), workers) == (units, cases)


def test_lesser_failures_wait_once_they_have_had_their_share_of_the_time():
    budget = TimeBudget(Effort(fuzz_seconds=40, tier_seconds=[5, 65, 15]), 300, time.monotonic(), 2)
    failures = pending("crash", "crash"), pending("refused", "refused_valid"), pending("extreme", "crash")
    assert [budget.may_start_triage(each, fuzzing=True, overtime=False) for each in failures] == [True, False, False]
    assert all(budget.may_start_triage(each, fuzzing=False, overtime=False) for each in failures)


@pytest.mark.parametrize(("seconds", "started"), [(10, [True, False, True]), (60, [True, True, True])])
def test_a_hang_on_bad_input_waits_until_the_run_can_afford_it(seconds, started):
    budget = TimeBudget(Effort(fuzz_seconds=seconds), 300, time.monotonic(), 2)
    failures = pending("crash", "hang"), pending("unsafe", "hang"), pending("extreme", "crash")
    assert [budget.may_start_triage(each, fuzzing=True, overtime=False) for each in failures] == started
