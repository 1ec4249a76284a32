"""Reads the options that a user gives a backend of their own. A `ValueError` starts with the option's name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.oracles.model import Arithmetic

_KINDS = ("transform", "tf32", "narrow")


def arithmetic_in(given: Mapping[str, Any]) -> Arithmetic:
    names = names_in(given, "arithmetic")
    for name in names:
        check_choice("arithmetic", name, _KINDS)
    transform, tf32, narrow = (kind in names for kind in _KINDS)
    return Arithmetic(transform=transform, tf32=tf32, narrow=narrow)


def declarable_beside(declared: Arithmetic) -> list[Arithmetic]:
    """With one more kind each."""
    changes: list[dict[str, Any]] = [{kind: True} for kind in _KINDS if not getattr(declared, kind)]
    return [replace(declared, **change) for change in changes]


def deadline_in(given: Mapping[str, Any]) -> float | None:
    deadline: float | None = given.get("deadline")
    if deadline is not None and not (type(deadline) in (int, float) and deadline > 0):
        raise ValueError(f"deadline must be a positive number of seconds, not {deadline!r}")
    return deadline


def names_in(given: Mapping[str, Any], option: str) -> list[str]:
    """One may stand for a list."""
    value = given.get(option, ())
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"{option} must be a name or a list of names, not {value!r}")
    return names


def check_choice(option: str, value: object, known: Sequence[str]) -> None:
    if value not in known:
        raise ValueError(f"{option} cannot be {value!r}{suggestion(str(value), known, most_listed=len(known))}")
