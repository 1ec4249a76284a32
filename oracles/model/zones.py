"""Why a case can be unspecified, and the ways in which a runtime may then read it."""

from enum import StrEnum


class Zone(StrEnum):
    """A zone's value is the reason that the user reads."""

    UNKNOWN_OPERATOR = "the oracle does not know this operator"
    UNKNOWN_OPSET = "the oracle does not know this operator at this opset"
    WIRING = "the nodes' inputs and outputs do not form a graph"
    UNKNOWN_ATTRIBUTE = "the operator has no such attribute at this opset"
    ATTRIBUTE_TYPE = "an attribute has the wrong type"
    FLAG_VALUE = "a flag is neither off nor on"
    UNKNOWN_TYPE = "an attribute names a type that the oracle does not know"
    COMPUTED_PARAMETER = "sizes or parameters come from another node"
    NOT_A_VECTOR = "a list of sizes or axes is not a vector"
    SECOND_RUN = "the second run has no specified result"

    EMPTY_AXIS = "a channel or spatial axis is empty"
    EMPTY_OUTPUT = "an output axis has no room for a single element"
    SAME_NEGATIVE = "SAME padding would have to be negative"

    OUTPUT_PADDING = "output_padding reaches the stride, or is negative, where no bound is clearly stated"
    OUTPUT_SHAPE_GROWS = "output_shape exceeds the natural size"
    OLD_ODD_PADDING = "early opsets disagree on which side loses the odd element"
    OLD_OUTPUT_SHAPE = "early opsets do not say whether output_shape lists batch and channels"
    DYNAMIC_PADS_MISSING = "the Pads input is optional but has no default"
    DYNAMIC_PADS_AUTO = "the Pads input competes with auto_pad"

    PAD_SCALAR = "a scalar has no axis to pad"
    PAD_REPEATED_AXIS = "an axis to pad is listed twice"
    PAD_NO_SOURCE = "the mode copies from an axis that is empty or cropped away"
    PAD_WIDE_REFLECT = "a reflection is as wide as its axis"
    PAD_NO_ZERO = "the type has no zero to pad with"

    CEIL_LAST_WINDOW = "ceil_mode starts a window past the data, at an opset that does not drop it"
    CEIL_OVERHANG = "count_include_pad meets a window that overhangs the padding, at an opset that no test covers"
    CEIL_VALID = "ceil_mode with VALID padding has two stated sizes"
    EMPTY_WINDOW = "a pooling window holds no input element"
    AVERAGE_AUTO_PAD = "this opset's AveragePool states two sizes for auto_pad"

    NO_SUCH_FUNCTION = "torch has no such function for this number of spatial axes"
    SAMPLE_RANGE = "a sample lies outside [0, 1)"
    RATIO_RANGE = "output_ratio lies outside (0, 1), or competes with output_size"
    NAN_NORM = "norm_type is NaN"

    NO_SPATIAL_AXIS = "a global pool has no spatial axis"
    OTHER_PLANES = "an unpooling's output_shape has another batch or other channels than its input"
    UNKNOWN_ACTIVATION = "the oracle does not know this fused activation"
    CROSSED_BOUNDS = "a fused Clip's bounds are not in order"
    EMPTY_RANGE = "an empty tensor has no range to quantise"

    COL2IM_AXES = "Col2Im has fewer than two spatial axes"
    RESHAPE_AMBIGUOUS = "an inferred size stands beside an empty axis"

    ONE_FOR_SCALAR = "a tensor of one element stands for a scalar"
    SCALAR_ZERO_POINT = "one of scale and zero point is per tensor and the other per axis"
    INT32_ZERO_POINT = "a wide integer is dequantised with a zero point other than zero"
    DIVISION_TYPE = "the division's precision is not a floating-point type"
    BLOCK_SIZE = "block_size is negative, or comes with a scalar scale"
    VECTOR_PER_AXIS = "a vector is quantised per axis where the text says per tensor"

    OPERAND_SHAPE = "an operand's shape does not fit, in an operator that is only tested behind another"
    CAST_TYPE = "Cast is followed only between the wide floating-point types"
    RESIZE_FORM = "Resize is followed only where it is nearest or linear, to whole sizes"
    TRAINING = "BatchNormalization is not in its per-channel inference form"
    VENDOR_SHAPE = "the vendor's operator does not describe this shape"


class Convention(StrEnum):
    """One defensible way to settle what the specification leaves open. The user reads its value."""

    NO_PADDING = "there is no padding"
    ODD_AT_END = "the odd element goes to the end"
    ODD_AT_START = "the odd element goes to the start"
    CROPS_MORE_AT_END = "both ends are cropped, the end no less"
    CROPS_MORE_AT_START = "both ends are cropped, the start no less"
    GROWS_AT_END = "the output grows at its end"
    GROWS_MORE_AT_END = "the output grows at both ends, at the end no less"
    GROWS_MORE_AT_START = "the output grows at both ends, at the start no less"
    PADS_WIN = "the Pads input decides"
    AUTO_PAD_WINS = "auto_pad decides"

    ROUNDS_UP = "the output size is rounded up"
    ROUNDS_DOWN = "the output size is rounded down"
    KEEPS_LATE_WINDOWS = "a window that starts past the data is kept"
    DROPS_LAST_WINDOW = "a last window that starts past the data is dropped"
    DROPS_LATE_WINDOWS = "every window that starts past the data is dropped"
    PADS_WITH_NEGATIVE_INFINITY = "the maximum of padding alone is -inf"

    CROPS_FIRST = "the mode copies from what the crop leaves"
    PADS_FIRST = "the mode copies from the whole axis"

    SUBTRACTS_ZERO_POINT = "the zero point is subtracted"
    IGNORES_ZERO_POINT = "the zero point is taken to be 0"
