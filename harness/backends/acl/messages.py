"""The error classes of the Arm Compute Library's messages."""

import re

from convfuzz.oracles.model import ErrorClass

# Most messages are the text of the condition that failed.
PATTERNS = (
    (r"different data types|[Dd]ata type \w+ not supported|data_type\(\) !=", ErrorClass.TYPE),
    (r"block_shape\w* <|num_groups (!=|==) [01]|dilation\.\w\(\) < 1", ErrorClass.ARGUMENT),
    (r"(pool_size|stride)(\.\w\(\)|_\w) == 0", ErrorClass.ARGUMENT),
    (r"dimension|different shapes|tensor_shape\(\)|is invalid|kernel_dims|[Bb]iases (size|should)", ErrorClass.SHAPE),
    (r"^exception: (vector|std::|basic_string)", ErrorClass.INTERNAL),
)


def gist(message: str) -> str:
    """A message without its place in the source, which moves between releases."""
    return re.sub(r"^\w+: (in \S+ \S+:\d+: )?", "", message)
