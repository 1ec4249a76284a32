"""The error class of what a function raises, in its author's words or in those of the library that it calls."""

import re

from convfuzz.harness.backends.onnx import messages as of_any_backend
from convfuzz.harness.backends.torch.messages import PATTERNS
from convfuzz.oracles.model import ErrorClass

_PLACE = re.compile(r"\n\([^\n]*, line \d+: ([^\n]*)\)\Z")
"""The worker adds the author's line that raised."""


def classify(message: str) -> ErrorClass | None:
    """An `assert` is how many authors check their input, and says nothing of the class."""
    text = _PLACE.sub("", message)
    if text.startswith("AssertionError"):
        return None
    if text.startswith("RuntimeError") and (found := next((c for p, c in PATTERNS if re.search(p, text)), None)):
        return found
    return of_any_backend.classify(text)
