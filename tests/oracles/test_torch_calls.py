"""What only torch can ask for: divisors, integer pools, complex convolutions, and further derivatives."""

from dataclasses import replace

import numpy as np
import pytest

from convfuzz.corpus import BadInput
from convfuzz.corpus.formats.case_file import case_from_plain, case_to_plain
from convfuzz.harness.execution.packing import pack_case, unpack_case
from convfuzz.oracles import Case, Node, Rule, Style, Tensor, judge
from convfuzz.oracles.model import STYLES, gradient_name, second_gradient_name, tangent_name
from convfuzz.oracles.operators import operator_named
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.styles import styled

RANDOM = np.random.default_rng(0)


def case_of(op, attrs, outputs=("y",), **arrays):
    node = Node(op, tuple(arrays), outputs, attrs, operator_named(op).domain)
    return Case((node,), {name: Tensor(np.asarray(data)) for name, data in arrays.items()}, 22)


def results(case):
    return {name: expected.values for name, expected in judge(case).outputs.items()}


def test_a_divisor_replaces_the_count_of_every_window():
    window = {"kernel_shape": (1, 2), "strides": (1, 2), "pads": (0, 1, 0, 1)}
    x = np.float32([[[[1, 2, 4, 8]]]])
    case = replace(case_of("TorchAvgPool", window | {"divisor_override": -4}, x=x), upstream=Tensor(x.ravel()[:3]))
    assert results(case)["y"].ravel().tolist() == [-0.25, -1.5, -2]
    assert results(case)[gradient_name("x")].ravel().tolist() == [-0.25, -0.5, -0.5, -1]
    assert judge(case_of("TorchAvgPool", window | {"divisor_override": 0}, x=x)).rules == (Rule.DIVISOR_NONZERO,)


@pytest.mark.parametrize(
    ("attrs", "right"),
    [
        ({}, [-3, 2**58 + 1, 7]),
        ({"count_include_pad": 1}, [-2, 2**58 + 1, 5]),
        ({"divisor_override": -2}, [3, -(3 * 2**57 + 2), -7]),
    ],
)
def test_an_integer_average_is_exact_and_rounds_towards_zero(attrs, right):
    window = {"kernel_shape": (3,), "strides": (3,), "pads": (1, 1), "ceil_mode": 1}
    x = np.int64([[[-3, -4, 2**58, 2**58, 2**58 + 5, 7, 8]]])
    assert results(case_of("TorchAvgPool", window | attrs, x=x))["y"].ravel().tolist() == right


def test_an_integer_maximum_tells_neighbours_apart_that_float64_cannot():
    x = np.int64([[[2**60, 2**60 + 1, -(2**63), -(2**63) + 1]]])
    found = results(case_of("IntegerMaxPool", {"kernel_shape": (2,), "strides": (2,)}, ("y", "indices"), x=x))
    assert (found["y"].ravel().tolist(), found["indices"].ravel().tolist()) == ([2**60 + 1, 1 - 2**63], [1, 3])


@pytest.mark.parametrize(("mode", "part"), [("real", np.real), ("imaginary", np.imag)])
def test_a_complex_convolution_multiplies_complex_numbers(mode, part):
    x, w, bias = np.array([1 + 2j, -3 + 5j, 4 + 2j]), np.array([2 - 1j, 7 + 3j]), np.array([10 - 20j])
    arrays = {"x": x.real[None, None], "w": w.real[None, None], "bias": bias.real}
    arrays |= {"imaginary_x": x.imag[:2], "imaginary_w": w.imag, "imaginary_bias": bias.imag}
    dy = np.array([1.0, 100.0])
    found = results(replace(case_of("ComplexConv", {"mode": mode}, **arrays), upstream=Tensor(dy)))
    assert found["y"].ravel().tolist() == part(np.convolve(x, w[::-1], "valid") + bias).tolist()
    assert found[gradient_name("x")].ravel().tolist() == part(np.convolve(dy, w)).tolist()
    assert found[gradient_name("bias")].tolist() == [part(101 + 0j)]
    transposed = results(case_of("ComplexConvTranspose", {"mode": mode}, **arrays))
    assert transposed["y"].ravel().tolist() == part(np.convolve(x, w) + bias).tolist()


def behind_a_maximum(case):
    (node,) = case.nodes
    pool = Node("MaxPool", ("x",), ("pooled",), {"kernel_shape": (2,)})
    return replace(case, nodes=(pool, replace(node, inputs=("pooled", *node.inputs[1:]))))


