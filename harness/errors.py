"""Errors that end a command."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Bad usage or input: a message and exit status 2, with no traceback."""


class HarnessFailure(Exception):
    """convfuzz itself could not go on: exit status 3."""


def spelled(name: str, choices: Iterable[str], what: str) -> str:
    """The choice that `name` means, in whatever letter case, or an error with a suggestion."""
    known = {choice.casefold(): choice for choice in choices}
    wanted = name.strip().casefold()
    if wanted in known:
        return known[wanted]
    close = get_close_matches(wanted, known, n=1)
    hint = f"Did you mean {known[close[0]]}?" if close else f"Choose from: {', '.join(known.values())}."
    raise UsageError(f"unknown {what} {name!r}. {hint}")
