"""Each way of computing that a backend can declare has a bound that admits it, and that knows when it is useless."""

from dataclasses import replace

import numpy as np
import pytest
from small_cases import admits, line, of, ones, result, single, then

from convfuzz.oracles import Tensor
from convfuzz.oracles.model import Arithmetic

POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 3, -3, 1 / 3, -1 / 3, 4)


def normal(dtype, *shapes):
    random = np.random.default_rng(0)
    return [of(random.normal(size=shape), dtype) for shape in shapes]


def positive(dtype, *shapes):
    random = np.random.default_rng(0)
    return [of(random.uniform(0.5, 1, shape), dtype) for shape in shapes]


def layer(dtype, channels):
    return normal(dtype, (1, channels, 8, 8), (8, channels, 3, 3))


def wide(values):
    return values.astype(np.float64)


def truncated(values, bits):
    return (of(values).view(np.uint32) >> bits << bits).view(np.float32)


def added_in(dtype, terms):
    total = of(0, dtype)
    for term in terms:
        total = of(wide(total) + term, dtype)
    return total


@pytest.mark.parametrize(("dtype", "channels"), [("bfloat16", 16), ("float16", 64)])
def test_a_half_precision_layer_that_is_summed_in_float32_is_told_from_zeros(dtype, channels):
    x, w = layer(dtype, channels)
    expected = result(single("Conv", x, w))
    assert not expected.too_loose
    assert expected.bound.max() < np.abs(expected.values).max() / 50
    assert admits(expected, of(result(single("Conv", of(x), of(w))).values, dtype)).all()
    assert admits(expected, np.zeros(expected.shape)).mean() < 0.1


@pytest.mark.parametrize(("dtype", "channels"), [("bfloat16", 16), ("float16", 64)])
def test_the_same_layer_with_narrow_sums_admits_zeros_and_says_so(dtype, channels):
    expected = result(single("Conv", *layer(dtype, channels)), arithmetic=Arithmetic(narrow=True, transform=True))
    assert admits(expected, np.zeros(expected.shape)).all()
    assert expected.too_loose


def test_a_bound_that_refuses_zeros_but_hides_a_lost_channel_is_too_loose():
    x, w = positive("bfloat16", (1, 512, 4), (2, 512, 1))
    expected = result(single("Conv", x, w))
    assert not admits(expected, np.zeros(expected.shape)).any()
    assert admits(expected, result(single("Conv", x[:, 1:], w[:, 1:])).values).all()
    assert expected.too_loose
    assert result(then(single("Conv", x, w), "Relu")).too_loose
    assert not result(single("Conv", x[:, :16], w[:, :16])).too_loose


def test_one_groups_tight_bounds_do_not_vouch_for_another_group():
    x, w = positive("float16", (1, 2, 40), (2, 1, 1))
    arithmetic = Arithmetic(transform=True)
    assert not result(single("Conv", x, w, group=2), arithmetic=arithmetic).too_loose
    w[1] /= 64
    assert result(single("Conv", x, w, group=2), arithmetic=arithmetic).too_loose


@pytest.mark.parametrize(("zero_point", "too_loose"), [(0, False), (30_000, True)])
def test_a_narrow_sum_with_the_zero_point_may_swallow_the_quotient(zero_point, too_loose):
    case = single("QuantizeLinear", line(5, -9, 20, dtype="bfloat16"), of(1, "bfloat16"), of(zero_point, "int16"))
    assert result(case, arithmetic=Arithmetic(loose_ties=True)).too_loose == too_loose


@pytest.mark.parametrize(("quotient", "is_open"), [(-0.499998, True), (-0.499, False)])
def test_an_int8_result_may_be_rounded_after_its_zero_point_has_moved_to_uint8(quotient, is_open):
    in_uint8 = np.rint(np.float32(quotient) + np.float32(129)) - 128
    case = single("QuantizeLinear", line(quotient), of(1), of(1, "int8"))
    expected = result(case, arithmetic=Arithmetic(loose_ties=True))
    assert in_uint8 == (0 if is_open else 1)
    assert admits(expected, line(1, dtype="int8")).all()
    assert admits(expected, line(0, dtype="int8")).all() == is_open


def test_a_result_with_no_fixed_element_is_too_loose_but_an_answer_of_zeros_is_not():
    assert result(single("AveragePool", line(3e38, 3e38), kernel_shape=(2,))).too_loose
    assert not result(single("Conv", line(0, 0), line(0.1)), arithmetic=Arithmetic(transform=True)).too_loose


def test_one_store_refuses_a_bias_that_is_added_after_rounding():
    x, w, bias = positive("bfloat16", (1, 2, 500), (4, 2, 1), (4,))
    case, sums = single("Conv", x, w, bias), result(single("Conv", x, w)).values
    once, twice = (of(wide(each) + wide(bias)[:, None], "bfloat16") for each in (sums, of(sums, "bfloat16")))
    assert admits(result(case), twice).all()
    assert admits(result(case, arithmetic=Arithmetic(stores=1)), once).all()
    assert not admits(result(case, arithmetic=Arithmetic(stores=1)), twice).all()


