"""The right values of torch's own operators, worked out by hand."""

from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest
from small_cases import admits, exact, free, ints, line, of, ones, ramp, result, single

from convfuzz.oracles import Tensor, Unspecified, judge
from convfuzz.oracles.model import Zone, gradient_name
from convfuzz.strategies.batches import draw_batch

BOTH = ("y", "indices")


def gradient(case, *upstream):
    return result(replace(case, upstream=Tensor(of(upstream))), gradient_name("i0"))


def holds(expected, values):
    """It admits these values, and none that is 0.1% off."""
    values = np.reshape(values, expected.shape)
    return admits(expected, values).all() and not admits(expected, values * 1.001 + 0.001).any()


@pytest.mark.parametrize(
    ("size", "means"),
    [(1, [3]), (2, [2, 4]), (3, [1.5, 3, 4.5]), (5, [1, 2, 3, 4, 5]), (7, [1, 1.5, 2.5, 3, 3.5, 4.5, 5])],
)
def test_adaptive_windows_overlap_where_the_sizes_do_not_divide(size, means):
    assert holds(result(single("AdaptiveAvgPool", line(1, 2, 3, 4, 5), output_size=(size,))), means)


def test_an_adaptive_average_shares_its_gradient_by_each_windows_own_size():
    case = single("AdaptiveAvgPool", line(1, 2, 3, 4, 5), output_size=(3,))
    assert holds(gradient(case, 2, 6, 10), [1, 3, 2, 7, 5])


def test_dims_says_whether_the_first_axis_is_a_batch():
    x = ramp(2, 2, 2)
    assert exact(single("AdaptiveAvgPool", x, output_size=(1, 1), dims=2)).tolist() == [[[2.5]], [[6.5]]]
    assert exact(single("AdaptiveAvgPool", x, output_size=(1,))).tolist() == [[[1.5], [3.5]], [[5.5], [7.5]]]


def test_an_index_counts_within_its_plane_and_a_nan_is_the_maximum():
    case = single("AdaptiveMaxPool", of([[[1, 9, 2, 3], [nan, 5, -inf, 4]]]), outputs=BOTH, output_size=(2,))
    np.testing.assert_array_equal(exact(case), [[[9, 3], [nan, 4]]])
    assert exact(case, "indices").tolist() == [[[1, 3], [0, 3]]]


def test_an_index_among_ties_stays_within_them():
    case = single("AdaptiveMaxPool", line(0, 1, -inf, -inf), outputs=BOTH, output_size=(2,))
    assert exact(case).tolist() == [[[1, -inf]]]
    assert result(case, "indices").alternatives.values[..., 1].ravel().tolist() == [2, 3]
    assert free(gradient(single("AdaptiveMaxPool", line(0, 1, 2, 2), output_size=(2,)), 1)) == [0, 0, 1, 1]


def fractional(x, samples, **attrs):
    return single("FractionalMaxPool", x, of([[samples]], x.dtype.name), outputs=BOTH, **attrs)


@pytest.mark.parametrize(("sample", "starts"), [(0.1, [0, 2, 5]), (0.3, [0, 3, 5]), (0, [0, 2, 5])])
def test_the_widths_sample_comes_first_in_two_axes_and_last_in_three(sample, starts):
    flat = fractional(-ramp(1, 1, 1, 7), [sample, 0.9], kernel_shape=(1, 2), output_size=(1, 3))
    deep = fractional(-ramp(1, 1, 1, 1, 7), [0.9, 0.9, sample], kernel_shape=(1, 1, 2), output_size=(1, 1, 3))
    assert exact(flat, "indices").ravel().tolist() == exact(deep, "indices").ravel().tolist() == starts


def test_a_window_whose_start_turns_on_rounding_is_free():
    case = fractional(-ramp(1, 1, 1, 7), [0.2, 0], kernel_shape=(1, 2), output_size=(1, 3))
    assert free(result(case)) == [False, True, False]
    tied = fractional(ones(1, 1, 1, 7), [0.2, 0], kernel_shape=(1, 2), output_size=(1, 3))
    assert result(tied, "indices").alternatives.where.ravel().tolist() == [True, False, True]


