"""LpPool's reference is the norm, and its bounds admit each honest way of computing it."""

from dataclasses import replace

import numpy as np
import pytest
from small_cases import admits, free, line, of, result, single

from convfuzz.oracles import Invalid, Tensor, Unspecified, judge
from convfuzz.oracles.model.dtypes import FLOATS
from convfuzz.oracles.model.zones import Zone
from convfuzz.oracles.ops.lp_pool import NOT_A_NORM

TAPS = 5


def windows(dtype):
    return of(np.random.default_rng(0).normal(size=(1, 300, TAPS)), dtype)


def lp_pool(x, p, **attrs):
    return single("LpPool", x, **{"kernel_shape": (TAPS,), "p": p, **attrs})


def gradient(case, *upstream):
    return result(replace(case, upstream=Tensor(of(upstream))), "gradient: i0")


@pytest.mark.parametrize("p", [1, 2, 3, 4, 7])
def test_each_window_gives_its_norm_whatever_the_signs(p):
    x = windows("float64")
    np.testing.assert_allclose(result(lp_pool(x, p)).values, np.linalg.norm(x, p, axis=-1, keepdims=True))


def test_p_is_2_and_padding_and_overhang_add_nothing():
    case = single("LpPool", line(-5, 3, -4, 7), kernel_shape=(2,), strides=(2,), pads=(1, 0), ceil_mode=1)
    assert result(case).values.ravel().tolist() == [5, 5, 7]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", [1, 2, 3, 5])
def test_a_sum_a_mean_and_a_scaled_sum_pass_but_a_missing_tap_fails(p, dtype):
    x = windows(dtype)
    expected, sizes, root = result(lp_pool(x, p)), np.abs(x), of(1 / p, dtype)
    wide = "float64" if dtype == "float64" else "float32"
    powers = sizes ** of(p, dtype)
    assert admits(expected, of(of(powers, wide).sum(-1, keepdims=True), dtype) ** root).all()
    assert admits(expected, (of(of(powers, wide).mean(-1, keepdims=True), dtype) * of(TAPS, dtype)) ** root).all()
    peak = of(sizes, wide).max(-1, keepdims=True)
    assert admits(expected, of(peak * ((sizes / peak) ** p).sum(-1, keepdims=True) ** (1 / p), dtype)).all()
    assert admits(expected, of(powers, wide)[..., 1:].sum(-1, keepdims=True) ** (1 / p)).mean() < 0.75
    assert not admits(expected, 1.1 * expected.values).any()


def test_lost_precision_fails():
    x = windows("float32")
    assert admits(result(lp_pool(x, 3)), of(result(lp_pool(x, 3)).values, "float16")).mean() < 0.05


def test_powers_may_overflow_or_underflow_but_nan_and_infinity_must_spread():
    expected = result(lp_pool(line(1e30, 1e-30, np.nan, -np.inf), 2, kernel_shape=(1,)))
    assert free(expected) == [True, False, False, False]
    assert admits(expected, line(np.inf, 0, np.nan, np.inf)).all()
    assert admits(expected, line(1, 1e-9, 0, 0)).ravel().tolist() == [True, False, False, False]


@pytest.mark.parametrize("p", [1, 2, 3])
def test_the_gradient_is_the_derivative(p):
    x, step = windows("float64")[:, :4], windows("float64")[:, 4:8] * 1e-7
    attrs = {"kernel_shape": (2,), "dilations": (2,), "pads": (1, 0)}
    change = result(lp_pool(x + step, p, **attrs)).values - result(lp_pool(x, p, **attrs)).values
    expected = gradient(lp_pool(x, p, **attrs), 1, -2, 3)
    assert np.vdot(expected.values, step) == pytest.approx(np.vdot(change, np.resize([1, -2, 3], change.shape)), 1e-5)
    assert not admits(expected, expected.values + 1e-9).any()


@pytest.mark.parametrize(("p", "mask"), [(2, [True, True, False, False]), (1, [True, True, True, False])])
def test_the_gradient_is_free_where_the_norm_has_a_corner(p, mask):
    assert free(gradient(lp_pool(line(0, 0, 0, 3), p, kernel_shape=(2,), strides=(2,)), 1)) == mask


def test_the_gradient_of_an_element_that_no_window_reads_is_0_unless_its_slope_overflows():
    expected = gradient(lp_pool(line(1, 3e38, 1, 5), 2, kernel_shape=(1,), strides=(2,)), 1)
    assert free(expected) == [False, True, False, False]
    assert expected.values.ravel().tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("attrs", "reason"),
    [
        ({"p": 0}, NOT_A_NORM),
        ({"p": -1}, NOT_A_NORM),
        ({"p": 2, "ceil_mode": 1, "opset": 17}, Zone.UNKNOWN_ATTRIBUTE),
        ({"p": 2, "ceil_mode": 1, "kernel_shape": (1,), "strides": (3,)}, Zone.CEIL_LAST_WINDOW),
    ],
)
def test_what_the_text_leaves_open_is_unspecified(attrs, reason):
    verdict = judge(lp_pool(windows("float32"), **attrs))
    assert isinstance(verdict, Unspecified)
    assert verdict.reason == reason


def test_a_broken_rule_outranks_a_p_that_gives_no_norm():
    verdict = judge(lp_pool(windows("float32"), 0, strides=(0,)))
    assert isinstance(verdict, Invalid)
    assert verdict.rules == ("stride-positive",)
