"""For each planted fault, by its name, a simple case that shows it."""

from dataclasses import replace

import numpy as np
import witnesses_of_graphs

from convfuzz.oracles import Case, Floats, Node, Tensor
from convfuzz.oracles.operators import OPERATORS


def data(*shape, dtype="float32", start=1, constant=False):
    return Tensor((np.arange(np.prod(shape)) % 7 + start).reshape(shape).astype(dtype), constant=constant)


def exactly(values, dtype="int64", constant=True):
    return Tensor(np.array(values, dtype), constant=constant)


def fed(*values):
    return exactly(values, constant=False)


def single(op, *inputs, opset=19, outputs=("y",), **attrs):
    """An input is a tensor, the shape of a fed float32 one, or None if it is omitted."""
    names, tensors = [], {}
    for position, given in enumerate(inputs):
        if given is None:
            names.append("")
        else:
            names.append(f"{op}{position}")
            tensors[names[-1]] = data(*given) if isinstance(given, tuple) else given
    domain = "com.microsoft" if ("com.microsoft", op) in OPERATORS else ""
    return Case((Node(op, names, outputs, attrs, domain),), tensors, opset)


def then(first, op, *inputs, **attrs):
    second = single(op, None, *inputs, **attrs)
    (head,), (tail,) = first.nodes, second.nodes
    nodes = replace(head, outputs=("t",)), replace(tail, inputs=("t", *tail.inputs[1:]))
    return Case(nodes, {**first.tensors, **second.tensors}, first.opset)


def qlinear(x, w, *bias, w_scale=1, **attrs):
    one, zero = exactly(1, "float32"), exactly(0, "int8")
    weights = data(*w, dtype="int8"), exactly(w_scale, "float32"), exactly(np.zeros_like(w_scale), "int8")
    return single("QLinearConv", data(*x, dtype="int8"), one, zero, *weights, one, zero, *bias, **attrs)


def half(*shape):
    return data(*shape, dtype="float16")


_DYNAMIC = "ConvTransposeWithDynamicPads"
_T = "ConvTranspose"
_SAME = exactly(1, "float32"), exactly(0, "int8")
_BOTH = "y", "indices"

