"""Bounds admit every honest way of computing a result, and little else."""

from dataclasses import replace

import numpy as np
import pytest
from small_cases import admits, exact, free, ints, line, of, ones, result, single, then

from convfuzz.oracles import Node, Tensor
from convfuzz.oracles.model.dtypes import FLOATS
from convfuzz.oracles.model.verdict import Arithmetic

NAN, INF = np.nan, np.inf


def pointwise(x, w, bias, accumulator):
    """A 1-tap Conv summed term by term, rounding each step to `accumulator`."""
    y = of(np.broadcast_to(bias[:, None], (len(w), x.shape[-1])), accumulator)
    for channel in range(w.shape[1]):
        y = y + of(w[:, channel], accumulator) * of(x[0, channel], accumulator)
    return y[None].astype(x.dtype)


def operands(dtype, depth=12, seed=0, scale=1.0):
    random = np.random.default_rng(seed)
    return [of(random.normal(size=shape) * scale, dtype) for shape in ((1, depth, 200), (4, depth, 1), (4,))]


def wide(dtype):
    return "float64" if dtype == "float64" else "float32"


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 2**24), ("float16", 2048), ("bfloat16", 256)])
def test_the_exact_tier_ends_where_a_partial_sum_can_round(dtype, limit):
    w = line(1, 1, -1, dtype=dtype)
    assert exact(single("Conv", line(limit - 2, 1, 1, dtype=dtype), w)).item() == limit - 2
    assert exact(single("Conv", line((limit - 2) / 8, 0.125, 0.125, dtype=dtype), w)).item() == (limit - 2) / 8
    assert result(single("Conv", line(limit, 1, 1, dtype=dtype), w)).bound is not None


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_direct_sum_passes_and_a_missing_term_fails(dtype):
    x, w, bias = operands(dtype)
    expected = result(single("Conv", x, w, bias))
    assert admits(expected, pointwise(x, w, bias, wide(dtype))).all()
    assert admits(expected, pointwise(x[:, 1:], w[:, 1:], bias, wide(dtype))).mean() < 0.3


@pytest.mark.parametrize(("dtype", "lower"), [("float64", "float32"), ("float32", "float16")])
def test_lost_precision_fails(dtype, lower):
    x, w, bias = operands(dtype)
    assert admits(result(single("Conv", x, w, bias)), pointwise(x, w, bias, lower)).mean() < 0.1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_sums_pass_only_where_they_are_allowed(dtype):
    x, w, bias = (np.abs(operand) for operand in operands(dtype, depth=200))
    case, y = single("Conv", x, w, bias), pointwise(x, w, bias, dtype)
    assert admits(result(case, arithmetic=Arithmetic(narrow=True)), y).all()
    assert not admits(result(case), y).all()


def test_a_transform_may_spread_error_but_must_round_to_the_answer():
    x, w = of(np.random.default_rng(0).integers(0, 9, (1, 1, 61))), line(1, 2, 3)
    x[..., :9] = 0
    y = np.fft.irfft(np.fft.rfft(x, 63) * np.fft.rfft(w[..., ::-1], 63), 63)[..., 2:61]
    case = single("Conv", x, w)
    expected = result(case, arithmetic=Arithmetic(transform=True))
    assert not admits(result(case), y).all()
    assert admits(expected, y).all()
    assert not admits(expected, y + 1).any()


def test_an_average_may_multiply_by_a_reciprocal():
    x = of(np.random.default_rng(0).integers(1, 999, (1, 50, 7)))
    expected, sums = result(single("AveragePool", x, kernel_shape=(7,))), x.sum(-1, keepdims=True)
    assert admits(expected, sums / of(7)).all()
    assert admits(expected, sums * of(1 / 7)).all()
    assert not admits(expected, sums * of(0.14286)).any()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", [1.0, 1e-3])
