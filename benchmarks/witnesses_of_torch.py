"""For each fault planted in torch, by its name, a simple case that shows it."""

from dataclasses import replace
from math import inf

import numpy as np
from witnesses import data, exactly, single


def own(op, *inputs, **attrs):
    case = single(op, *inputs, opset=22, **attrs)
    return replace(case, nodes=(replace(case.nodes[0], domain="torch"),))


def floats(values):
    return exactly(values, "float32", False)


_UNPOOL = "TorchMaxUnpool"

WITNESSES = {
    "adaptive_average_takes_equal_windows": own("AdaptiveAvgPool", (1, 1, 1, 4), output_size=(1, 3)),
    "enlarging_average_has_no_gradient_for_the_last_image": replace(
        own("AdaptiveAvgPool", (2, 1, 1), output_size=(2,)), upstream=data(2, 1, 2)
    ),
    "unbatched_maximum_counts_through_its_planes": own(
        "AdaptiveMaxPool", (2, 2), output_size=(1,), dims=1, outputs=("y", "indices")
    ),
    "adaptive_3d_maximum_starts_from_zero": own(
        "AdaptiveMaxPool", data(1, 1, 4, 1, 1, start=-9), output_size=(1, 1, 1)
    ),
    "oblong_fractional_pool_swaps_its_samples": own(
        "FractionalMaxPool", (1, 1, 1, 7), floats([[[0.1, 0.3]]]), kernel_shape=(1, 2), output_size=(1, 3)
    ),
    "fractional_3d_pool_rounds_its_ratio_up": own(
        "FractionalMaxPool", (1, 1, 5, 5, 5), floats([[[0.3] * 3]]), kernel_shape=(1, 1, 1), output_ratio=0.5
    ),
    "fractional_norm_rounds_its_size_down": own(
        "TorchLpPool", (1, 1, 3), norm_type=2.5, kernel_shape=(2,), strides=(2,), ceil_mode=1
    ),
    "infinite_norm_forgets_the_magnitudes": own("TorchLpPool", floats([[[[-2]]]]), norm_type=inf, kernel_shape=(1, 1)),
    "unpool_2d_clamps_negative_indices": own(_UNPOOL, (1, 1, 1, 1), exactly([[[[-1]]]]), kernel_shape=(1, 1)),
    "padded_unpool_with_a_size_loses_its_first_column": own(
        _UNPOOL, (1, 1, 1), exactly([[[0]]]), kernel_shape=(3,), pads=(1, 1), output_size=(1,)
    ),
    "unfold_aborts_on_gaps_between_slices": own("TensorUnfold", (1, 1, 2), axis=2, size=2, step=3),
    "unfold_refuses_long_slices_of_two_bytes": own("TensorUnfold", data(5, dtype="int16"), axis=0, size=5, step=1),
    "padded_average_ignores_its_divisor": own(
        "TorchAvgPool", (1, 1, 1, 1), kernel_shape=(1, 2), pads=(0, 1, 0, 1), divisor_override=3
    ),
    "int32_maximum_passes_through_float32": own(
        "IntegerMaxPool", exactly(np.full((1, 1, 1, 1), 2**24 + 1), "int32", False), kernel_shape=(1, 1)
    ),
    "grouped_complex_conv_conjugates_its_weight": own("ComplexConv", (1, 2, 1), (2, 1, 1), None, (1,), (1,), group=2),
    "strided_complex_transpose_adds_a_real_bias": own(
        "ComplexConvTranspose", (1, 1, 1), (1, 1, 1), (1,), None, None, (1,), strides=(2,), mode="imaginary"
    ),
}
