"""Words and numbers as every form of report writes them."""

import re
from collections.abc import Sequence

# Control characters, surrogates and non-characters, which XML or UTF-8 cannot hold, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WEB_ADDRESS = re.compile(r"https?://[A-Za-z0-9._~:/?#@!$&*+,;=%-]+")

KIND_MEANINGS = {
    "wrong_value": "returns wrong values",
    "wrong_shape": "returns the wrong shape",
    "wrong_dtype": "returns the wrong type",
    "crash": "crashes",
    "memory": "misuses memory",
    "hang": "hangs",
    "refused_valid": "refuses a valid input",
    "accepted_invalid": "accepts an invalid input",
    "error_class": "rejects an input with the wrong class of error",
}


def printable(text: str) -> str:
    """`text` with each character that cannot be shown written as its Python escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def is_web_address(link: str) -> bool:
    """Links come from corpus files, so any other kind is shown as text."""
    return _WEB_ADDRESS.fullmatch(link) is not None


def clipped(text: str, most: int) -> str:
    """At most `most` characters, cut between words where there are any."""
    if len(text) <= most:
        return text
    return text[: most - 1].rsplit(" ", 1)[0].rstrip(",;") + "…"


def change_and_lines(neighbour: str) -> tuple[str, str]:
    """A nearest pass as its sentence and its changed lines. Earlier releases could leave the lines out."""
    change, _, lines = neighbour.partition("\n")
    if not lines and change.endswith(":"):
        change = change[:-1] + "."
    return change, lines


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(part: int, whole: int) -> str:
    """Never 0% or 100% by rounding: "all" and "nearly all" are different claims."""
    if not whole:
        return ""
    share = 100 * part / whole
    if 0 < share < 1:
        return "<1%"
    if 99 < share < 100:
        return ">99%"
    return f"{share:.0f}%"


def listed(names: Sequence[str], total: int = 0) -> str:
    """The first three names, and how many more there are of them, or of `total`."""
    shown = list(names[:3])
    if rest := max(total, len(names)) - len(shown):
        shown.append(f"{rest:,} more")
    *others, last = shown
    return f"{', '.join(others)} and {last}" if others else last


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
