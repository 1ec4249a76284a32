"""Faults planted in Pad, the pools, the operators that rearrange, and quantisation."""

import os

import numpy as np
from planting import assigned, fault


def _padded_axes(c):
    return [axis for axis, margin in enumerate(c.margins) if max(margin) > 0]


def _only_grows(c):
    return min(c.pads) >= 0


@fault("Pad", "wrong_value", lambda c: c.mode == "reflect" and c.x.ndim == 4 and any(c.margins[1]) and _only_grows(c))
def pad_reflects_channels_with_the_border(c):
    return np.pad(c.x, c.margins, "symmetric")


@fault("Pad", "wrong_value", lambda c: c.mode == "edge" and c.margins[-1][0] < 0 < c.margins[-1][1])
def pad_edge_forgets_the_crop_offset(c):
    return c.again(x=np.roll(c.x, -c.margins[-1][0], axis=-1))


@fault("Pad", "wrong_value", lambda c: c.x.dtype == np.int64 and c.mode == "constant" and abs(c.fill) > 2**53)
def pad_passes_its_value_as_a_double(c):
    return c.again(value=np.float64(c.fill).astype(np.int64))


@fault("Pad", "wrong_value", lambda c: c.mode == "wrap" and c.x.itemsize == 1 and len(_padded_axes(c)) >= 2)
def pad_wrap_leaves_corners_empty(c):
    first, second = _padded_axes(c)[-2:]
    corner = [slice(None)] * c.x.ndim
    for axis in first, second:
        corner[axis] = slice(max(c.margins[axis][0], 0))
    return assigned(c.y, tuple(corner), 0)


@fault("Pad", "wrong_value", lambda c: c.mode == "constant" and c.margins[-1][1] > 8 and c.fill != 0)
def pad_fills_one_vector_only(c):
    return assigned(c.y, np.s_[..., 8 - c.margins[-1][1] :], 0)


@fault("Pad", "wrong_shape", lambda c: "axes" in c.fed and len(c.ints("axes")) >= 2 and min(c.ints("axes")) < 0)
def pad_sorts_axes_but_not_pads(c):
    return c.again(axes=np.sort(c.get("axes") % c.x.ndim))


@fault("Pad", "wrong_dtype", lambda c: c.opset < 11 and c.x.dtype == np.float64 and c.mode == "edge")
def pad_2_narrows_doubles(c):
    return c.y.astype(np.float32)


@fault(
    "Pad",
    "memory",
    lambda c: "x" in c.fed and max(c.pads) <= 0 and c.x.ndim >= 3 and not c.x.tobytes().startswith(c.y.tobytes()),
)
def pad_crops_in_place(c):
    c.x.flat[: c.y.size] = c.y.ravel()


@fault("Pad", "crash", lambda c: c.mode == "reflect" and len(_padded_axes(c)) >= 4 and "pads" in c.fed)
def pad_reflect_aborts_on_a_fourth_axis(c):
    os.abort()


@fault("Pad", "accepted_invalid", lambda c: c.mode == "edge" and "pads" in c.fed and len(c.pads) > 2 * c.x.ndim)
def pad_edge_accepts_long_pads(c):
    return c.again(pads=c.get("pads")[: 2 * c.x.ndim])


@fault("AveragePool", "wrong_value", lambda c: c.get("count_include_pad") and c.begins != c.ends and c.spatial == 2)
def average_miscounts_uneven_pads(c):
    return c.again(count_include_pad=0)


@fault("AveragePool", "wrong_value", lambda c: c.kernel == list(c.x.shape[2:]) and any(c.pads) and c.channels >= 4)
def average_takes_the_global_path_despite_pads(c):
    return np.broadcast_to(c.x.mean(axis=tuple(range(2, c.x.ndim)), keepdims=True), c.y.shape).copy()


@fault("AveragePool", "wrong_value", lambda c: c.x.dtype == np.float16 and np.prod(c.kernel) > 32)
def average_caps_its_table_of_divisors(c):
    return c.y * np.float16(np.prod(c.kernel) / 32)


@fault("AveragePool", "wrong_shape", lambda c: c.get("ceil_mode") and c.spatial == 3 and c.strides[0] >= 3)
def average_3d_rounds_down(c):
    return c.again(ceil_mode=0)


@fault("AveragePool", "refused_valid", lambda c: not c.has("strides") and max(c.dilations) > 1 and c.opset == 19)
def average_19_wants_strides_with_dilations(c):
    return ValueError("strides and dilations differ in length")


