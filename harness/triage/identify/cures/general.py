"""The cures that every operator has: the specific ones, which go first, and the sizes, which go last."""

from dataclasses import replace
from functools import partial
from typing import Any

from convfuzz.harness.triage.identify import curing
from convfuzz.harness.triage.shrink import graph, quantisers
from convfuzz.harness.triage.shrink.delivery import with_upstream_layout
from convfuzz.oracles.schema import NEWEST_OPSET, OLDEST_OPSET
from convfuzz.strategies.edits.editing import pruned

from .cure import LAYOUTS, Cure


def _window(name: str, given: str, without: str, **more: Any) -> Cure:
    return Cure(
        name.removesuffix("s"),
        lambda view: max(view.lists.get(name) or (1,)) if view.windowed else None,
        partial(curing.with_all, name),
        1,
        given,
        without,
        grows=True,
        **more,
    )


FIRST = (
    Cure(
        "gradient",
        lambda view: int(view.case.upstream is not None),
        lambda view, _: [replace(view.case, upstream=None)],
        0,
        "gradients",
        "no gradient",
        is_global=True,
    ),
    Cure(
        "upstream layout",
        lambda view: view.case.upstream.layout if view.case.upstream else None,
        lambda view, layout: with_upstream_layout(view.case, layout),
        "contiguous",
        "a {} upstream gradient",
        "a contiguous upstream gradient",
        "Make the upstream gradient contiguous.",
        LAYOUTS,
        is_global=True,
    ),
    Cure(
        "second run",
        lambda view: int(bool(view.case.rerun)),
        lambda view, _: [replace(view.case, rerun={})],
        0,
        "a second run",
        "one run",
        "Load the model again for each run.",
        is_global=True,
    ),
    Cure("empty", curing.empty_part, curing.filled_up, "none", "an empty {}", "no empty tensor"),
    Cure(
        "auto_pad",
        lambda view: str(view.node.attrs.get("auto_pad", "NOTSET")),
        curing.with_padding_mode,
        "NOTSET",
        "{} padding",
        "explicit padding",
        "Give the padding explicitly.",
        ("SAME_UPPER", "SAME_LOWER", "VALID"),
    ),
    Cure("negative pads", curing.largest_crop, curing.without_crops, 0, "negative padding", "no negative padding"),
    _window("dilations", "dilation {}", "dilation 1"),
    _window("strides", "stride {}", "stride 1"),
    Cure("pads", curing.largest_pad, curing.with_pads, 0, "padding {}", "no padding", grows=True),
    Cure("group", curing.groups, curing.with_groups, 1, "groups {}", "one group", grows=True),
    Cure(
        "unequal channels",
        curing.has_unequal_channels,
        curing.with_equal_channels,
        0,
        "input and output channel counts that differ",
        "as many output as input channels",
    ),
    Cure(
        "requantisation",
        quantisers.requantises,
        quantisers.with_the_inputs_parameters,
        0,
        "another scale or zero point for the result",
        "the input's scale and zero point for the result",
    ),
    Cure(
        "bias scale",
        quantisers.has_other_bias_scale,
        quantisers.with_the_sums_scale,
        0,
        "a bias scale other than x_scale * w_scale",
        "x_scale * w_scale as the bias's scale",
        "Quantise the bias with the input's scale times the weight's.",
    ),
    Cure(
        "unequal pair",
        lambda view: quantisers.has_unequal_pair(view.case),
        quantisers.with_equal_pairs,
        0,
        "other parameters to dequantise than to quantise",
        "the same parameters to quantise and to dequantise",
        is_global=True,
    ),
    Cure(
        "float weight",
        quantisers.has_float_weight,
        quantisers.with_float_weights_fed,
        0,
        "a float weight",
        "the weight fed at run time",
        is_global=True,
    ),
    Cure(
        "exposed",
        lambda view: int(bool(view.case.exposed)),
        lambda view, _: [pruned(replace(view.case, exposed=()))],
        0,
        "an inner result as an output",
        "no inner result as an output",
        is_global=True,
    ),
    Cure(
        "shared",
        graph.shares,
        graph.unshared,
        0,
        "a tensor that is read twice",
        "each tensor read once",
        is_global=True,
    ),
    Cure(
        "operand order",
        graph.has_swapped_operands,
        graph.with_swapped_operands,
        0,
        "the computed operand second",
        "the computed operand first",
        "Swap the operands.",
    ),
    Cure("output dtype", curing.quantised_dtype, curing.with_quantised_dtype, "uint8", "{} output", "uint8 output"),
)

OF_THE_WIRING = ("unequal pair", "float weight", "exposed")
"""The cures that say the same of a rewrite's pattern, wherever in a graph it lies."""

DECLARED_SHAPE = Cure(
    "declared shape",
    curing.declared_shape,
    curing.with_declared_shape,
    "static",
    "{} input shapes",
    "static shapes",
    "Declare the input shapes.",
    ("symbolic", "unknown"),
    is_global=True,
)

LAST = (
    Cure(
        "scale axis",
        curing.scales_across_filters,
        curing.with_scales_by_filter,
        0,
        "scales that are not per filter",
        "one scale per filter",
    ),
    Cure("scale rank", curing.scale_rank, curing.with_scalar_scales, 0, "scales that are not scalars", "scalar scales"),
    DECLARED_SHAPE,
    Cure(
        "opset",
        curing.opset,
        curing.with_opset,
        str(curing.USUAL_OPSET),
        "opset {}",
        f"opset {curing.USUAL_OPSET}",
        sorts=tuple(map(str, range(OLDEST_OPSET, NEWEST_OPSET + 1))),
        is_global=True,
    ),
    Cure(
        "values",
        curing.has_special_values,
        curing.with_plain_values,
        0,
        "{} values",
        "small positive values",
        is_size=True,
        is_global=True,
    ),
    Cure("axes", curing.axis_count, curing.with_axis_count, 1, "{} axes", "fewer axes", grows=True),
    Cure("batch", curing.batch, curing.with_batch, 1, "batch {}", "batch 1", grows=True, is_size=True),
    Cure(
        "channels",
        curing.channels,
        curing.with_input_channels,
        1,
        "input channels {}",
        "one input channel",
        grows=True,
        is_size=True,
    ),
    Cure(
        "filters",
        curing.filters,
        curing.with_filters,
        1,
        "output channels {}",
        "one output channel",
        grows=True,
        is_size=True,
    ),
    Cure("kernel", curing.kernel, curing.with_kernel, 1, "kernel size {}", "kernel size 1", grows=True, is_size=True),
    Cure("extent", curing.extent, curing.with_extent, 1, "length {}", "a shorter input", grows=True, is_size=True),
)
