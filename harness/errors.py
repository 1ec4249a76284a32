"""Errors that end a command."""

from collections.abc import Iterable

from convfuzz.corpus.formats import spelling
from convfuzz.corpus.formats.errors import Mismatch


class UsageError(Exception):
    """Bad usage or input: a message and exit status 2, with no traceback."""


class NothingSupported(UsageError):
    """A backend's declaration of support leaves no case of the run's operators."""


class HarnessFailure(Exception):
    """convfuzz itself could not go on: exit status 3."""


def spelled(name: str, choices: Iterable[str], what: str) -> str:
    """A name that the user typed is read as one in a file is, but an unknown one is a `UsageError`."""
    try:
        return spelling.spelled(name.strip(), list(choices), what)
    except Mismatch as mismatch:
        raise UsageError(str(mismatch)) from None
