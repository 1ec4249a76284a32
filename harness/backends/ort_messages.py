"""The error classes of ONNX Runtime's messages, and of the ONNX checker's and shape inference's, which it passes on."""

import re

from ...oracles.rules import ErrorClass

_WRAPPING = re.compile(
    r"""^\w+:\ | \[ONNXRuntimeError\]\ :\ \d+\ :\ \w+\ :\ | Error\ in\ execution:\ | Exception\ during\ \w+:\ 
    | Non-zero\ status\ code\ returned\ while\ running\ \w+\ node\.\ Name:'[^']*'\ Status\ Message:\ 
    | Node\ \([^)]*\)\ Op\ \(\w+\)\ | \[(?:Shape|Type)InferenceError\]\ 
    | \S+\.(?:cc|cpp|cu|h|hpp):\d+\ (?:[^(]*?::[^(]*\((?:[^()]|\([^()]*\))*\)(?:\ const)?(?:\ \[with\ [^\]]*\])?\ |\w+\ )?""",
    re.VERBOSE,
)

PATTERNS: tuple[tuple[str, ErrorClass], ...] = ()


def gist(message: str) -> str:
    """The message without its status codes, source paths and C++ signatures, whose words say nothing of the fault."""
    return _WRAPPING.sub("", message).strip()


def classify(message: str) -> ErrorClass | None:
    text = gist(message)
    return next((found for pattern, found in PATTERNS if re.search(pattern, text)), None)
