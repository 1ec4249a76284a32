"""The operators that are defined by others, or by a few lines of text, give what those say."""

from dataclasses import replace

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from small_cases import admits, exact, ints, line, of, ones, ramp, result, single, then

from convfuzz.corpus.onnx.model import to_model
from convfuzz.oracles import Floats, Style, Tensor, judge
from convfuzz.oracles.model import second_gradient_name

RANDOM = np.random.default_rng(0)
STATE, QUANTISED = ("y", "state"), ("y", "scale", "zero_point")


def small(*shape, dtype="float32"):
    return of(RANDOM.integers(-4, 5, shape), dtype)


def last(array):
    return np.moveaxis(array, 1, -1)


X, W, BIAS = small(2, 4, 5, 3), small(6, 2, 2, 3), small(6)
WINDOW = {"group": 2, "pads": (1, 0, 0, 2), "strides": (2, 1)}
CONVOLVED = exact(single("Conv", X, W, BIAS, **WINDOW))


def test_a_global_pool_is_over_each_whole_plane():
    x = of([[[[3, -4]], [[0, -12]]]])
    assert result(single("GlobalAveragePool", x)).values.tolist() == [[[[-0.5]], [[-6]]]]
    assert exact(single("GlobalMaxPool", x)).tolist() == [[[[3]], [[0]]]]
    assert result(single("GlobalLpPool", x)).values.ravel().tolist() == [5, 12]
    assert result(single("GlobalLpPool", x, p=1)).values.ravel().tolist() == [7, 12]


def test_a_global_norm_s_second_derivative_is_left_open_as_lp_pool_s_is():
    case = replace(single("GlobalLpPool", line(1, 2)), upstream=Tensor(ones(1)), style=Style(derivative="second"))
    assert result(case, second_gradient_name("i0")).values is None


def test_max_unpool_counts_through_all_planes_and_admits_any_value_written_twice():
    x, places = of([[[1, 2]], [[3, 4]]]), of([[[0, 3]], [[5, 6]]], "int64")
    assert exact(single("MaxUnpool", x, places, kernel_shape=(2,), strides=(2,))).tolist() == [
        [[1, 0, 0, 2]],
        [[0, 3, 4, 0]],
    ]
    twice = result(single("MaxUnpool", line(1, 2), line(1, 1, dtype="int64"), kernel_shape=(2,)))
    assert sorted(twice.alternatives.values[:, 0, 0, 1]) == [1, 2]


def test_deform_conv_without_offsets_is_conv_in_any_rank():
    for x, w in (small(2, 4, 6), small(2, 2, 3)), (small(1, 4, 3, 2, 4), small(4, 2, 2, 1, 3)):
        plain = exact(single("Conv", x, w, group=2))
        offsets = np.zeros((len(x), 2 * w[0, 0].size * (x.ndim - 2), *plain.shape[2:]), np.float32)
        deformed = result(single("DeformConv", x, w, offsets, group=2, offset_group=2))
        assert (deformed.values == plain).all()
        assert deformed.bound.max() < 0.01


def test_deform_conv_interpolates_towards_the_zeros_around_the_image():
    case = single("DeformConv", line(8, 4, 2, 16), line(1), line(-0.25, 0.5, 2, 0.75), None, line(1, 2, 1, 1))
    assert result(case).values.ravel().tolist() == [6, 6, 0, 4]


def test_deform_conv_agrees_with_onnx_s_evaluator_on_groups_masks_and_steps():
    offsets, mask = (of(RANDOM.uniform(-2, 2, (2, rows, 3, 3))) for rows in (48, 24))
    case = single("DeformConv", X, W, offsets, BIAS, mask, offset_group=4, **WINDOW)
    (theirs,) = ReferenceEvaluator(to_model(case)).run(None, {name: each.data for name, each in case.tensors.items()})
    assert admits(result(case), theirs).all()
    assert not admits(result(case), theirs + 0.01).any()


def test_a_causal_convolution_in_chunks_is_the_whole():
    x, w, state, parts = small(2, 3, 7), small(3, 1, 3), None, []
    for chunk in np.split(x, [1, 1, 6], axis=2):
        case = single("CausalConvWithState", chunk, w, None, state, dilation=2, opset=29, outputs=STATE)
        parts.append(exact(case))
        state = exact(case, "state")
    assert (np.concatenate(parts, axis=2) == exact(single("Conv", x, w, group=3, dilations=(2,), pads=(4, 0)))).all()
    assert (state == x[:, :, -4:]).all()


