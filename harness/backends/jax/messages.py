"""The error classes of JAX's and XLA's messages."""

import re

from convfuzz.oracles.model import ErrorClass

PATTERNS = (
    (r"^(?:ZeroDivision|Index|Key|Assertion)Error|RET_CHECK", ErrorClass.INTERNAL),
    (r"must be (?:a )?positive|be strictly positive|to have positive", ErrorClass.ARGUMENT),
    (r"same dtypes?", ErrorClass.TYPE),
    (r"feature dimension size|ndim to be equal|size after padding|must be a scalar", ErrorClass.SHAPE),
)
_WRAPPING = re.compile(r"^\w+: (?:[A-Z_]+: )?|Cannot lower jaxpr with verifier errors:|\bat loc\(.*", re.DOTALL)


def gist(message: str) -> str:
    """The message without the exception's type, XLA's status and the verifier's locations."""
    return " ".join(_WRAPPING.sub("", message).split())