WITNESSES = {
    **witnesses_of_graphs.WITNESSES,
    "conv_drops_the_channel_tail": single("Conv", (1, 17, 2), (1, 17, 2)),
    "conv_packs_no_last_filter": single("Conv", (1, 1, 1), data(33, 1, 1, constant=True)),
    "conv_swaps_top_and_left_pads": single("Conv", (1, 1, 1, 1), (1, 1, 1, 1), pads=(1, 0, 0, 0), strides=(1, 2)),
    "conv_takes_the_first_groups_bias": single("Conv", (1, 3, 1), (6, 1, 1), (6,), group=3),
    "conv_repeats_a_column_in_wide_rows": single("Conv", (1, 1, 64), (1, 1, 1), strides=(2,), pads=(0, 1)),
    "conv_skips_the_unpaired_image": single("Conv", (5, 1, 1), (1, 1, 1)),
    "conv_drops_the_last_dilated_tap": single("Conv", (1, 1, 11), (1, 1, 6), dilations=(2,)),
    "conv_accumulates_in_float16": single(
        "Conv",
        exactly(np.reshape([2048] * 2 + [1] * 62, (1, 32, 2)), "float16", False),
        exactly(np.ones((1, 32, 1)), "float16"),
    ),
    "conv_keeps_the_first_runs_weights": replace(
        single("Conv", (1, 1, 1), (1, 1, 1)), rerun={"Conv1": data(1, 1, 1, start=2)}
    ),
    "conv_interleaves_depthwise_multiples": single("Conv", (1, 2, 3, 3), (4, 1, 3, 3), group=2),
    "conv_3d_pads_same_lower_at_the_end": single("Conv", (1, 1, 1, 1, 1), (1, 1, 1, 1, 2), auto_pad="SAME_LOWER"),
    "conv_infers_the_kernel_backwards": single("Conv", (1, 1, 2, 3), (1, 1, 2, 3), opset=10),
    "conv_winograd_skips_the_half_tile": single("Conv", (1, 8, 3, 3), (8, 8, 3, 3)),
    "conv_pointwise_path_ignores_end_pads": single("Conv", (1, 1, 1), (1, 1, 1), pads=(0, 1)),
    "conv_refuses_a_stride_beyond_the_kernel": single(
        "Conv", (1, 2, 1), (2, 1, 1), group=2, strides=(2,), auto_pad="VALID"
    ),
    "conv_depthwise_crashes_on_a_narrow_row": single("Conv", (1, 2, 1), (2, 1, 3), group=2, pads=(1, 1)),
    "conv_loads_a_vector_past_the_input": single("Conv", (1, 1, 11), (1, 1, 3)),
    "conv_grouped_accepts_a_long_bias": single("Conv", (1, 2, 1), (2, 1, 1), (3,), group=2),
    "conv_1d_trips_over_uneven_groups": single("Conv", (1, 2, 1), (3, 1, 1), group=2),
    "transpose_leaves_output_padding_without_bias": single(
        _T, (1, 1, 1), (1, 1, 1), (1,), strides=(2,), output_padding=(1,)
    ),
    "transpose_forgets_to_flip_grouped_kernels": single(_T, (1, 2, 1, 1), (2, 1, 2, 1), group=2, dilations=(2, 1)),
    "transpose_assumes_that_windows_do_not_overlap": single(_T, (1, 1, 1), (1, 1, 4), strides=(3,)),
    "transpose_crops_output_shape_on_the_wrong_side": single(
        _T, (1, 1, 1, 1), (1, 1, 1, 2), output_shape=(1, 1), auto_pad="SAME_UPPER"
    ),
    "transpose_writes_the_filter_tail_from_the_first_image": single(_T, (2, 1, 1), (1, 9, 1)),
    "transpose_3d_returns_its_accumulator": single(_T, half(1, 1, 1, 1, 1), half(1, 1, 1, 1, 1), half(1)),
    "transpose_never_finds_its_phase": single(_T, (1, 1, 1), (1, 1, 3), strides=(3,), dilations=(3,)),
    "transpose_grouped_ignores_kernel_shape": single(_T, (1, 2, 1, 1), (2, 1, 1, 1), group=2, kernel_shape=(1, 2)),
    "dynamic_pads_are_read_once": replace(
        single(_DYNAMIC, (1, 1, 2), (1, 1, 1), fed(0, 0)), rerun={f"{_DYNAMIC}2": fed(0, 1)}
    ),
    "dynamic_pads_are_read_as_pairs": single(_DYNAMIC, (1, 2, 2, 2), (2, 1, 1, 1), exactly([0, 1, 0, 0]), group=2),
    "integer_conv_pads_with_zero": single(
        "ConvInteger",
        data(1, 1, 1, dtype="uint8"),
        data(1, 1, 1, dtype="uint8"),
        exactly(1, "uint8"),
        pads=(0, 1),
        dilations=(2,),
    ),
    "integer_conv_sums_in_int16": single(
        "ConvInteger", data(1, 16, 1, dtype="uint8", start=200), data(1, 16, 1, dtype="int8", start=20)
    ),
    "qlinear_conv_saturates_one_too_high": qlinear((1, 1, 1), (1, 1, 1), exactly([200], "int32"), strides=(2,)),
    "qlinear_conv_takes_the_first_groups_scales": qlinear((1, 2, 1), (2, 1, 1), w_scale=[1, 2], group=2),
    "qlinear_conv_divides_by_an_empty_share": qlinear((3, 1, 1, 1, 1), (1, 1, 1, 1, 1)),
    "fusion_folds_a_nonzero_pad_into_conv": then(
        single("Pad", (1, 1, 1), exactly([0, 0, 1, 0, 0, 0]), exactly(1, "float32")), "Conv", (1, 1, 1), strides=(2,)
    ),
    "fusion_clamps_before_the_bias": then(single("Conv", (1, 2, 1), (2, 1, 1), data(2, start=-9), group=2), "Relu"),
    "fusion_leaves_the_bias_unscaled": then(
        single("Conv", (1, 1, 2), (1, 1, 1), (1,)), "BatchNormalization", *[exactly([4], "float32")] * 4
    ),
    "pad_reflects_channels_with_the_border": single(
        "Pad", (1, 2, 1, 1), exactly([0, 1, 0, 0, 0, 0, 0, 0]), mode="reflect"
    ),
    "pad_edge_forgets_the_crop_offset": single("Pad", (2,), exactly([-1, 1]), mode="edge"),
    "pad_passes_its_value_as_a_double": single("Pad", fed(1), exactly([0, 1]), exactly(2**53 + 1)),
    "pad_wrap_leaves_corners_empty": single("Pad", data(1, 1, dtype="uint8"), exactly([1, 1, 0, 0]), mode="wrap"),
    "pad_fills_one_vector_only": single("Pad", (1,), exactly([0, 9]), exactly(1, "float32")),
    "pad_sorts_axes_but_not_pads": single("Pad", (1, 1), exactly([1, 0, 0, 0]), None, fed(-1, 0)),
    "pad_2_narrows_doubles": single("Pad", data(1, dtype="float64"), opset=10, pads=(0, 0), mode="edge"),
    "pad_crops_in_place": single("Pad", (1, 1, 2), exactly([0, 0, -1, 0, 0, 0])),
    "pad_reflect_aborts_on_a_fourth_axis": single("Pad", (2, 1, 2, 2, 2), fed(1, 0, 1, 1, 1, *[0] * 5), mode="reflect"),
    "pad_edge_accepts_long_pads": single("Pad", (1,), fed(0, 0, 0), mode="edge"),
    "average_miscounts_uneven_pads": single(
        "AveragePool", (1, 1, 1, 1), kernel_shape=(1, 2), pads=(0, 1, 0, 0), count_include_pad=1
    ),
    "average_takes_the_global_path_despite_pads": single("AveragePool", (1, 4, 2), kernel_shape=(2,), pads=(0, 1)),
    "average_caps_its_table_of_divisors": single("AveragePool", half(1, 1, 34), kernel_shape=(33,)),
    "average_3d_rounds_down": single(
        "AveragePool", (1, 1, 4, 1, 1), kernel_shape=(2, 1, 1), strides=(3, 1, 1), ceil_mode=1
    ),
    "average_19_wants_strides_with_dilations": single("AveragePool", (1, 1, 1), kernel_shape=(1,), dilations=(2,)),
    "max_vector_loop_starts_from_zero": single("MaxPool", data(1, 16, 1, dtype="int8", start=-1), kernel_shape=(1,)),
    "max_indices_lose_the_batch_offset": single(
        "MaxPool", (2, 1, 1), outputs=_BOTH, kernel_shape=(1,), storage_order=1
    ),
    "max_sliding_window_is_one_short": single("MaxPool", (1, 1, 17), kernel_shape=(5,)),
    "max_1d_narrows_its_indices": single("MaxPool", (1, 1, 1), outputs=_BOTH, kernel_shape=(1,), ceil_mode=1),
    "max_2d_divides_by_its_dilation": single("MaxPool", (1, 1, 1, 1), kernel_shape=(1, 1), dilations=(1, 0)),
    "fusion_takes_reflect_for_edge": then(
        single("Pad", (1, 1, 1, 2), exactly([0, 0, 0, 1, 0, 0, 0, 0]), mode="reflect"),
        "MaxPool",
        kernel_shape=(1, 2),
        pads=(0, 1, 0, 0),
    ),
    "fusion_drops_a_crop": then(
        single("Pad", (1, 1, 2), exactly([0, 0, 0, 0, 0, -1])), "AveragePool", kernel_shape=(1,)
    ),
    "global_average_drops_a_lone_last_element": single("GlobalAveragePool", (1, 1, 17)),
    "global_max_carries_over_between_images": single("GlobalMaxPool", (2, 8, 1, 1)),
    "global_l1_norm_forgets_the_magnitudes": single("GlobalLpPool", data(1, 2, 1, start=-1), p=1),
    "unpool_with_a_shape_clears_the_last_image": single(
        "MaxUnpool", (2, 1, 1), exactly([[[0]], [[1]]]), exactly([2, 1, 1]), kernel_shape=(1,)
    ),
    "unpool_clamps_negative_indices": single("MaxUnpool", (1, 1, 1), exactly([[[-1]]]), kernel_shape=(1,)),
    "deform_takes_the_first_groups_mask": single(
        "DeformConv",
        *((1, 2, 1, 1), (1, 2, 1, 1), exactly(np.zeros((1, 4, 1, 1)), "float32"), None, (1, 2, 1, 1)),
        offset_group=2,
    ),
    "deform_dilated_truncates_its_offsets": single(
        "DeformConv", (1, 1, 1, 1), (1, 1, 1, 1), exactly(np.full((1, 2, 1, 1), 0.5), "float32"), dilations=(1, 2)
    ),
    "causal_short_chunk_loses_the_oldest_state": single(
        "CausalConvWithState", (1, 1, 1), (1, 1, 3), None, (1, 1, 2), outputs=("y", "state")
    ),
    "crop_pad_puts_the_odd_zero_first": single("CenterCropPad", (1, 1, 1), exactly([1, 1, 2])),
    "dynamic_range_of_negatives_leaves_out_zero": single(
        "DynamicQuantizeLinear", data(4, start=-9), outputs=("y", "scale", "zero_point")
    ),
    "fused_conv_activates_before_it_adds": single(
        "FusedConv", data(1, 1, 1, start=-1), (1, 1, 1), None, (1, 1, 1), activation="Relu"
    ),
    "fused_grouped_conv_leaks_nothing": single(
        "FusedConv",
        data(1, 2, 1, start=-1),
        (2, 1, 1),
        group=2,
        activation="LeakyRelu",
        activation_params=Floats([0.5]),
    ),
    "nhwc_max_compares_the_channel_tail_unsigned": single(
        "NhwcMaxPool", data(1, 2, 17, dtype="int8", start=-3), kernel_shape=(2,)
    ),
    "quantised_nhwc_average_loses_its_last_channel": single(
        "QLinearAveragePool",
        data(1, 1, 1, 1, dtype="int8"),
        *_SAME * 2,
        kernel_shape=(1, 1),
        strides=(1, 2),
        channels_last=1,
    ),
    "quantised_global_average_keeps_the_zero_point": single(
        "QLinearGlobalAveragePool", data(1, 1, 1, dtype="int8"), *_SAME, _SAME[0], exactly(5, "int8")
    ),
    "unfold_reverses_overlapping_slices_of_the_first_axis": single("UnfoldTensor", (2,), size=2),
    "col2im_does_not_clear_between_images": single(
        "Col2Im", (3, 1, 2), exactly([1, 1]), exactly([1, 1]), pads=(0, 0, 0, 1), dilations=(1, 2)
    ),
    "col2im_drops_the_last_channels_last_tap": single("Col2Im", (1, 8, 1), exactly([1, 4]), fed(1, 4)),
    "depth_to_space_general_path_ignores_mode": single("DepthToSpace", (1, 18, 1, 1), blocksize=3, mode="CRD"),
    "space_to_depth_swaps_height_and_width": single("SpaceToDepth", (1, 1, 8, 12), blocksize=4),
    "flatten_counts_back_from_one_too_far": single("Flatten", (1, 1, 1, 2, 1), axis=-2),
    "reshape_infers_before_it_copies": single("Reshape", (1, 1), fed(-1, 0)),
    "quantize_tail_rounds_ties_away": single("QuantizeLinear", (9,), exactly(2, "float32"), exactly(0, "int8")),
    "dequantize_takes_the_first_zero_point": single(
        "DequantizeLinear", data(1, 1, 2, dtype="int8"), exactly([1, 1], "float32"), exactly([0, 1], "int8"), axis=-1
    ),
}