@pytest.mark.parametrize("op", ["Add", "Mul", "BatchNormalization"])
def test_a_chain_passes_as_written_and_folded_into_the_weights(op, scale, dtype):
    x, w, bias = operands(dtype, scale=scale)
    x = of(x.astype(np.float64) / scale**1.5, dtype)
    gain, shift, mean, variance = (operands(dtype, seed=seed, scale=scale)[2] for seed in range(1, 5))
    variance, conv = np.abs(variance), single("Conv", x, w, bias)
    if op == "BatchNormalization":
        case = then(conv, op, gain, shift, mean, variance)
        gain = gain / np.sqrt(variance + of(np.float32(1e-5), dtype))
    elif op == "Mul":
        case, mean, shift = then(conv, op, gain[:, None]), 0 * mean, 0 * shift
    else:
        case, mean, gain = then(conv, op, shift[:, None]), 0 * mean, ones(4, dtype=dtype)
    expected = result(case)
    y = (pointwise(x, w, bias, wide(dtype)) - mean[:, None]) * gain[:, None] + shift[:, None]
    assert admits(expected, y).all()
    assert admits(expected, pointwise(x, w * gain[:, None, None], (bias - mean) * gain + shift, wide(dtype))).all()
    assert admits(expected, -y).mean() < 0.6


def test_a_chain_of_exact_steps_is_exact():
    case = then(then(then(single("Conv", line(1, -2), line(3)), "Mul", of(0.5)), "Add", of(1)), "Relu")
    assert exact(case).tolist() == [[[2.5, 0]]]


def test_a_folded_weight_may_round_where_the_sum_cancels():
    x, w, factor = line(3, -1), line(1, 3), of(0.1)
    folded = np.dot(x.ravel().astype(np.float64), (w * factor).ravel())
    assert folded != 0
    assert admits(result(then(single("Conv", x, w), "Mul", factor)), [[[folded]]]).all()


def quantised_conv(x, w, x_scale, w_scale, y_scale, zero_point):
    """The same convolution as one integer operator, and as a float one between Dequantize and Quantize."""
    zero = of(0, "int8")
    fused = single("QLinearConv", x, x_scale, zero, w, w_scale, zero, y_scale, zero_point)
    nodes = (
        Node("DequantizeLinear", ("i0", "i1", "i2"), ("x",)),
        Node("DequantizeLinear", ("i3", "i4", "i5"), ("w",)),
        Node("Conv", ("x", "w"), ("sum",)),
        Node("QuantizeLinear", ("sum", "i6", "i7")),
    )
    return fused, replace(fused, nodes=nodes)


def test_a_requantised_tie_may_go_either_way():
    x, w = line(1, 2, 3, dtype="int8"), line(1, dtype="int8")
    for case in quantised_conv(x, w, of(1), of(1), of(2), of(1, "int8")):
        expected = result(case)
        assert admits(expected, [[[1, 2, 2]]]).all()
        assert admits(expected, [[[2, 2, 3]]]).all()
        assert not admits(expected, [[[0, 3, 4]]]).any()


def test_a_quantised_chain_passes_as_an_integer_kernel():
    random = np.random.default_rng(0)
    x, w = of(random.integers(-128, 128, (1, 9, 4000)), "int8"), of(random.integers(-64, 64, (3, 9, 1)), "int8")
    scales = of(0.013), of(0.07), of(0.21)
    sums = of(w[..., 0], "int32") @ of(x, "int32")
    y = np.clip(np.rint(of(sums) * (scales[0] * scales[1] / scales[2])) + 3, -128, 127)
    for case in quantised_conv(x, w, *scales, of(3, "int8")):
        expected = result(case)
        assert admits(expected, y).all()
        assert admits(expected, y + 1).mean() < 0.01


def test_loose_ties_free_only_what_is_near_a_tie():
    case = single("QuantizeLinear", of([2.5, 2.6]), of(1))
    assert admits(result(case), [3, 2]).tolist() == [False, False]
    assert admits(result(case, arithmetic=Arithmetic(loose_ties=True)), [3, 2]).tolist() == [True, False]


