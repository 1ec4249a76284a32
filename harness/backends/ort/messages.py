"""The error classes of ONNX Runtime's messages, and of the ONNX checker's and shape inference's, which it passes on."""

import re

from convfuzz.harness.worker.cuda import ACCIDENT
from convfuzz.oracles.model import ErrorClass

_SIGNATURE = r"[^(]*?::[^(]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?:::<lambda\([^)]*\)>)?(?: \[with [^\]]*\])? "
_BOILERPLATE = re.compile(
    "|".join(
        (
            r"^\w+: ",
            r"\[ONNXRuntimeError\] : \d+ : \w+ : |Error in execution: |Exception during \w+: ",
            r"Non-zero status code returned while running \w+ node\. Name:'[^']*' Status Message: ",
            r"Node \([^)]*\) Op \(\w+\) |\[(?:Shape|Type)InferenceError\] |Inference error\(s\): |\(op_type:[^)]*\): ",
            r"This is an invalid model\. (?:In Node, .*? , Error )?|\s*==> Context: [\s\S]*",
            rf"/\S+\.(?:cc|cpp|cu|h|hpp):\d+ {_SIGNATURE}",
            r"\S+\.(?:cc|cpp|cu|h|hpp):\d+ \w+ ",
            r" ; GPU=[\s\S]*",
        )
    )
)

_WINDOW = r"(?:strides?|dilations?|pads|padding|output[_ ]padding|output_shape|kernel_shape|block_shape)"

_PATTERNS: tuple[tuple[str, ErrorClass], ...] = (
    # The standard library's words, for what no check of the runtime caught.
    (
        r"narrowing_error|length_error|vector::|InlinedVector|max_size\(\)|bad_array_new_length|Divide by zero",
        ErrorClass.INTERNAL,
    ),
    (ACCIDENT, ErrorClass.INTERNAL),
    (
        r"^Type Error|type mismatch|[Ii]nvalid tensor data type|has (?:unsupported|inconsistent) type"
        r"|data type|to have same type|does not match \w+ type",
        ErrorClass.TYPE,
    ),
    # A complaint about sizes that shows the value at fault.
    (r"group: (?:0|-\d+)\b|kernel_shape: \{(?:\d+,)*(?:0|-\d+)[,}]", ErrorClass.ARGUMENT),
    # Sizes that do not fit. These come first because they go on to name the attributes that they follow from.
    (
        r"[Cc]omputed output|Calculated output|Explicit output|sliding blocks|Padded image extent|'image_shape' values"
        r"|is not compatible with W shape|divisible by|multiple of|[Oo]verflow|Value tensor|zero.point|[Ss]cale"
        r"|Non per-tensor|'input' tensor must be|must match weight spatial|is expected to have shape",
        ErrorClass.SHAPE,
    ),
    (
        rf"(?i)\b{_WINDOW}|'image_shape'|\bkernel size\b|\bpad (?:values|should|reflect)|auto_?pad|\bmodes?\b|attribute"
        r"|\baxis\b|group (?:must|count)|block_?size|input size \d+ not in range|marked single|is required",
        ErrorClass.ARGUMENT,
    ),
    # Reshape's special entries.
    (
        r"Invalid dimension value|cannot be less than -1|Invalid position of 0|with value zero exceeds"
        r"|At most one dimension|multiple -1|in combination with -1",
        ErrorClass.ARGUMENT,
    ),
    (
        r"(?i)shape|dimension|num_dims|rank\b|channel|\bbias\b|\b\d-?D\b|scalar|broadcast",
        ErrorClass.SHAPE,
    ),
)

# One message for faults of several classes.
_AMBIGUOUS = re.compile(r"mismatch in unification|\) tensor of type int64")
_FAILED_CONDITION = re.compile(r"^.* was false\. ?(?=\S)", re.DOTALL)


def gist(message: str) -> str:
    """The message without its status codes, source paths and C++ signatures, whose words say nothing of the fault."""
    return _BOILERPLATE.sub("", message).strip()


def classify(message: str) -> ErrorClass | None:
    """A failed C++ condition is read only where no explanation follows it."""
    text = _FAILED_CONDITION.sub("", gist(message))
    if _AMBIGUOUS.search(text):
        return None
    return next((found for pattern, found in _PATTERNS if re.search(pattern, text)), None)
