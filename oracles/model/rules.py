"""The validity rules, and the error classes that a rejection of each may have."""

from enum import StrEnum
from typing import Self


class ErrorClass(StrEnum):
    ARGUMENT = "argument"
    SHAPE = "shape"
    TYPE = "type"
    INTERNAL = "internal"
    """Refused by accident: a length error, a negative allocation, an internal assertion. No rule admits it."""


class Rule(StrEnum):
    """A rule's value is its slug; `text` says what must hold."""

    text: str
    classes: frozenset[ErrorClass]

    def __new__(cls, slug: str, text: str = "", classes: str = "") -> Self:
        rule = str.__new__(cls, slug)
        rule._value_ = slug
        rule.text = text
        rule.classes = frozenset(map(ErrorClass, classes.split()))
        return rule

    DTYPE_ALLOWED = "dtype-allowed", "each input's type is one that the operator allows at this opset", "type"
    DTYPE_MATCH = "dtype-match", "inputs that share a type variable have the same type", "type"
    INPUT_COUNT = "input-count", "no required input is missing, and none is extra", "argument"
    ATTR_REQUIRED = "attr-required", "every required attribute is present", "argument"
    INPUT_RANK = "input-rank", "the input has a rank that the operator takes", "shape"
    WEIGHT_RANK = "weight-rank", "the weight has the input's rank", "shape argument"
    GROUP_POSITIVE = "group-positive", "group is at least 1", "argument"
    CHANNEL_MATCH = "channel-match", "the input's channels match the weight's", "shape"
    GROUP_DIVIDES = "group-divides", "group divides the output channels (transposed: the input channels)", "shape"
    BIAS_SHAPE = "bias-shape", "the bias is a vector with one element per output channel", "shape"
    KERNEL_SHAPE_MATCH = "kernel-shape-match", "kernel_shape equals the weight's spatial sizes", "shape"
    ATTR_LENGTH = "attr-length", "each attribute list has one entry per spatial axis, and pads two", "argument"
    STRIDE_POSITIVE = "stride-positive", "each stride is at least 1", "argument"
    DILATION_POSITIVE = "dilation-positive", "each dilation is at least 1", "argument"
    KERNEL_POSITIVE = "kernel-positive", "each kernel size is at least 1", "argument"
    PADS_NONNEGATIVE = "pads-nonnegative", "no pad is negative", "argument"
    AUTO_PAD_VALUE = "auto-pad-value", "auto_pad is NOTSET, VALID, SAME_UPPER or SAME_LOWER", "argument"
    AUTO_PAD_WITH_PADS = "auto-pad-with-pads", "pads is absent when auto_pad is not NOTSET", "argument"
    OUTPUT_NEGATIVE = "output-negative", "no output size is negative", "shape"
    SIZE_OVERFLOW = "size-overflow", "every output size, and the element count, fits in int64", "argument shape"
    OUTPUT_PADDING_RANGE = (
        "output-padding-range",
        "output_padding is at least 0 and below the stride or the dilation",
        "argument",
    )
    OUTPUT_SHAPE_LENGTH = "output-shape-length", "output_shape lists the spatial axes only", "argument"
    OUTPUT_SHAPE_NONNEGATIVE = "output-shape-nonnegative", "output_shape has no negative entry", "argument"
    DYNAMIC_PADS_SHAPE = (
        "dynamic-pads-shape",
        "Pads is a vector of two entries per spatial axis, none negative",
        "argument",
    )
    PAD_LENGTH = "pad-length", "pads is a vector of two entries per padded axis", "argument"
    MODE_VALUE = "mode-value", "mode is one that the operator has at this opset", "argument"
    PAD_VALUE_SCALAR = "pad-value-scalar", "constant_value is a single value", "shape"
    AXIS_RANGE = "axis-range", "each axis lies within the input's rank", "argument"
    COL2IM_CHANNELS = "col2im-channels", "axis 1 is a multiple of the block's element count", "shape"
    COL2IM_BLOCKS = "col2im-blocks", "the last axis equals the number of blocks", "shape"
    IM2COL_RANK = "im2col-rank", "the input has the operator's rank, with or without a batch axis", "shape"
    IM2COL_NONEMPTY = "im2col-nonempty", "only the batch axis is empty", "shape"
    IM2COL_ONE_BLOCK = "im2col-one-block", "at least one block fits along each axis", "shape"
    FRACTIONAL_FIT = "fractional-fit", "kernel + output size - 1 is at most the input's size", "argument shape"
    SAMPLES_SHAPE = (
        "samples-shape",
        "the samples have a row for each of the batch, with one for each channel and spatial axis",
        "shape",
    )
    NORM_NONZERO = "norm-nonzero", "norm_type is not 0", "argument"
    UNPOOL_INDICES_SHAPE = "unpool-indices-shape", "the indices have the input's shape", "shape"
    UNPOOL_INDEX_RANGE = (
        "unpool-index-range",
        "each index lies within the output (torch: within a plane of it)",
        "argument shape",
    )
    UNPOOL_OUTPUT_SIZE = (
        "unpool-output-size",
        "output_size is less than a stride from the size that the window gives",
        "argument shape",
    )
    SLICE_FITS = "slice-fits", "a slice's size is from 0 to that of its axis", "argument shape"
    DIVISOR_NONZERO = "divisor-nonzero", "divisor_override is not 0", "argument"
    INPUT_SHAPE = (
        "input-shape",
        "offsets, a mask, a state or an addend has the shape that the other inputs imply",
        "shape",
    )
    OFFSET_GROUP = "offset-group", "offset_group is at least 1 and divides the input channels", "argument shape"
    ACTIVATION_VALUE = (
        "activation-value",
        "activation is one that the operator has, with as many parameters as it takes",
        "argument",
    )
    TARGET_LENGTH = (
        "target-length",
        "the target shape is a vector with one entry per axis that it sets",
        "argument shape",
    )
    BLOCKSIZE_POSITIVE = "blocksize-positive", "blocksize is at least 1", "argument"
    BLOCKSIZE_DIVIDES = "blocksize-divides", "the block divides the axes that it is taken from", "shape"
    RESHAPE_COUNT = "reshape-count", "the element count is unchanged", "shape"
    RESHAPE_ONE_INFERRED = "reshape-one-inferred", "at most one size is -1", "argument"
    RESHAPE_ALLOWZERO = "reshape-allowzero", "with allowzero, the shape does not hold both 0 and -1", "argument shape"
    RESHAPE_DIM_VALUE = (
        "reshape-dim-value",
        "no size is below -1, and a copying 0 lies within the input's rank",
        "argument",
    )
    QUANT_PAIR_SHAPE = "quant-pair-shape", "scale and zero point have the same shape", "shape"
    QUANT_PARAM_LENGTH = (
        "quant-param-length",
        "a quantisation parameter is a scalar, or has one entry per slice where allowed",
        "shape",
    )