def test_nan_and_infinity_propagate_through_sums():
    y = exact(single("Conv", line(1, NAN, 1, 1, INF, -INF, 1), line(1, 1)))
    np.testing.assert_array_equal(y.ravel(), [NAN, NAN, 2, INF, NAN, -INF])


@pytest.mark.parametrize(
    ("case", "mask"),
    [
        (single("Conv", line(1, 2), line(INF, 1), pads=(1, 1)), [True, False, False]),
        (single("ConvTranspose", line(1, 2), line(INF), strides=(2,)), [False, True, False]),
        (then(single("Pad", line(1), ints(0, 0, 1, 0, 0, 0)), "Conv", line(INF)), [True, False]),
        (single("Conv", line(6e4, 6e4, 1, dtype="float16"), line(1, 1, dtype="float16")), [True, False]),
        (single("AveragePool", line(3e38, 3e38, 1), kernel_shape=(2,)), [True, False]),
        (single("MaxPool", line(NAN, 1, -INF, -INF, INF), kernel_shape=(2,)), [True, False, False, False]),
        (single("Relu", of([NAN, -INF, INF])), [True, False, False]),
        (single("QuantizeLinear", of([[NAN, 1, 1]]), of([1, 0, -1])), [True, True, False]),
        (single("Col2Im", of([[[1, 100], [100, 1]]], "int8"), ints(1, 3), ints(1, 2)), [False, True, False]),
    ],
)
def test_only_open_elements_are_free(case, mask):
    assert free(result(case)) == mask


def test_a_subnormal_input_may_be_read_as_zero():
    expected = result(single("Conv", line(1e-40, 1e-30), line(1e30)))
    assert admits(expected, line(0, 0)).tolist() == [[[True, False]]]
    assert admits(expected, line(1e-40, 1e-30) * of(1e30)).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
def test_a_comparison_may_read_a_subnormal_as_zero_but_no_normal_number(dtype):
    normal = 2.0**-1022 if dtype == "float64" else 2.0**-126
    small = normal / 4
    x = line(small, -0.0, 0, -small, normal, small, dtype=dtype)
    pool = single("MaxPool", x, kernel_shape=(2,), strides=(2,), outputs=("y", "indices"))
    assert admits(result(pool), [[[0, -small, normal]]]).all()
    assert not admits(result(pool), [[[normal, -normal, normal - small]]]).any()
    assert free(result(pool, "indices")) == [True, True, False]
    gradient = result(replace(pool, upstream=Tensor(ones(1, dtype=dtype))), "gradient: i0")
    assert free(gradient) == [True] * 4 + [False] * 2
    rectified = result(single("Relu", of([small, normal], dtype)))
    assert admits(rectified, [0, normal - small]).tolist() == [True, False]


def test_a_subnormal_stays_exact_when_it_is_only_moved_or_is_a_float16():
    assert exact(single("Pad", of([1e-45]), ints(0, 1)))[0] > 0
    assert exact(single("MaxPool", line(2**-24, 0, dtype="float16"), kernel_shape=(2,))).item() == 2**-24


def test_data_movement_keeps_every_bit():
    x, fill = ints(2**63 - 1, -(2**63)), of(2**53 + 1, "int64")
    assert exact(then(single("Pad", x, ints(0, 1), fill), "Flatten")).ravel().tolist() == [*x.tolist(), 2**53 + 1]
    assert exact(single("Col2Im", x.reshape(1, 1, 2), ints(1, 2), ints(1, 1))).ravel().tolist() == x.tolist()


def test_a_gradient_has_a_bound_of_its_own():
    x, w, bias = operands("float32")
    upstream = operands("float32", depth=4, seed=1)[0]
    expected = result(replace(single("Conv", x, w, bias), upstream=Tensor(upstream)), "gradient: i1")
    assert admits(expected, (upstream[0] @ x[0].T)[..., None]).all()
    assert admits(expected, (upstream[0, :, 1:] @ x[0, :, 1:].T)[..., None]).mean() < 0.1
