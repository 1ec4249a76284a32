from itertools import product

import numpy as np
import pytest

from convfuzz.oracles import Invalid, Valid, judge
from convfuzz.strategies.catalog import chain_of
from convfuzz.strategies.sweeps import SWEEPABLE, Bounds, sweep_of

TINY = Bounds(size=1, kernel=1, stride=1, dilation=1, pad=0)


@pytest.mark.parametrize("op", SWEEPABLE)
def test_a_sweep_has_no_repeats_and_both_verdicts(op):
    plan = sweep_of(op, TINY)
    cases = plan.cases(0, plan.total + 5)
    assert len({case.geometry for case in cases}) == len(cases) == plan.total
    assert {"+".join(chain_of(case)) for case in cases} == {op}
    assert {Valid, Invalid} <= {type(judge(case, values=False)) for case in cases}


def test_a_sweep_holds_every_geometry_that_it_states():
    plan = sweep_of("Conv", Bounds(size=2, kernel=2, stride=2, dilation=1, pad=1))
    stated = {name: plan.bounds[name] for name in ("size", "kernel", "stride", "dilation", "pad begin")}
    assert list(stated.values()) == ["0 to 2", "0 to 2", "-1 to 2", "-1 to 1", "-1 to 1"]
    paddings = [*product((-1, 0, 1), repeat=2), "VALID", "SAME_UPPER", "SAME_LOWER"]
    found = set()
    for case in plan.cases(0, plan.total):
        attrs, sizes = case.nodes[0].attrs, (case.tensors[name].shape[2] for name in "xw")
        found.add((*sizes, *attrs["strides"], *attrs["dilations"], attrs.get("pads") or attrs["auto_pad"]))
    assert found == set(product(range(3), range(3), range(-1, 3), range(-1, 2), paddings))


@pytest.mark.parametrize("op", ["DeformConv", "FusedConv", "NhwcFusedConv", "NhwcConv"])
def test_offsets_masks_and_addends_fit_each_window(op):
    plan = sweep_of(op, Bounds(size=3, kernel=2, stride=2, dilation=1, pad=1))
    plan = plan.from_least({"size": 2, "kernel": 2, "stride": 1, "dilation": 1, "pad begin": 0, "pad end": 0})
    assert {type(judge(case, values=False)) for case in plan.cases(0, plan.total)} == {Valid}


def test_any_slice_is_that_part_of_the_whole():
    plan = sweep_of("ConvTranspose", TINY)
    assert [case for start in range(0, plan.total, 97) for case in plan.cases(start, start + 97)] == plan.cases(
        0, plan.total
    )


@pytest.mark.parametrize("op", SWEEPABLE)
def test_more_axes_are_reached_without_listing_them(op):
    plan = sweep_of(op, Bounds(axes=2))
    (case,) = plan.cases(plan.total - 1, plan.total)
    x = case.tensors["x"].data
    assert len(np.unique(x)) == min(x.size, 256**x.itemsize) > 1
    assert 1_000 < sweep_of(op, Bounds()).total < 100_000


def test_bad_bounds_and_names_are_refused():
    with pytest.raises(ValueError, match="stride must be from 1 to 64, not 0"):
        Bounds(stride=0)
    with pytest.raises(ValueError, match="no sweep of 'Relu'"):
        sweep_of("Relu", TINY)