@fault("MaxPool", "wrong_value", lambda c: c.x.dtype == np.int8 and c.channels >= 16)
def max_vector_loop_starts_from_zero(c):
    return np.maximum(c.y, 0)


@fault("MaxPool", "wrong_value", lambda c: len(c.outputs) == 2 and c.batch >= 2 and c.get("storage_order"))
def max_indices_lose_the_batch_offset(c):
    return [c.y, c.outputs[1] % c.x[0].size]


@fault("MaxPool", "wrong_value", lambda c: c.kernel[-1] >= 5 and c.strides[-1] == 1 and c.x.shape[-1] >= 17)
def max_sliding_window_is_one_short(c):
    shorter = c.again(kernel_shape=[*c.kernel[:-1], c.kernel[-1] - 1])
    return shorter[..., : c.y.shape[-1]]


@fault("MaxPool", "wrong_dtype", lambda c: len(c.outputs) == 2 and c.spatial == 1 and c.get("ceil_mode"))
def max_1d_narrows_its_indices(c):
    return [c.y, c.outputs[1].astype(np.int32)]


@fault("MaxPool", "error_class", lambda c: c.spatial == 2 and 0 in c.dilations)
def max_2d_divides_by_its_dilation(c):
    return ZeroDivisionError("integer division or modulo by zero")


@fault("Pad+MaxPool", "wrong_value", lambda c: c.source.mode == "reflect" and c.spatial == 2 and any(c.pads))
def fusion_takes_reflect_for_edge(c):
    return c.all_again(x=c.source.again(mode="edge"))


@fault("Pad+AveragePool", "wrong_shape", lambda c: min(c.source.pads) < 0 and "pads" not in c.source.fed)
def fusion_drops_a_crop(c):
    pads = np.maximum(c.source.pads, 0)
    return c.again(x=c.source.again(pads=pads if c.opset >= 11 else pads.tolist()))


@fault("Col2Im", "wrong_value", lambda c: c.batch >= 3 and any(c.pads) and max(c.dilations) > 1)
def col2im_does_not_clear_between_images(c):
    return np.cumsum(c.y, axis=0, dtype=c.y.dtype)


@fault("Col2Im", "wrong_value", lambda c: "block_shape" in c.fed and c.ints("block_shape")[-1] >= 4 and c.filters > 1)
def col2im_drops_the_last_channels_last_tap(c):
    return c.again(x=assigned(c.x, np.s_[:, -1], 0))


@fault("DepthToSpace", "wrong_value", lambda c: c.mode == "CRD" and c.get("blocksize") >= 3 and c.filters >= 2)
def depth_to_space_general_path_ignores_mode(c):
    return c.again(mode="DCR")


@fault("SpaceToDepth", "wrong_value", lambda c: c.get("blocksize") == 4 and c.y.shape[2] != c.y.shape[3])
def space_to_depth_swaps_height_and_width(c):
    return c.y.swapaxes(2, 3).reshape(c.y.shape)


@fault("Flatten", "wrong_shape", lambda c: c.get("axis", 1) < -1 and c.x.ndim >= 5)
def flatten_counts_back_from_one_too_far(c):
    return c.again(axis=c.get("axis") + 1)


@fault("Reshape", "refused_valid", lambda c: "shape" in c.fed and -1 in c.ints("shape") and 0 in c.ints("shape")[1:])
def reshape_infers_before_it_copies(c):
    return ValueError("cannot infer a size beside a size of 0")


@fault(
    "QuantizeLinear", "wrong_value", lambda c: c.y.dtype == np.int8 and c.get("scale").size == 1 and c.x.size % 16 > 8
)
def quantize_tail_rounds_ties_away(c):
    steps = c.x / c.get("scale").reshape(())
    is_tail = np.arange(c.x.size).reshape(c.x.shape) >= c.x.size // 16 * 16
    return c.again(x=np.where(is_tail & (np.abs(steps) % 1 == 0.5), c.x + np.sign(steps) * c.get("scale") / 4, c.x))


@fault("DequantizeLinear", "wrong_value", lambda c: c.get("axis", 1) < 0 and c.has("zero_point") and c.x.ndim >= 3)
def dequantize_takes_the_first_zero_point(c):
    return c.again(zero_point=np.full_like(c.get("zero_point"), c.get("zero_point").flat[0]))
