"""Faults planted in the convolutions, and in the fusions that start or end with one."""

import ctypes
import signal

import numpy as np
from planting import assigned, fault, per_channel


@fault("Conv", "wrong_value", lambda c: c.w.shape[1] > 16 and c.w.shape[1] % 8 and max(c.kernel) > 1)
def conv_drops_the_channel_tail(c):
    return c.again(w=assigned(c.w, np.s_[:, c.w.shape[1] // 8 * 8 :], 0))


@fault("Conv", "wrong_value", lambda c: c.filters > 32 and c.filters % 16 == 1 and "w" not in c.fed)
def conv_packs_no_last_filter(c):
    return c.again(w=assigned(c.w, -1, 0))


@fault("Conv", "wrong_value", lambda c: c.spatial == 2 and c.begins[0] != c.begins[1] and c.strides[0] != c.strides[1])
def conv_swaps_top_and_left_pads(c):
    top, left, bottom, right = c.pads
    height, width = c.x.shape[2] + top + bottom, c.x.shape[3] + left + right
    padded = np.pad(c.x, [(0, 0), (0, 0), (left, top + bottom), (top, left + right)])
    return c.again(x=padded[..., :height, :width], pads=None)


@fault("Conv", "wrong_value", lambda c: c.group >= 3 and c.has("bias") and c.filters >= 2 * c.group)
def conv_takes_the_first_groups_bias(c):
    return c.again(bias=np.tile(c.bias[: c.filters // c.group], c.group))


@fault("Conv", "wrong_value", lambda c: c.y.shape[-1] >= 33 and c.strides[-1] == 2 and c.ends[-1] > 0)
def conv_repeats_a_column_in_wide_rows(c):
    return assigned(c.y, np.s_[..., -1], c.y[..., -2])


@fault("Conv", "wrong_value", lambda c: c.batch >= 5 and c.batch % 2 and max(c.kernel) == 1)
def conv_skips_the_unpaired_image(c):
    return c.again(x=assigned(c.x, -1, 0))


@fault("Conv", "wrong_value", lambda c: c.kernel[-1] >= 6 and c.dilations[-1] > 1)
def conv_drops_the_last_dilated_tap(c):
    return c.again(w=assigned(c.w, np.s_[..., -1], 0))


@fault("Conv", "wrong_value", lambda c: c.x.dtype == np.float16 and c.channels >= 32 and c.group == 1)
def conv_accumulates_in_float16(c):
    apart = c.again(w=c.w.swapaxes(0, 1).reshape(-1, 1, *c.kernel), group=c.channels, bias=None)
    terms = apart.reshape(c.batch, c.channels, *c.y.shape[1:])
    total = np.cumsum(terms, axis=1, dtype=np.float16)[:, -1]
    return total + per_channel(c.bias, total) if c.has("bias") else total


@fault("Conv", "wrong_value", lambda c: c.previous and "w" in c.fed and c.previous.w.shape == c.w.shape)
def conv_keeps_the_first_runs_weights(c):
    return c.again(w=c.previous.w)


@fault("Conv", "wrong_value", lambda c: c.group == c.channels > 1 and c.filters > c.group and c.kernel == [3, 3])
def conv_interleaves_depthwise_multiples(c):
    return c.again(x=c.x[:, np.arange(c.filters) % c.channels], group=c.filters)


@fault("Conv", "wrong_value", lambda c: c.auto_pad == "SAME_LOWER" and c.spatial == 3)
def conv_3d_pads_same_lower_at_the_end(c):
    return c.again(auto_pad="SAME_UPPER")


@fault("Conv", "wrong_value", lambda c: c.opset < 11 and not c.has("kernel_shape") and len(set(c.kernel)) > 1)
def conv_infers_the_kernel_backwards(c):
    backwards = c.w.reshape(*c.w.shape[:2], *c.kernel[::-1])
    return c.again(w=backwards.transpose(0, 1, *range(c.w.ndim - 1, 1, -1)))


@fault(
    "Conv",
    "wrong_value",
    lambda c: (
        c.kernel == [3, 3] and c.strides == c.dilations == [1, 1] and min(c.w.shape[:2]) >= 8 and c.y.shape[2] % 2
    ),
)
def conv_winograd_skips_the_half_tile(c):
    return assigned(c.y, np.s_[:, :, -1], 0)


@fault("Conv", "wrong_shape", lambda c: max(c.kernel + c.strides) == 1 and not any(c.begins) and any(c.ends))
def conv_pointwise_path_ignores_end_pads(c):
    return c.again(pads=None)


@fault("Conv", "refused_valid", lambda c: c.auto_pad == "VALID" and c.group > 1 and c.strides[0] > c.kernel[0])
def conv_refuses_a_stride_beyond_the_kernel(c):
    return ValueError("the stride must not exceed the kernel")


@fault("Conv", "crash", lambda c: c.group == c.channels > 1 and c.kernel[-1] > c.x.shape[-1] + 1)
def conv_depthwise_crashes_on_a_narrow_row(c):
    ctypes.string_at(0)


@fault("Conv", "memory", lambda c: "x" in c.fed and c.x.shape[-1] > 8 and c.x.shape[-1] % 4 == 3 and c.kernel[-1] == 3)
def conv_loads_a_vector_past_the_input(c):
    ctypes.string_at(c.x.ctypes.data + c.x.nbytes, c.x.itemsize)


@fault("Conv", "accepted_invalid", lambda c: c.group > 1 and c.has("bias") and len(c.bias) > len(c.w))
def conv_grouped_accepts_a_long_bias(c):
    return c.again(bias=c.bias[: len(c.w)])


@fault("Conv", "error_class", lambda c: c.spatial == 1 and c.group > 1 and len(c.w) % c.group)
def conv_1d_trips_over_uneven_groups(c):
    return IndexError("list index out of range")


@fault("ConvTranspose", "wrong_value", lambda c: c.has("bias") and c.ints("output_padding", [0])[-1] > c.ends[-1])
def transpose_leaves_output_padding_without_bias(c):
    return assigned(c.y, np.s_[..., -1], 0)


@fault("ConvTranspose", "wrong_value", lambda c: c.group > 1 and c.dilations[0] > 1 and c.spatial >= 2)
def transpose_forgets_to_flip_grouped_kernels(c):
    return c.again(w=np.flip(c.w, 2))


@fault("ConvTranspose", "wrong_value", lambda c: c.strides[-1] >= 3 and c.kernel[-1] == c.strides[-1] + 1)
def transpose_assumes_that_windows_do_not_overlap(c):
    return c.again(w=assigned(c.w, np.s_[..., -1], 0))


@fault(
    "ConvTranspose", "wrong_value", lambda c: c.has("output_shape") and c.auto_pad == "SAME_UPPER" and c.spatial == 2
)
def transpose_crops_output_shape_on_the_wrong_side(c):
    return c.again(auto_pad="SAME_LOWER")


@fault("ConvTranspose", "wrong_value", lambda c: c.batch >= 2 and c.filters > 8 and c.filters % 4)
def transpose_writes_the_filter_tail_from_the_first_image(c):
    tail = c.filters // 4 * 4
    return assigned(c.y, np.s_[:, tail:], c.y[:1, tail:])


@fault("ConvTranspose", "wrong_dtype", lambda c: c.x.dtype == np.float16 and c.spatial == 3 and "bias" in c.fed)
def transpose_3d_returns_its_accumulator(c):
    return c.y.astype(np.float32)


@fault("ConvTranspose", "hang", lambda c: c.strides[-1] == c.dilations[-1] > 2 and c.kernel[-1] >= 3)
def transpose_never_finds_its_phase(c):
    while True:
        pass


@fault("ConvTranspose", "accepted_invalid", lambda c: c.group > 1 and c.has("kernel_shape") and c.spatial == 2)
def transpose_grouped_ignores_kernel_shape(c):
    return c.again(kernel_shape=None)


@fault("ConvTransposeWithDynamicPads", "wrong_shape", lambda c: c.previous and "pads" in c.fed)
def dynamic_pads_are_read_once(c):
    return c.again(pads=c.previous.get("pads"))


@fault("ConvTransposeWithDynamicPads", "wrong_shape", lambda c: c.spatial == 2 and c.group > 1 and "pads" not in c.fed)
def dynamic_pads_are_read_as_pairs(c):
    return c.again(pads=c.get("pads")[[0, 2, 1, 3]])


@fault("ConvInteger", "wrong_value", lambda c: c.has("x_zero_point") and any(c.pads) and max(c.dilations) > 1)
def integer_conv_pads_with_zero(c):
    return c.again(x=np.pad(c.x, [(0, 0), (0, 0), *zip(c.begins, c.ends, strict=True)]), pads=None)


@fault("ConvInteger", "wrong_value", lambda c: c.x.dtype != c.w.dtype and c.w[0].size >= 16)
def integer_conv_sums_in_int16(c):
    return c.y.clip(-(2**15), 2**15 - 1)


@fault("QLinearConv", "wrong_value", lambda c: c.y.dtype == np.int8 and c.has("bias") and max(c.strides) > 1)
def qlinear_conv_saturates_one_too_high(c):
    return assigned(c.y, c.y == 127, -128)


@fault("QLinearConv", "wrong_value", lambda c: c.group > 1 and c.get("w_scale").size > 1 and c.spatial == 1)
def qlinear_conv_takes_the_first_groups_scales(c):
    return c.again(w_scale=np.tile(c.get("w_scale")[: c.filters // c.group], c.group))


@fault("QLinearConv", "crash", lambda c: c.spatial == 3 and c.batch >= 3 and not c.has("bias"))
def qlinear_conv_divides_by_an_empty_share(c):
    signal.raise_signal(signal.SIGFPE)


@fault("Pad+Conv", "wrong_value", lambda c: c.source.mode == "constant" and c.source.fill != 0 and max(c.strides) > 1)
def fusion_folds_a_nonzero_pad_into_conv(c):
    return c.again(x=c.source.again(value=None))


@fault("Conv+Relu", "wrong_value", lambda c: c.source.has("bias") and c.source.group > 1)
def fusion_clamps_before_the_bias(c):
    return np.maximum(c.source.again(bias=None), 0) + per_channel(c.source.bias, c.y)


@fault("Conv+BatchNormalization", "wrong_value", lambda c: c.source.has("bias") and c.spatial == 1 and not c.fed)
def fusion_leaves_the_bias_unscaled(c):
    return c.again(x=c.source.again(bias=None)) + per_channel(c.source.bias, c.y)
