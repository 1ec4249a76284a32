"""The class of each of torch's rejections, by what its message blames."""

import re

from convfuzz.harness.worker.cuda import ACCIDENT
from convfuzz.oracles.model import ErrorClass

_ARGUMENT = "stride|dilation|kernel.size|[Pp]ad(ding)?|groups"
_TENSOR = "weight|bias|input|image|output|block|channel|scale"

PATTERNS = (
    # A check that was meant for something else, or no check at all.
    (r"INTERNAL ASSERT|Expected cond to be True|vector::|ZeroDivisionError", ErrorClass.INTERNAL),
    (r"index (-?\d+ )?out of range|tensor with negative dimension|could not (construct|create) a", ErrorClass.INTERNAL),
    (ACCIDENT, ErrorClass.INTERNAL),
    (r"(Input|bias) type|scalar type|same (d|data )?type", ErrorClass.TYPE),
    # Those of torch's own pools and of Tensor.unfold.
    (r"_random_samples(\.size| to have \d)|too large relative|maximum size for tensor", ErrorClass.SHAPE),
    (r"Input dimension should be|Input to max_unpooling|must contain non-negative spatial", ErrorClass.SHAPE),
    (r"output_size(\.size\(\))? must (either )?be|should contain one int|invalid output_size", ErrorClass.ARGUMENT),
    (r"(step|size) is -?\d+ but must|strides should|invalid max index|norm_type must", ErrorClass.ARGUMENT),
    # An argument is out of range, has the wrong length, or is none of the choices.
    (rf"(non-positive|negative) (output_)?({_ARGUMENT}) is not|expects a positive", ErrorClass.ARGUMENT),
    (
        rf"({_ARGUMENT})'? (should|must|cannot|length|to be a single)|equals to \d|only \dD \w+ supp",
        ErrorClass.ARGUMENT,
    ),
    (r"divisor must be|padding (string|mode)|(Dimension|axis) out of range", ErrorClass.ARGUMENT),
    (r"invalid shape dimension|one dimension can be inferred|is ambiguous", ErrorClass.ARGUMENT),
    # A tensor has the wrong rank or size, or the result would have.
    (r"[Ee]xpected \d+(D|-dimensional| to \d dim)|(at least \w+|has no|channel) dimensions", ErrorClass.SHAPE),
    (rf"\b({_TENSOR})s?\b.*\b(size|shape|divisible|match|equal)|output_size should", ErrorClass.SHAPE),
    (r"too small|empty dimension|length must be non-negative|overflow|to be at most", ErrorClass.SHAPE),
)


def telling_words(message: str) -> str:
    """The words for which a message got its class."""
    matches = (re.search(pattern, message) for pattern, _ in PATTERNS)
    return next(filter(None, matches))[0]
