"""Declarations of support as flags and settings give them."""

import re
from typing import Any

from convfuzz.harness.errors import UsageError
from convfuzz.strategies.support import BadDeclaration, Support

from .flags import SUPPORT

_NUMBERS = re.compile(r"(\d{1,3})(?:-(\d{1,3}))?")


def checked(plain: dict[str, Any]) -> Support:
    try:
        return Support.from_plain(plain)
    except BadDeclaration as error:
        raise UsageError(str(error)) from None


def declared_by(flag: str, value: Any) -> Support:
    """By one flag, or by the setting of its name. A text may list values with commas, and numbers as `11-18`."""
    key = SUPPORT[flag]
    if isinstance(value, str | list):
        value = [part for entry in ([value] if isinstance(value, str) else value) for part in _parts(entry)]
    try:
        return Support(**{key: value})
    except BadDeclaration as error:
        raise UsageError(str(error).removeprefix(f"{key}: ")) from None


def _parts(entry: Any) -> list[Any]:
    if not isinstance(entry, str):
        return [entry]
    parts: list[Any] = []
    for text in entry.split(","):
        found = _NUMBERS.fullmatch(text.strip())
        numbers = range(int(found[1]), int(found[2] or found[1]) + 1) if found else ()
        parts += numbers or [text]
    return parts
