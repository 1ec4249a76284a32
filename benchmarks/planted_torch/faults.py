"""Faults planted in torch's own operators. Each sees one call of a function, as `sitecustomize.Call` describes it."""

import os
from collections.abc import Callable
from math import ceil, inf
from typing import NamedTuple


class Fault(NamedTuple):
    """`function` is named without its number of axes. `effect` returns the call's result, or an exception to raise."""

    name: str
    ops: tuple[str, ...]
    kind: str
    function: str
    applies: Callable
    effect: Callable


FAULTS = []


def fault(op, function, kind, applies):
    return lambda effect: FAULTS.append(Fault(effect.__name__, (op,), kind, function, applies, effect))


def _cleared(tensor, index):
    tensor = tensor.clone()
    tensor[index] = 0
    return tensor


@fault(
    "AdaptiveAvgPool",
    "adaptive_avg_pool",
    "wrong_value",
    lambda c: c.axes == 2 and c.x.shape[-1] > c.y.shape[-1] >= 3 and c.x.shape[-1] % c.y.shape[-1],
)
def adaptive_average_takes_equal_windows(c):
    return c.again(x=c.x[..., : c.x.shape[-1] // c.y.shape[-1] * c.y.shape[-1]], output_size=c.y.shape[-2:])


@fault(
    "AdaptiveAvgPool",
    "adaptive_avg_pool",
    "wrong_value",
    lambda c: c.y.requires_grad and c.batch >= 2 and c.y.shape[-1] > c.x.shape[-1],
)
def enlarging_average_has_no_gradient_for_the_last_image(c):
    c.y.register_hook(lambda gradient: None if gradient is None else _cleared(gradient, -1))
    return c.result


@fault(
    "AdaptiveMaxPool",
    "adaptive_max_pool",
    "wrong_value",
    lambda c: c.get("return_indices") and c.x.dim() == c.axes + 1 and c.channels >= 2,
)
def unbatched_maximum_counts_through_its_planes(c):
    indices = c.result[1].clone()
    indices[-1] += (c.channels - 1) * c.x[0].numel()
    return c.y, indices


@fault("AdaptiveMaxPool", "adaptive_max_pool", "wrong_value", lambda c: c.axes == 3 and c.x.shape[-3] >= 4)
def adaptive_3d_maximum_starts_from_zero(c):
    return c.with_y(c.y.clamp(min=0))


@fault(
    "FractionalMaxPool",
    "fractional_max_pool",
    "wrong_value",
    lambda c: c.axes == 2 and len(set(c.each("kernel_size"))) > 1,
)
def oblong_fractional_pool_swaps_its_samples(c):
    return c.again(_random_samples=c.get("_random_samples").flip(-1))


@fault("FractionalMaxPool", "fractional_max_pool", "wrong_shape", lambda c: c.axes == 3 and c.get("output_ratio"))
def fractional_3d_pool_rounds_its_ratio_up(c):
    sizes = [ceil(size * ratio) for size, ratio in zip(c.x.shape[-3:], c.each("output_ratio"), strict=True)]
    return c.again(output_size=sizes, output_ratio=None)


@fault("TorchLpPool", "lp_pool", "wrong_shape", lambda c: c.get("ceil_mode") and c.get("norm_type") % 1 > 0)
def fractional_norm_rounds_its_size_down(c):
    return c.again(ceil_mode=False)


@fault("TorchLpPool", "lp_pool", "wrong_value", lambda c: c.get("norm_type") == inf and c.axes >= 2)
def infinite_norm_forgets_the_magnitudes(c):
    return c.again(x=c.x.clamp(min=0))


@fault("TorchMaxUnpool", "max_unpool", "accepted_invalid", lambda c: c.axes == 2 and c.get("indices").min() < 0)
def unpool_2d_clamps_negative_indices(c):
    return c.again(indices=c.get("indices").clamp(min=0))


@fault("TorchMaxUnpool", "max_unpool", "wrong_value", lambda c: c.get("output_size") and c.each("padding", 0)[-1] > 0)
def padded_unpool_with_a_size_loses_its_first_column(c):
    return _cleared(c.y, (..., 0))


@fault("TensorUnfold", "unfold", "crash", lambda c: c.x.dim() >= 3 and c.get("step") > c.get("size") >= 2)
def unfold_aborts_on_gaps_between_slices(c):
    os.abort()


@fault("TensorUnfold", "unfold", "refused_valid", lambda c: c.x.element_size() == 2 and c.y.shape[-1] >= 5)
def unfold_refuses_long_slices_of_two_bytes(c):
    return RuntimeError("the slice is longer than a register")


@fault("TorchAvgPool", "avg_pool", "wrong_value", lambda c: c.get("divisor_override") and max(c.each("padding", 0)) > 0)
def padded_average_ignores_its_divisor(c):
    return c.again(divisor_override=None)


@fault("IntegerMaxPool", "max_pool", "wrong_value", lambda c: c.dtype == "int32" and c.axes >= 2)
def int32_maximum_passes_through_float32(c):
    return c.with_y(c.y.float().to(c.y.dtype))


@fault("ComplexConv", "conv", "wrong_value", lambda c: c.x.is_complex() and c.get("groups", 1) > 1)
def grouped_complex_conv_conjugates_its_weight(c):
    return c.again(weight=c.get("weight").conj())


@fault(
    "ComplexConvTranspose",
    "conv_transpose",
    "wrong_value",
    lambda c: c.x.is_complex() and c.get("bias") is not None and max(c.each("stride", 1)) > 1,
)
def strided_complex_transpose_adds_a_real_bias(c):
    return c.again(bias=c.get("bias").real.to(c.x.dtype))
