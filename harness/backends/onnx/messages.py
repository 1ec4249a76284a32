"""The error classes of a backend whose wording is unknown. Where a message can be read two ways, it gets none."""

import re

from convfuzz.harness.backends.ort import messages as ort_messages
from convfuzz.oracles.model import ErrorClass

_NATIVE = re.compile(r"\[ONNXRuntimeError\]|\[(?:Shape|Type)InferenceError\]|^(?:Validation|Inference)Error: ")
_ATTRIBUTE = r"(?:strides?|dilations?|pads|padding|output_padding|groups?|block_?size|kernel[_ ](?:shape|sizes?))"

_PATTERNS: tuple[tuple[str, ErrorClass], ...] = (
    # Python's, NumPy's and C++'s own words for an accident.
    (
        r"(?:list|tuple|string|assignment) index out of range|index -?\d+ is out of bounds for|too many indices"
        r"|division (?:or modulo )?by zero|modulo by zero|step cannot be zero|must not be zero$|values to unpack"
        r"|'NoneType'|unsupported operand type|could not (?:be )?broadcast|negative dimensions are not allowed"
        r"|cannot convert float (?:NaN|infinity)|Python int too large|length_error|out_of_range|vector::|max_size\(\)"
        r"|is an empty sequence|index can't contain negative values",
        ErrorClass.INTERNAL,
    ),
    (r"required positional argument|positional arguments? but", ErrorClass.ARGUMENT),
    (
        rf"(?i)\b{_ATTRIBUTE}(?: values?| attribute)? (?:must|should|cannot|can't)(?: all| not)? be "
        r"(?:strictly )?(?:positive|(?:non-?)?negative|zero|greater than|at least|>)",
        ErrorClass.ARGUMENT,
    ),
    (r"(?i)\b(?:unknown|invalid|unsupported|unexpected) (?:auto_?pad|(?:pad(?:ding)? )?mode)", ErrorClass.ARGUMENT),
    (r"(?i)\baxis\b.{0,30} out of (?:range|bound)", ErrorClass.ARGUMENT),
    (rf"(?i)\b(?:length|number) of (?:elements in |entries in )?\w*{_ATTRIBUTE} (?:must|should)", ErrorClass.ARGUMENT),
    (r"(?i)negative output|\boutput (?:shape|size|dimension)s? [\w ]*negative|^shape inconsisten", ErrorClass.SHAPE),
    (r"(?i)\bchannels?\b.*(?:match|equal|divisible|expected)|mismatch.*\bchannels?\b", ErrorClass.SHAPE),
)

_VOCABULARY = {
    ErrorClass.TYPE: re.compile(r"\b(?:d|data_?|elem_)?types?\b", re.IGNORECASE),
    ErrorClass.ARGUMENT: re.compile(
        rf"\b(?:{_ATTRIBUTE}|pad|auto_pad|mode|axis|axes|attributes?|arguments?|output_shape|allowzero|missing"
        r"|required|inputs|kernel)\b",
        re.IGNORECASE,
    ),
    ErrorClass.SHAPE: re.compile(
        r"\b(?:shapes?|ranks?|n?dims?|dimensions?|dimensional|channels?|sizes?|divisible|multiple|bias|weights?"
        r"|output|scalar|elements|blocks|empty|\d-?D)\b",
        re.IGNORECASE,
    ),
}
_ACCIDENT = re.compile(
    r"^(?:Index|Key|Attribute|Name|UnboundLocal|ZeroDivision|Assertion|Recursion|System)Error:|^StopIteration:"
    r"|^PanicException:|(?i:\binternal (?:error|assert))"
)
# NumPy's complaints about the backend's own arrays, which may or may not be the ones that it was given.
_DOUBTFUL = re.compile(
    r"cannot reshape array|one unknown dimension|^TypeError: Issues with types"
    r"|matmul: |not aligned|^AxisError|zero-size"
)


def is_native(message: str) -> bool:
    """Whether a wrapper is passing on the words of ONNX Runtime, or of ONNX's checker or inference."""
    return bool(_NATIVE.search(message))


def gist(message: str) -> str:
    return ort_messages.gist(message) if is_native(message) else message


def classify(message: str) -> ErrorClass | None:
    if is_native(message):
        return ort_messages.classify(message)
    if _DOUBTFUL.search(message):
        return None
    text = message.partition(": ")[2]
    if found := next((found for pattern, found in _PATTERNS if re.search(pattern, text)), None):
        return found
    named = [found for found, words in _VOCABULARY.items() if words.search(text)]
    if not named:
        return ErrorClass.INTERNAL if _ACCIDENT.search(message) else None
    return named[0] if len(named) == 1 and not message.startswith(("KeyError", "AttributeError")) else None
