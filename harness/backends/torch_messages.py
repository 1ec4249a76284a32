"""The class of each of torch's rejections, by what its message blames."""

from ...oracles.rules import ErrorClass

_ARGUMENT = "stride|dilation|kernel.size|[Pp]ad(ding)?|groups"

PATTERNS = (
    # A check that was meant for something else, or no check at all.
    (r"INTERNAL ASSERT|vector::|ZeroDivisionError|index (-?\d+ )?out of range", ErrorClass.INTERNAL),
    (r"create tensor with negative dimension|could not (construct|create) a", ErrorClass.INTERNAL),
    (r"(Input|bias) type|scalar type|same (d|data )?type", ErrorClass.TYPE),
    # An argument is out of range, has the wrong length, or is none of the choices.
    (rf"(non-positive|negative) ({_ARGUMENT}) is not|expects a positive", ErrorClass.ARGUMENT),
    (rf"({_ARGUMENT}|output_size)'? (should|must|length|equals to|to be a single|cannot)", ErrorClass.ARGUMENT),
    (r"padding (string|mode)|(Dimension|axis) out of range", ErrorClass.ARGUMENT),
    (r"invalid shape dimension|one dimension can be inferred|is ambiguous", ErrorClass.ARGUMENT),
    # A tensor has the wrong rank or size, or the result would have.
    (
        r"[Ee]xpected \d+(D|-dimensional| to \d dim)|at least \w+ dimensions|has no dimensions|zero (batch|channel)",
        ErrorClass.SHAPE,
    ),
    (
        r"\b(weight|bias|input|image|output|block|channel|scales)s?\b.*\b(size|shape|divisible|match|equal)",
        ErrorClass.SHAPE,
    ),
    (
        r"input (of )?size|too small|empty dimension|length must be non-negative|overflow|to be at most",
        ErrorClass.SHAPE,
    ),
)
