"""The error classes of OpenCV's messages."""

import re

from convfuzz.oracles.model import ErrorClass

_WRAPPING = re.compile(
    r"""^(?:cv2\.error|ValueError): | OpenCV\([^)]*\)\ \S*:-?\d+:\ error:
        | \(-\d+:[^)]*\) | in\ function\ '[^\n]*' | ^>+""",
    re.VERBOSE | re.MULTILINE,
)
# Most messages are the text of an assertion. One that a fault of several classes can trip has no pattern.
_PATTERNS = {
    ErrorClass.INTERNAL: (
        r"^!(?:weights_?\.)?empty\(\)|max_size\(\)|negative dimensions are not allowed|layout == DATA_LAYOUT_BLOCK",
        r"mlasIm2colEnabled|unexpected block layout|r == Range::all\(\)",
    ),
    ErrorClass.ARGUMENT: (
        r"\d <= n_?inputs|accepts only one input|Required argument|invalid auto_pad value|mode '.*' is not supported",
        r"autoPad == AUTO_PAD_NONE|(?:dilations|strides|kshape)\[\w\] > 0|ngroups > 0|pad\d >= 0",
        r"(?:strides|dilations|pads)\.empty\(\) \|\||attribute_proto\.ints_size|kshape_size == nspatialdims",
        r"pads_\.(?:dims == 1|total\(\) ==)|output_shape must cover all|'axis >= -dims",
    ),
    ErrorClass.SHAPE: (
        r"K % ngroups == 0|bias_\.total\(\) == wshape|outshape\[i\] >= 0|wshape\.dims >= 3|needs to be 4-dimensional",
        r"number of elements does not match|sc_total == 1|scale\.dims <= 1|zpshape == scshape|value\.total\(\) == 1",
        r"must be scalar or per output channel|must be \[(?:batch|channels), ",
    ),
    ErrorClass.TYPE: (r"^\w*type0? == CV_|unsupported data type|wideFp\w+Pair|'input == CV_",),
}


def gist(message: str) -> str:
    """The message without its version, source path, error code and function."""
    return " ".join(_WRAPPING.sub(" ", message).split())


def classify(message: str) -> ErrorClass | None:
    text = gist(message)
    return next((found for found, patterns in _PATTERNS.items() if re.search("|".join(patterns), text)), None)
