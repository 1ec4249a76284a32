"""Whatever kind of case an exhaustive small sweep calls valid, the strategies draw."""

from random import Random

import pytest
from reach import facts_of, hopeful_sweep, never_drawn

from convfuzz.harness.triage.identify.describe import one_line
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.engine import Aspect, Choices
from convfuzz.strategies.generate import valid_case
from convfuzz.strategies.support import Support
from convfuzz.strategies.sweeps import SWEEPABLE, Bounds

SMALL = Bounds(size=3, kernel=2, stride=2, dilation=2, pad=1)
MOST_SWEPT = 700
PATIENCE = 30_000


def swept(op):
    """All of it, or of a chain's many cases a fixed sample."""
    plan = hopeful_sweep(op, SMALL)
    if plan.total <= MOST_SWEPT:
        return plan.cases(0, plan.total)
    return [plan.cases(at, at + 1)[0] for at in Random(0).sample(range(plan.total), MOST_SWEPT)]


def drawn(op, count=PATIENCE):
    c = Choices.of(Random(0))
    c.small = True
    for _ in range(count):
        c.swarm = frozenset(aspect for aspect in Aspect if c.chance(50))
        yield valid_case(c, tuple(op.split("+")))


@pytest.mark.parametrize("op", SWEEPABLE)
def test_every_corner_of_the_sweep_is_drawn(op):
    lacking, corners = never_drawn(swept(op), drawn(op), every_pair=False)
    assert corners >= 8
    assert not {" and ".join(corner): one_line(case) for corner, case in lacking.items()}


def test_a_corner_that_is_never_drawn_is_named():
    def fits(case):
        return not any("padded < span" in facts for facts in facts_of(case))

    lacking, _ = never_drawn(swept("MaxPool"), filter(fits, swept("MaxPool")), every_pair=False)
    assert ("ceil_mode=1", "padded < span") in lacking


def test_integers_are_padded_with_both_ends_of_their_range():
    cases = draw_batch(0, 0, 100, [("Pad",)], "valid", [Support(dtypes="int16")])
    assert {-(2**15), 2**15 - 1} <= {case.tensors["value"].data.item() for case in cases if "value" in case.tensors}
