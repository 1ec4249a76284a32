"""What an input has that breaks a rule or lies in a grey zone, as a title names it."""

from convfuzz.oracles.model import Rule, Zone

_FAULTS = {
    Rule.DTYPE_ALLOWED: "a type that the operator does not take",
    Rule.DTYPE_MATCH: "inputs of mismatched types",
    Rule.INPUT_COUNT: "a missing or extra input",
    Rule.ATTR_REQUIRED: "a missing required attribute",
    Rule.INPUT_RANK: "an input of the wrong rank",
    Rule.WEIGHT_RANK: "a weight of the wrong rank",
    Rule.GROUP_POSITIVE: "a group count below 1",
    Rule.CHANNEL_MATCH: "channels that do not match the weight",
    Rule.GROUP_DIVIDES: "channels that the groups do not divide",
    Rule.BIAS_SHAPE: "a bias of the wrong shape",
    Rule.KERNEL_SHAPE_MATCH: "a kernel_shape that contradicts the weight",
    Rule.ATTR_LENGTH: "a per-axis list of the wrong length",
    Rule.STRIDE_POSITIVE: "a stride below 1",
    Rule.DILATION_POSITIVE: "a dilation below 1",
    Rule.KERNEL_POSITIVE: "a kernel size below 1",
    Rule.PADS_NONNEGATIVE: "negative padding",
    Rule.AUTO_PAD_VALUE: "an unknown padding mode",
    Rule.AUTO_PAD_WITH_PADS: "pads beside auto_pad",
    Rule.OUTPUT_NEGATIVE: "a negative output size",
    Rule.SIZE_OVERFLOW: "an output size beyond int64",
    Rule.OUTPUT_PADDING_RANGE: "an output_padding out of range",
    Rule.OUTPUT_SHAPE_LENGTH: "an output_shape of the wrong length",
    Rule.OUTPUT_SHAPE_NONNEGATIVE: "a negative output_shape",
    Rule.DYNAMIC_PADS_SHAPE: "a malformed Pads input",
    Rule.PAD_LENGTH: "pads of the wrong length",
    Rule.MODE_VALUE: "a mode that the operator lacks",
    Rule.PAD_VALUE_SCALAR: "a fill value that is not a scalar",
    Rule.AXIS_RANGE: "an axis out of range",
    Rule.COL2IM_CHANNELS: "channels that the block size does not divide",
    Rule.COL2IM_BLOCKS: "a wrong number of blocks",
    Rule.IM2COL_RANK: "an input of the wrong rank",
    Rule.IM2COL_NONEMPTY: "an empty channel or spatial axis",
    Rule.IM2COL_ONE_BLOCK: "a block that does not fit the image",
    Rule.FRACTIONAL_FIT: "more windows than fit",
    Rule.SAMPLES_SHAPE: "samples of the wrong shape",
    Rule.NORM_NONZERO: "a norm_type of 0",
    Rule.UNPOOL_INDICES_SHAPE: "indices of another shape than the input",
    Rule.UNPOOL_INDEX_RANGE: "an index outside the output",
    Rule.UNPOOL_OUTPUT_SIZE: "an output_size that the window cannot give",
    Rule.SLICE_FITS: "a slice that does not fit its axis",
    Rule.DIVISOR_NONZERO: "a divisor_override of 0",
    Rule.INPUT_SHAPE: "a further input of the wrong shape",
    Rule.OFFSET_GROUP: "an offset_group that does not divide the channels",
    Rule.ACTIVATION_VALUE: "a malformed activation",
    Rule.TARGET_LENGTH: "a target shape of the wrong length",
    Rule.BLOCKSIZE_POSITIVE: "a block size below 1",
    Rule.BLOCKSIZE_DIVIDES: "sizes that the block size does not divide",
    Rule.RESHAPE_COUNT: "a shape with another element count",
    Rule.RESHAPE_ONE_INFERRED: "more than one size of -1",
    Rule.RESHAPE_ALLOWZERO: "both 0 and -1 under allowzero",
    Rule.RESHAPE_DIM_VALUE: "an impossible size in the target shape",
    Rule.QUANT_PAIR_SHAPE: "a scale and zero point of different shapes",
    Rule.QUANT_PARAM_LENGTH: "a scale or zero point of the wrong length",
}
_CORNERS: dict[str, str] = {
    Zone.EMPTY_OUTPUT: "a window that does not fit",
    Zone.SAME_NEGATIVE: "a stride beyond the kernel",
    Zone.OUTPUT_PADDING: "output_padding as large as the stride",
    Zone.OUTPUT_SHAPE_GROWS: "an output_shape beyond the natural size",
    Zone.OLD_ODD_PADDING: "an odd number of elements to crop",
    Zone.OLD_OUTPUT_SHAPE: "batch and channels in output_shape",
    Zone.DYNAMIC_PADS_AUTO: "both Pads and auto_pad",
    Zone.PAD_SCALAR: "a scalar input",
    Zone.PAD_NO_SOURCE: "an axis that is cropped away",
    Zone.PAD_WIDE_REFLECT: "a reflection as wide as its axis",
    Zone.CEIL_LAST_WINDOW: "a last window that starts past the input",
    Zone.CEIL_OVERHANG: "a window that overhangs the padding",
    Zone.EMPTY_WINDOW: "a window that holds only padding",
    Zone.COL2IM_AXES: "one spatial axis",
    Zone.ONE_FOR_SCALAR: "a one-element tensor for a scalar",
    Zone.SCALAR_ZERO_POINT: "one zero point for several scales",
    Zone.INT32_ZERO_POINT: "an int32 zero point other than 0",
    Zone.BLOCK_SIZE: "block_size beside a scalar scale",
    Zone.VECTOR_PER_AXIS: "a scale for each element of a vector",
}


def corner_of(reason: str, *, transposed: bool) -> str:
    """Nothing where the cures say as much, as they do of an empty axis."""
    if transposed and reason == Zone.EMPTY_OUTPUT:
        return "an output size of 0"
    return _CORNERS.get(reason, "")


def fault_of(rule: Rule) -> str:
    return _FAULTS.get(rule, f"an input against the rule that {rule.text}")
