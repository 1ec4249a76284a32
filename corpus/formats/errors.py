"""Errors in what a user gave, and how their messages name a place and a value."""

import json
from collections.abc import Iterator
from contextlib import contextmanager


class BadInput(Exception):
    """Input that cannot be used. The message names the file and the cause."""


class Mismatch(ValueError):
    """What is wrong with part of a document. `steps` leads to that part, and grows as the error passes outwards."""

    def __init__(self, cause: str, *steps: str | int) -> None:
        super().__init__(cause)
        self.steps = steps

    def within(self, *steps: str | int) -> "Mismatch":
        self.steps = steps + self.steps
        return self

    def bad_input(self, where: str) -> BadInput:
        path = "".join(f".{step}" if str(step).isidentifier() else f"[{quoted(step)}]" for step in self.steps)
        parts = where, path.removeprefix("."), str(self)
        return BadInput(": ".join(part for part in parts if part))


@contextmanager
def reading(where: object) -> Iterator[None]:
    """A `Mismatch` inside becomes a `BadInput` that names `where`."""
    try:
        yield
    except Mismatch as mismatch:
        raise mismatch.bad_input(str(where)) from None


def quoted(value: object) -> str:
    """A value from a file, short and free of control characters, to put in a message."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, str):
        return repr(value if len(value) <= 80 else value[:77] + "...")
    return json.dumps(value, default=repr)