def test_a_third_store_admits_a_conversion_that_truncates_a_folded_weight_and_the_result():
    x, w, factor = positive("bfloat16", (1, 1, 500), (64, 1, 1), (64, 1))
    case = then(single("Conv", x, w), "Mul", factor)
    y = truncated(truncated(wide(w[..., 0]) * wide(factor), 16) * wide(x), 16)
    assert not admits(result(case), y).all()
    assert admits(result(case, arithmetic=Arithmetic(stores=3)), y).all()


def test_a_result_is_stored_at_least_once():
    with pytest.raises(ValueError, match="stores cannot be 0"):
        Arithmetic(stores=0)


def test_overlapping_windows_may_be_added_in_the_tensor_unless_a_backend_says_not():
    (x,) = positive("bfloat16", (20, 1, 64))
    case = single("ConvTranspose", x, ones(1, 1, 64, dtype="bfloat16"))
    y = added_in("bfloat16", (np.pad(wide(x), ((0, 0), (0, 0), (tap, 63 - tap))) for tap in range(64)))
    assert admits(result(case), y).all()
    assert not admits(result(case, arithmetic=Arithmetic(narrow_overlaps=False)), y).all()


def test_samples_may_be_added_in_a_weights_gradient_unless_a_backend_says_not():
    x, w = positive("bfloat16", (200, 20, 1), (1, 20, 1))
    case = replace(single("Conv", x, w), upstream=Tensor(ones(1, dtype="bfloat16")))
    gradient = added_in("bfloat16", wide(x))[None]
    assert admits(result(case, "gradient: i1"), gradient).all()
    assert not admits(result(case, "gradient: i1", arithmetic=Arithmetic(narrow_batch=False)), gradient).all()


def test_tf32_may_lose_digits_of_real_operands_but_is_exact_on_small_integers():
    x, w = layer("float32", 16)
    case, tf32 = single("Conv", x, w), Arithmetic(tf32=True)
    y = result(single("Conv", truncated(x, 13), truncated(w, 13))).values
    assert not admits(result(case), y).all()
    assert admits(result(case, arithmetic=tf32), y).all()
    assert not result(case, arithmetic=tf32).too_loose
    assert result(single("Conv", np.rint(9 * x), np.rint(9 * w)), arithmetic=tf32).bound is None


def winograd(x, w, store):
    """One tile of a Conv by the Toom-Cook construction. `store` rounds the transformed tiles and their sums."""
    points = x.shape[-1]

    def powers(count):
        return np.vstack([np.vander(POINTS[: points - 1], count, increasing=True), np.eye(count)[-1]])

    inverse = np.linalg.inv(powers(points)).T
    scale = np.abs(inverse).max(axis=1, keepdims=True) / 4
    of_x, of_w, of_y = inverse / scale, powers(w.shape[-1]) * scale, powers(points - w.shape[-1] + 1).T
    tiles = np.einsum("ncij,mcij->nmij", store(of_x @ wide(x) @ of_x.T), store(of_w @ wide(w) @ of_w.T))
    return of_y @ store(tiles) @ of_y.T


@pytest.mark.parametrize(
    ("dtype", "tiles", "points", "kernel", "arithmetic", "lesser"),
    [
        ("float32", "float32", 8, 3, Arithmetic(transform=True), Arithmetic()),
        ("float32", "tf32", 6, 3, Arithmetic(transform=True, tf32=True), Arithmetic(transform=True)),
        ("float16", "float16", 6, 3, Arithmetic(transform=True), Arithmetic(wide_transform=True)),
        ("float16", "float16", 8, 5, Arithmetic(transform=True), Arithmetic(wide_transform=True)),
        ("float16", "float32", 8, 3, Arithmetic(wide_transform=True), Arithmetic()),
        ("float32", "float32", 13, 5, Arithmetic(transform=True, large_tiles=True), Arithmetic(transform=True)),
    ],
)
def test_a_winograd_kernel_is_within_the_bound_for_its_tiles(dtype, tiles, points, kernel, arithmetic, lesser):
    def store(values):
        return wide(truncated(values, 13) if tiles == "tf32" else of(values, tiles))

    x, w = normal(dtype, (8, 4, points, points), (8, 4, kernel, kernel))
    x[..., :kernel, :kernel] = 0
    case, y = single("Conv", x, w), of(winograd(x, w, store), dtype)
    assert admits(result(case, arithmetic=arithmetic), y).all()
    assert not admits(result(case, arithmetic=lesser), y).all()


def test_wide_tiles_judge_a_bfloat16_layer_that_narrow_tiles_cannot():
    case = single("Conv", *layer("bfloat16", 16))
    assert result(case, arithmetic=Arithmetic(transform=True)).too_loose
    assert not result(case, arithmetic=Arithmetic(wide_transform=True)).too_loose
