"""The operators that link a graph: their bounds admit honest kernels and rewrites, and no near miss."""

import numpy as np
import pytest
from small_cases import admits, exact, ints, of, result, single
from witnesses_of_graphs import graph

from convfuzz.oracles import Unspecified, judge
from convfuzz.oracles.model import Arithmetic

X = np.linspace(-7, 7, 281)
KERNELS = {
    "LeakyRelu": lambda x, one: np.where(x < 0, x * (one * 0.01), x),
    "HardSigmoid": lambda x, one: np.clip(x * (one * 0.2) + one / 2, 0, 1),
    "HardSwish": lambda x, one: x * np.clip(x + 3, 0, 6) / 6,
    "Sigmoid": lambda x, one: one / (1 + np.exp(-x)),
    "Tanh": lambda x, one: 2 / (1 + np.exp(-2 * x.clip(-5, 9))) - 1 if x.itemsize == 2 else np.tanh(x),
}


@pytest.mark.parametrize(("dtype", "off"), [("float32", 1.001), ("float16", 1.05)])
@pytest.mark.parametrize("op", KERNELS)
def test_an_activation_may_round_in_its_own_type_and_no_more(op, dtype, off):
    x = of(X, dtype)
    expected, actual = result(single(op, x)), KERNELS[op](x, x.dtype.type(1))
    assert actual.dtype == x.dtype
    assert admits(expected, actual).all()
    assert admits(expected, actual.astype(np.float64) * off).mean() < 0.6


def test_clip_is_exact_and_its_upper_bound_wins():
    assert exact(single("Clip", of([-1, 2, 9]), of(0), of(6))).tolist() == [0, 2, 6]
    assert exact(single("Clip", of([-1, 9]), None, of(6))).tolist() == [-1, 6]
    assert exact(single("Clip", of([-1, 9]), of(6), of(2))).tolist() == [2, 2]
    assert exact(single("Clip", of([-1, 9]), opset=10, min=0.5)).tolist() == [0.5, 9]


@pytest.mark.parametrize(
    "case",
    [
        single("Concat", of([[1]]), of([[1, 2]]), axis=0),
        single("Concat", *[of([1])] * 9, axis=0),
        single("Concat", of([1]), of([1]), axis=-1, opset=10),
        single("Transpose", of([[1]]), perm=(0, 0)),
        single("Slice", of([1]), ints(0), ints(1), ints(0), ints(0)),
        single("Clip", of([1]), of([0, 0])),
        single("Sum", of([1, 2]), of([1]), opset=7),
        single("Resize", of([1, 2, 3]), None, of([1.5])),
        single("Resize", of([1, 2]), None, of([2]), ints(4)),
        single("Resize", of([1, 2]), None, of([2]), axes=(1,)),
        single("Resize", of([1, 2, 3]), None, None, ints(5), nearest_mode="floor"),
    ],
)
def test_a_link_that_does_not_fit_fixes_no_result(case):
    assert isinstance(judge(case), Unspecified)


def test_resize_pairs_each_scale_with_the_axis_that_is_listed_in_its_place():
    case = single("Resize", of([[1, 2]]), None, of([2, 3]), axes=(1, 0))
    assert exact(case).tolist() == [[1, 1, 2, 2]] * 3


@pytest.mark.parametrize(("dtype", "off"), [("float32", 1e-4), ("float16", 0.1)])
def test_a_linear_resize_may_round_its_weights_and_no_more(dtype, off):
    x = of([1, -2, 3], dtype)
    expected = result(single("Resize", x, None, of([3]), mode="linear", coordinate_transformation_mode="asymmetric"))
    below, weights = np.arange(9) // 3, of(np.arange(9) % 3 / 3, dtype)
    actual = x[below] * (1 - weights) + x[np.minimum(below + 1, 2)] * weights
    assert admits(expected, actual).all()
    assert not admits(expected, actual.astype(np.float64) + off).any()


def test_a_sum_broadcasts_and_may_add_in_any_order():
    assert exact(single("Sum", of([[1], [2]]), of([10, 20]), of(100))).tolist() == [[111, 121], [112, 122]]
    expected = result(single("Sum", of([2**25]), of([1]), of([-(2**25)])))
    assert [admits(expected, [each]).all() for each in (0, 1, 20)] == [True, True, False]


def test_a_fused_convolution_may_start_its_sum_from_the_shortcut():
    """Each small term is then lost against the shortcut, though their own sum is not."""
    x, w = np.ones((1, 64, 1), np.float32), np.full((1, 64, 1), 0.4, np.float32)
    case = graph("big Conv a one; small Conv x w; y Add big small", x=x, w=w, a=of([[[2**23]]]), one=of([[[1]]]))
    assert admits(result(case), [[[2**23]]]).all()
    assert not admits(result(case), [[[2**23 - 20]]]).any()


def test_a_bias_whose_scale_is_nearly_that_of_the_sums_keeps_its_own():
    """onnxruntime's issue 24711: 200 * -50 + 10,000 * 1.009."""
    case = graph(
        "a DequantizeLinear x one; k DequantizeLinear w one; c DequantizeLinear b near; t Conv a k c; "
        "y QuantizeLinear t one",
        x=np.uint8([[[[200]]]]),
        w=np.int8([[[[-50]]]]),
        b=np.int32([10_000]),
        one=np.float32(1),
        near=np.float32(1.009),
    )
    assert exact(case).item() == 90


def test_a_pair_may_round_from_the_ends_of_its_range_only_where_a_backend_says_so():
    scale = np.float32(0.37)
    case = graph("t QuantizeLinear x s z; y DequantizeLinear t s z", x=of([1, 2, 3]), s=scale, z=np.int8(0))
    low, high = -128 * scale, 127 * scale
    faked = np.rint((of([1, 2, 3]) - low) / (high - low) * 255) / 255 * (high - low) + low
    by_range = result(case, arithmetic=Arithmetic(loose_ties=True, by_range=True))
    assert admits(by_range, faked).all()
    assert not admits(by_range, faked + scale / 1000).any()
    assert not admits(result(case), faked).all()
