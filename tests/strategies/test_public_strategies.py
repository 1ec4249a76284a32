from random import Random

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from convfuzz.oracles import Case, Invalid, Node, Rule, Tensor, Valid, judge
from convfuzz.strategies import adversarial_cases, layer_cases, mutants, valid_cases
from convfuzz.strategies.catalog import CHAINS, GRAPHS, VENDOR_CHAINS, chain_of
from convfuzz.strategies.engine.choices import Choices
from convfuzz.strategies.generate import adversarial_case

NAMES = ["+".join(chain) for chain in CHAINS + VENDOR_CHAINS if chain not in GRAPHS]


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=8)
@given(data=st.data())
def test_valid_cases_are_valid_and_adversarial_ones_are_not(name, data):
    valid, adversarial = data.draw(valid_cases(name)), data.draw(adversarial_cases(name))
    assert isinstance(judge(valid), Valid)
    assert not isinstance(judge(adversarial), Valid)
    assert "+".join(chain_of(valid)) == "+".join(chain_of(adversarial)) == name


@pytest.mark.parametrize("rule", list(Rule))
@settings(max_examples=4)
@given(data=st.data())
def test_a_named_rule_is_broken_alone(rule, data):
    verdict = judge(data.draw(adversarial_cases(rule=rule.value)))
    assert isinstance(verdict, Invalid)
    assert verdict.rules == (rule,)


@pytest.mark.parametrize("name", NAMES)
def test_each_rule_that_is_accepted_for_a_chain_can_be_drawn(name):
    choices = Choices(Random(0).randrange, np.random.PCG64(0), frozenset())
    for rule in Rule:
        try:
            adversarial_cases(name, rule=rule)
        except InvalidArgument:
            continue
        assert any(adversarial_case(choices, tuple(name.split("+")), rule) for _ in range(30)), rule


@settings(max_examples=1)
@given(valid_cases("Conv"))
def test_the_first_case_is_a_single_element(case):
    assert case.nodes[0].attrs == {}
    assert {name: (tensor.dtype, tensor.shape) for name, tensor in case.tensors.items()} == {
        "x": ("float32", (1, 1, 1)),
        "w": ("float32", (1, 1, 1)),
    }


def test_shrinking_keeps_only_what_the_failure_needs():
    quick = settings(phases=[Phase.generate, Phase.shrink], max_examples=300)
    case = find(valid_cases("DepthToSpace"), lambda case: case.nodes[0].attrs["blocksize"] == 3, settings=quick)
    assert case.nodes[0].attrs == {"blocksize": 3}
    assert (case.tensors["x"].dtype, case.tensors["x"].shape) == ("float32", (1, 9, 1, 1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: valid_cases("conv"), "did you mean .Conv."),
        (lambda: valid_cases("Gemm"), "choose from .Conv."),
        (lambda: valid_cases(["Conv"]), "no operator or chain"),
        (lambda: adversarial_cases("Conv", rule="bias_shape"), "did you mean .bias-shape."),
        (lambda: adversarial_cases("Flatten", rule=Rule.BIAS_SHAPE), "No case of Flatten breaks the rule 'bias-shape'"),
        (lambda: adversarial_cases("Pad+Conv", rule="input-rank"), "breaks the rule 'input-rank' and no other"),
    ],
)
def test_bad_options_are_refused_before_any_draw(build, message):
    with pytest.raises(InvalidArgument, match=message):
        build()


@settings(max_examples=8)
@given(data=st.data())
def test_a_layer_and_its_mutant_are_valid(data):
    layer = data.draw(layer_cases("ConvTranspose"))
    for case in layer, data.draw(mutants(layer)):
        assert case.ops == ("ConvTranspose",)
        assert isinstance(judge(case, values=False), Valid)


def test_what_has_no_layer_or_no_mutant_is_refused_at_once():
    with pytest.raises(InvalidArgument, match="No network has a layer that runs as Reshape"):
        layer_cases("Reshape")
    with pytest.raises(InvalidArgument, match="this one is invalid"):
        mutants(Case((Node("MaxPool", ("x",)),), {"x": Tensor(np.ones((1, 1, 2), np.float32))}, 19))
    with pytest.raises(InvalidArgument, match="not a str"):
        mutants("case.json")
