"""The class of each of torch's rejections, by what its message blames."""

from ...oracles.rules import ErrorClass

PATTERNS = ((r"INTERNAL ASSERT|vector::|ZeroDivisionError", ErrorClass.INTERNAL),)
