"""The error classes of OpenVINO's messages."""

import re

from ...oracles.rules import ErrorClass

_WRAPPING = re.compile(
    r"""^\w+:\ | Exception\ from\ \S+:\d+: | Check\ '[^\n]*'\ failed\ at\ \S+:\d+: | FrontEnd\ API\ failed\ with\ \w+:
    | Model\ wasn't\ fully\ converted\.[^\n]* | --\ \S+\ with\ a\ message: | While\ validating\ ONNX\ node\ '[^']*':
    | While\ validating\ node\ [^\n]* | Shape\ inference\ input\ shapes\ \{[^\n]*\} | Summary:[\s\S]*""",
    re.VERBOSE,
)

PATTERNS: tuple[tuple[str, ErrorClass], ...] = ()


def gist(message: str) -> str:
    """The message without its source paths, checked expressions and node listings."""
    return " ".join(_WRAPPING.sub(" ", message).split())


def classify(message: str) -> ErrorClass | None:
    text = gist(message)
    return next((found for pattern, found in PATTERNS if re.search(pattern, text)), None)
