"""What an input that breaks a rule has, as a title names it."""

from convfuzz.oracles.model import Rule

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
    Rule.BLOCKSIZE_POSITIVE: "a block size below 1",
    Rule.BLOCKSIZE_DIVIDES: "sizes that the block size does not divide",
    Rule.RESHAPE_COUNT: "a shape with another element count",
    Rule.RESHAPE_ONE_INFERRED: "more than one size of -1",
    Rule.RESHAPE_ALLOWZERO: "both 0 and -1 under allowzero",
    Rule.RESHAPE_DIM_VALUE: "an impossible size in the target shape",
    Rule.QUANT_PAIR_SHAPE: "a scale and zero point of different shapes",
    Rule.QUANT_PARAM_LENGTH: "a scale or zero point of the wrong length",
}


def fault_of(rule: Rule) -> str:
    return _FAULTS.get(rule, f"an input against the rule that {rule.text}")
