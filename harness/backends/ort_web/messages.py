"""The error classes of ONNX Runtime Web's messages: its TypeScript kernels' own, then those of the C++ core."""

import re

from convfuzz.harness.backends.ort import messages as ort_messages
from convfuzz.oracles.model import ErrorClass

_WRAPPING = re.compile(
    r'^Error: (?:.*?ERROR_CODE: \d+, ERROR_MESSAGE: |\[WebGPU\] Kernel ".*?" failed\. |Failed to load .*? format: )'
    r"|\n+(?:as ORT format|Shader source):[\s\S]*"
)

_PATTERNS: tuple[tuple[str, ErrorClass], ...] = (
    (r"Invalid shape: \S+ is not an integer|Failed to compile shader", ErrorClass.INTERNAL),
    (r"Cannot read properties of|Invalid (?:typed )?array length", ErrorClass.INTERNAL),
    (r"requires \d(?: or \d)? inputs?|expect 1 inputs|Too few inputs|unrecognized input ''", ErrorClass.ARGUMENT),
    (r"(?:dilations|strides|pads|output_padding) should be \dD|invalid (?:kernel|output) shape", ErrorClass.ARGUMENT),
    (r"should be greater than or equal to 1|kernel shapes need to be|blocksize must be >= 1", ErrorClass.ARGUMENT),
    (
        r"length of (?:specified )?(?:kernel shapes|pads|strides) should|The pads should be|'pads' input must",
        ErrorClass.ARGUMENT,
    ),
    (r"Invalid mode$|unrecognized mode|Unsupported AutoPad type|Invalid axis$", ErrorClass.ARGUMENT),
    (r"required attribute not found|shape hints|dimension with value zero exceeds", ErrorClass.ARGUMENT),
    (r"only support 2-dimensional conv|does not have same dimension as input|requires 4D input", ErrorClass.SHAPE),
    (r"FILTER_IN_CHANNEL should be equal to DATA_CHANNEL|invalid bias$|should be a 4-D numeric", ErrorClass.SHAPE),
    (
        r"cannot be reshaped|cannot reshape to a scalar|don't have matching sizes|Invalid shape: length",
        ErrorClass.SHAPE,
    ),
    (
        r"x-zero-point must have the same shape|zero-point inputs must have the same|tensor of size 1 with",
        ErrorClass.SHAPE,
    ),
    (r"should be float tensor|Invalid input type|unsupported data type|same data type", ErrorClass.TYPE),
)


def unwrapped(message: str) -> str:
    """The message without what the JavaScript layer adds."""
    return _WRAPPING.sub("", message)


def gist(message: str) -> str:
    return ort_messages.gist(unwrapped(message))


def classify(message: str) -> ErrorClass | None:
    text = gist(message)
    own = next((found for pattern, found in _PATTERNS if re.search(pattern, text)), None)
    return own or (ort_messages.classify(unwrapped(message)) if "ERROR_CODE" in message else None)