def behind_a_fill(case):
    pad = Node("Pad", ("x", "pads", "fill"), ("t",))
    node = replace(case.nodes[0], inputs=("t", *case.nodes[0].inputs[1:]))
    given = {"pads": Tensor(np.int64([0, 0, 1, 0, 0, 2])), "fill": Tensor(np.float64(3))}
    return Case((pad, node), {**case.tensors, **given}, 22)


def with_constant(name, case):
    return replace(case, tensors={**case.tensors, name: replace(case.tensors[name], constant=True)})


X, W, BIAS = RANDOM.normal(size=(2, 2, 7)), RANDOM.normal(size=(2, 2, 3)), RANDOM.normal(size=2)
WINDOW = {"kernel_shape": (3,), "strides": (2,)}


@pytest.mark.parametrize(
    "case",
    [
        case_of("Conv", {"strides": (2,)}, x=X, w=W, bias=BIAS),
        case_of("ConvTranspose", {"dilations": (2,)}, x=X, w=W, bias=BIAS),
        with_constant("w", case_of("Conv", {}, x=X, w=W, bias=BIAS)),
        with_constant("x", case_of("Conv", {}, x=X, w=W)),
        behind_a_fill(case_of("Conv", {}, x=X, w=W)),
        behind_a_fill(case_of("AveragePool", WINDOW, x=X)),
        behind_a_maximum(with_constant("x", case_of("Conv", {}, x=X, w=W))),
        behind_a_maximum(case_of("Conv", {}, x=X, w=W)),
        case_of("MaxPool", WINDOW, x=X),
        case_of("AdaptiveMaxPool", {"output_size": (3,)}, x=X),
        case_of("TorchLpPool", WINDOW | {"norm_type": 3.0}, x=X),
    ],
    ids=lambda case: "+".join(case.ops),
)
def test_further_derivatives_are_the_slopes_of_the_result_and_of_its_gradients(case):
    case = replace(case, upstream=Tensor(RANDOM.normal(size=11)), style=Style(derivative="second"))
    leaves = [name for name in case.tensors if name in ("x", "w", "bias")]
    moved = [name for name in leaves if not case.tensors[name].constant]

    def scaled(factor):
        tensors = {name: Tensor(case.tensors[name].data * factor) for name in moved}
        return results(replace(case, tensors={**case.tensors, **tensors}))

    found, after, before = results(case), scaled(1 - 1e-6), scaled(1 + 1e-6)
    slopes = {tangent_name("y"): "y"} | {second_gradient_name(name): gradient_name(name) for name in leaves}
    if case.ops == ("TorchLpPool",):
        assert found.pop(second_gradient_name("x")) is None
    for name in slopes.keys() & found.keys():
        np.testing.assert_allclose(found[name], (after[slopes[name]] - before[slopes[name]]) / 2e-6, atol=1e-6)
    assert found[tangent_name("y")].any()


def test_a_maximum_beside_a_fill_has_no_fixed_tangent():
    case = behind_a_fill(case_of("MaxPool", WINDOW, x=X))
    case = replace(case, upstream=Tensor(np.ones(1)), style=Style(derivative="forward"))
    assert results(case)[tangent_name("y")] is None


def test_every_style_is_drawn_and_survives_a_file():
    chains = [("Conv",), ("ConvTranspose",), ("AveragePool",), ("ComplexConv",)]
    plain = draw_batch(0, 0, 60, chains, "valid")
    cases = {item: case for seed in range(60) for case in styled(plain, str(seed)) for item in case.style.given.items()}
    assert cases.keys() == {(name, value) for name, values in STYLES.items() for value in values[1:]}
    for case in cases.values():
        assert case == unpack_case(pack_case(case)) != replace(case, style=Style())
    for name, value in cases:
        case = replace(case_of("MaxPool", WINDOW, x=X), style=Style(**{name: value}))
        assert case_from_plain(case_to_plain(case)) == case


def test_a_plain_style_is_not_written_and_a_wrong_one_is_refused():
    plain = case_to_plain(case_of("MaxPool", WINDOW, x=X))
    assert "style" not in plain
    with pytest.raises(BadInput, match=r"style\.out.*did you mean 'strided'"):
        case_from_plain(plain | {"style": {"out": "strieded"}})
    with pytest.raises(ValueError, match="module must be one of False, True"):
        Style(module=1)
