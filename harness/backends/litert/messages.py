"""The error classes of LiteRT's messages."""

import re

from convfuzz.oracles.model import ErrorClass

PATTERNS = (
    (r"BytesRequired number of elements overflowed|failed to get resize|null buffer", ErrorClass.INTERNAL),
    (r"params->(?:stride|dilation|filter)_\w+ > 0|block_size > 0", ErrorClass.ARGUMENT),
    (r"type != \S+ \([A-Z]+\d+ != [A-Z]+\d+\)", ErrorClass.TYPE),
    (r"SizeOfDimension|input_channel|% data->groups|\* block_size|constant_values_count", ErrorClass.SHAPE),
)
_WRAPPING = re.compile(r"^\w+Error: |\S+\.(?:cc|h):\d+|Node number \d+")


def gist(message: str) -> str:
    """The message without the exception's type, source paths and node numbers."""
    return " ".join(_WRAPPING.sub(" ", message).split())
