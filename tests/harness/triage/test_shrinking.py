from math import prod

import pytest

from convfuzz.harness.triage.shrink.mutations import mutations_of
from convfuzz.oracles import Invalid, Valid, judge
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS, VENDOR_CHAINS, chain_of


def simplest(case, fails):
    """Takes simpler cases for as long as one still fails."""
    seen, progressed = {case}, True
    while progressed:
        progressed = False
        for name in mutations_of(case):
            while mutation := mutations_of(case).get(name):
                candidates = (other for value in mutation.simpler for other in mutation.candidates(value))
                simpler = next((other for other in candidates if other not in seen and fails(other)), None)
                if simpler is None:
                    break
                seen.add(simpler)
                case, progressed = simpler, True
    return case


@pytest.mark.parametrize("chain", CHAINS + VENDOR_CHAINS, ids="+".join)
def test_a_failure_of_every_valid_case_shrinks_to_a_few_plain_elements(chain):
    def fails(case):
        verdict = judge(case, values=False)
        return isinstance(verdict, Valid) and chain_of(case) == chain

    for case in draw_batch(3, 0, 1, [chain], "valid"):
        small = simplest(case, fails)
        assert max(map(prod, judge(small, values=False).shapes.values())) <= 8
        assert (small.upstream, small.rerun) == (None, {})
        assert {(tensor.layout, tensor.declared) for tensor in small.tensors.values()} == {("contiguous", "static")}


def test_an_invalid_case_shrinks_to_a_small_one_that_breaks_the_same_rule():
    def rules(case):
        verdict = judge(case, values=False)
        return verdict.rules if isinstance(verdict, Invalid) else ()

    cases = [case for case in draw_batch(3, 0, 40, CHAINS, "adversarial") if len(rules(case)) == 1]
    assert len(cases) > 10
    for case in cases:
        broken = rules(case)
        small = simplest(case, lambda other, broken=broken: rules(other) == broken)
        assert all(tensor.data.size <= 16 for tensor in small.tensors.values())


def test_growing_a_valid_case_keeps_its_dependent_sizes_in_step():
    for case in draw_batch(3, 0, 20, [("Conv",), ("ConvTranspose",), ("QLinearConv",)], "valid"):
        for name in "the channels per group", "the output channels per group":
            mutation = mutations_of(case)[name]
            grown = next(mutation.candidates(mutation.others[0]))
            assert grown.tensors["w"].data.size > case.tensors["w"].data.size
            assert isinstance(judge(grown, values=False), Valid)