def test_a_ratio_gives_the_size_rounded_down():
    assert result(fractional(ramp(1, 1, 5, 8), [0.3, 0.3], kernel_shape=(2, 2), output_ratio=0.5)).shape == (1, 1, 2, 4)


def lp(p, *values, **attrs):
    return single("TorchLpPool", line(*values), norm_type=float(p), **{"kernel_shape": (len(values),), **attrs})


@pytest.mark.parametrize(
    ("p", "values", "root"),
    [
        (2.5, (-3, 4), 4.688141),
        (2, (-3, 4), 5),
        (1, (-3, 1), -2),
        (3, (-2, 1), -(7 ** (1 / 3))),
        (0.5, (4, 9), 25),
        (-1, (2, 2), 1),
        (inf, (-5, 4), 5),
        (-inf, (-5, -4), 4),
    ],
)
def test_whole_powers_keep_their_signs_and_others_take_magnitudes(p, values, root):
    assert holds(result(lp(p, *values)), [root])


def test_an_overhanging_window_holds_only_the_inputs_elements():
    assert holds(result(lp(2, 3, 4, 7, kernel_shape=(2,), strides=(2,), ceil_mode=1)), [5, 7])
    assert result(lp(2, 3, 4, kernel_shape=(1,), strides=(2,), ceil_mode=1)).shape == (1, 1, 1)


@pytest.mark.parametrize(
    ("p", "values", "slopes"),
    [(2, (-3, 4), (-0.6, 0.8)), (1, (-3, 0), (1, 1)), (inf, (-5, 4), (-1, 0)), (0.5, (0, 0), (0, 0))],
)
def test_the_gradient_of_a_root_is_zero_for_a_window_of_zeros(p, values, slopes):
    assert holds(gradient(lp(p, *values), 1), slopes)


def unpool(values, indices, **attrs):
    return single("TorchMaxUnpool", of([values]), ints(*np.ravel(indices)).reshape(1, *np.shape(indices)), **attrs)


def test_unpooling_counts_within_each_plane_of_the_size_that_is_asked_for():
    case = unpool([[5, 6], [7, 8]], [[1, 4], [0, 2]], kernel_shape=(2,), strides=(2,), output_size=(1, 2, 5))
    assert exact(case).tolist() == [[[0, 5, 0, 0, 6], [7, 0, 8, 0, 0]]]
    assert holds(gradient(case, *range(10)), [1, 4, 5, 7])


def test_a_place_that_is_named_twice_is_fixed_only_for_equal_values():
    assert exact(unpool([[5, 5]], [[1, 1]], kernel_shape=(2,))).tolist() == [[[0, 5, 0]]]
    either = result(unpool([[5, 6]], [[1, 1]], kernel_shape=(2,))).alternatives
    assert either.values[:, either.where].tolist() == [[5], [6]]


@pytest.mark.parametrize(("axis", "size", "step"), [(0, 2, 1), (1, 2, 2), (-1, 4, 9), (1, 1, 3)])
def test_slices_are_numpys_sliding_windows_and_their_gradient_is_the_adjoint(axis, size, step):
    x = ramp(3, 5, 4)
    case = single("TensorUnfold", x, axis=axis, size=size, step=step)
    windows = np.lib.stride_tricks.sliding_window_view(x, size, axis)
    y = exact(case)
    np.testing.assert_array_equal(y, windows.take(range(0, windows.shape[axis % 3], step), axis % 3))
    assert (gradient(case, 1, -2, 3).values * x).sum() == (y * np.resize([1, -2, 3], y.shape)).sum()


def test_a_scalar_and_an_empty_slice_have_torchs_shapes():
    assert exact(single("TensorUnfold", ones(), axis=-1, size=1, step=1)).shape == (1,)
    assert exact(single("TensorUnfold", ones(1, 0), axis=1, size=0, step=7)).shape == (1, 1, 0)


def test_each_grey_zone_is_drawn():
    cases = draw_batch(0, 0, 300, [("FractionalMaxPool",), ("TorchLpPool",)], "adversarial")
    verdicts = [judge(case, values=False) for case in cases]
    reasons = {verdict.reason for verdict in verdicts if isinstance(verdict, Unspecified)}
    assert {Zone.SAMPLE_RANGE, Zone.RATIO_RANGE, Zone.NAN_NORM, Zone.NO_SUCH_FUNCTION} <= reasons
