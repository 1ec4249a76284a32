"""The error classes of OpenVINO's messages."""

import re

from convfuzz.oracles.model import ErrorClass

_WRAPPING = re.compile(
    r"""^\w+:\ | Exception\ from\ \S+:\d+: | Check\ '[^\n]*'\ failed\ at\ \S+:\d+: | FrontEnd\ API\ failed\ with\ \w+:
    | Model\ wasn't\ fully\ converted\.[^\n]* | --\ \S+\ with\ a\ message: | While\ validating\ ONNX\ node\ '[^']*':
    | While\ validating\ node\ [^\n]* | Shape\ inference\ input\ shapes\ \{[^\n]*\}
    | Caught\ exception: | Summary:[\s\S]*""",
    re.VERBOSE,
)

_PATTERNS = {
    ErrorClass.INTERNAL: (
        r"Any was not initialized|object is not initialized|vector::_M_|max_size\(\)|Buffer over-read",
        r"primitive descriptors list is empty|could not (?:construct|create) a|undefined (?:source memory|dims)",
        r"Can ?not (?:create|construct|clone) (?:\w*Memory|with new dims)|Can't clone desc|to_shape was called",
        r"memory is undefined|Cannot get (?:length of dynamic|dims for non static)|ptr is Null",
    ),
    ErrorClass.ARGUMENT: (
        r"Expected \w+ size to be equal|should be defined for all and only spatial|has zero dimension",
        r"attribute value: .* is invalid|attribute must have size|Unsupported padding mode|modes are supported",
        r"(?i:axis) -?\d+ out of (?:the )?tensor|length of pads_\w+ mismatches|Argument for pads_\w+ is not",
        r"expect(?:s|ed) (?:at least )?\d+ (?:to \d+ |required and one optional )?inputs?",
        r"More than one dimension has size of -1|Cannot infer '-1' dimension|'0' dimension is out of range",
        r"has invalid bounds|divisor must (?:be greater than|not be) 0|evaluation can't be lower than zero",
        r"block size must be greater|must be (?:positive )?non-zero|Incorrect value of '\w+' attribute",
        r"Number of elements of pads_\w+ must",
    ),
    ErrorClass.SHAPE: (
        r"channel count .* does not match|filter channels must match|incompatible with filter groups",
        r"filters rank do not match|Expected a 3D, 4D or 5D|Input must be \d-dimensional|larger than the data shape",
        r"is incompatible with input shape|conflicts with the reshape pattern|must be a multiple of divisor",
        r"number of [a-z ]+ elements .* must match|needs to be a scalar|Scalar value can't be derived",
        r"Argument shapes are inconsistent|input shapes dim index|must be divisible by|number of data blocks",
        r"overflow while (?:multiplying|converting|accumulating)|not evenly divisible|must be an unbatched 2D",
    ),
    ErrorClass.TYPE: (
        r"(?i:element) types?\b.* do not match|not have the same element type|type are required to be the same",
        r"Unsupported type|one of the supported types|must be numeric|must be an integral number|Incorrect data type",
    ),
}


def gist(message: str) -> str:
    """The message without its source paths, checked expressions and node listings."""
    return " ".join(_WRAPPING.sub(" ", message).split())


def classify(message: str) -> ErrorClass | None:
    text = gist(message)
    return next((found for found, patterns in _PATTERNS.items() if re.search("|".join(patterns), text)), None)