@pytest.mark.parametrize(
    ("x", "y", "scale", "zero_point"),
    [([-0.5, 0.5, 1.5, 254.5], [0, 0, 2, 254], 1, 0), ([-3, 1, 507], [0, 2, 255], 2, 2), ([0, 0], [0, 0], 1, 0)],
)
def test_dynamic_quantisation_rounds_true_ties_to_even(x, y, scale, zero_point):
    case = single("DynamicQuantizeLinear", of(x), outputs=QUANTISED)
    assert [exact(case, name).tolist() for name in QUANTISED] == [y, scale, zero_point]


def test_a_zero_point_near_a_tie_may_go_either_way_and_takes_the_codes_with_it():
    case = single("DynamicQuantizeLinear", of([-0.3, 0, 0.3]), outputs=QUANTISED)
    assert [admits(result(case, "zero_point"), code) for code in (126, 127, 128, 129)] == [False, True, True, False]
    assert [admits(result(case), [0, code, 255])[1] for code in (126, 127, 128, 129)] == [False, True, True, False]


@pytest.mark.parametrize(
    ("name", "parameters", "curve"),
    [
        ("Relu", (), lambda z: np.maximum(z, 0)),
        ("Clip", (-3, 6), lambda z: np.clip(z, -3, 6)),
        ("LeakyRelu", (0.25,), lambda z: np.where(z < 0, z / 4, z)),
        ("HardSigmoid", (0.125, 0.25), lambda z: np.clip(z / 8 + 0.25, 0, 1)),
        ("Tanh", (), np.tanh),
        ("Silu", (), lambda z: z / (1 + np.exp(-z.astype(float)))),
    ],
)
def test_a_fused_convolution_adds_before_it_activates(name, parameters, curve):
    addend, fusion = small(*CONVOLVED.shape), {"activation": name, "activation_params": Floats(parameters), **WINDOW}
    first = result(single("FusedConv", X, W, BIAS, addend, **fusion))
    assert admits(first, curve(CONVOLVED + addend)).all()
    assert not admits(first, curve(CONVOLVED) + addend).all()
    assert (
        result(single("NhwcFusedConv", last(X), W, BIAS, last(addend), **fusion)).values == last(first.values)
    ).all()


@pytest.mark.parametrize("finite", [2, 0.1], ids=["exact", "rounded"])
def test_an_infinity_clipped_to_a_bound_beyond_float16_stays_infinite(finite):
    x, w = (of([[values]], "float16") for values in ([np.inf, finite], [3]))
    clipped = result(single("FusedConv", x, w, activation="Clip", activation_params=Floats((0, 3e38))))
    assert admits(clipped, np.array([[[np.inf, x[0, 0, 1] * 3]]])).all()
    assert not admits(clipped, np.array([[[np.inf, 7]]])).all()


def test_nhwc_conv_has_the_channels_of_its_weight_last_too():
    assert (exact(single("NhwcConv", last(X), last(W), BIAS, **WINDOW)) == last(CONVOLVED)).all()


def test_the_eight_bit_pools_are_their_chains_in_either_order_of_axes():
    x, window = small(2, 3, 5, 4, dtype="int8") * 30, {"kernel_shape": (2, 3), "pads": (1, 0, 0, 1)}
    assert (exact(single("NhwcMaxPool", last(x), **window)) == last(exact(single("MaxPool", x, **window)))).all()
    first, second = (of(0.3), of(-7, "int8")), (of(0.21), of(11, "int8"))
    for op, attrs in ("AveragePool", window), ("GlobalAveragePool", {}):
        chain = result(then(then(single("DequantizeLinear", x, *first), op, **attrs), "QuantizeLinear", *second))
        fused = result(single(f"QLinear{op}", last(x), *first, *second, channels_last=1, **attrs))
        assert (fused.dtype, fused.values.tolist()) == ("int8", last(chain.values).tolist())


def test_a_fused_operator_has_the_readings_of_the_one_that_it_is_made_of():
    window = {"strides": (3,), "auto_pad": "SAME_UPPER"}
    plain, fused = (judge(single(op, ramp(1, 1, 6), ones(1, 1, 1), **window)) for op in ("Conv", "FusedConv"))
    answers = [[each.outputs["y"].values.tolist() for each in verdict.readings] for verdict in (plain, fused)]
    assert answers[0] == answers[1] != []


def test_center_crop_pad_puts_the_odd_element_at_the_end():
    assert exact(single("CenterCropPad", ramp(4, 1), ints(1, 4))).tolist() == [[0, 2, 0, 0]]


def test_unfold_tensor_slices_the_last_axis_by_default():
    assert exact(single("UnfoldTensor", ramp(1, 5), size=2, step=3)).tolist() == [[[1, 2], [4, 5]]]
