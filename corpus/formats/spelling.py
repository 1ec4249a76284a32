"""Names as people type them, in files, settings and flags: any letter case, and a suggestion for a typo."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from .errors import Mismatch, quoted


def spelled(name: str, known: Collection[str], what: str, *steps: str | int) -> str:
    """The one of `known` that `name` is, whatever its letter case and whether it has hyphens or underscores."""
    if name in known:
        return name
    for other in known:
        if other.casefold().replace("-", "_") == name.casefold().replace("-", "_"):
            return other
    raise Mismatch(f"unknown {what} {quoted(name)}{suggestion(name, known)}", *steps)


def suggestion(name: str, known: Iterable[str], *, most_listed: int = 40) -> str:
    """The end of a message about a name that is not among `known`."""
    names = list(known)
    if close := closest(name, names):
        return f"; did you mean {quoted(close)}?"
    if 0 < len(names) <= most_listed:
        return f"; choose from {', '.join(map(quoted, names))}"
    return ""


def closest(name: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    names = {other.casefold(): other for other in known}
    close = get_close_matches(name[:200].casefold(), names, n=1, cutoff=cutoff)
    return names[close[0]] if close else None
