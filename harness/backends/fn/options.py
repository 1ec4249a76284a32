"""The options of a backend of plain functions."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.oracles.model import Arithmetic, Convention

from .worker.arrays import KINDS
from .worker.signatures import SIGNATURES

CONVENTIONS = frozenset({Convention.DROPS_LAST_WINDOW, Convention.PADS_WITH_NEGATIVE_INFINITY})
"""torch documents both for its pools."""
_ARITHMETIC = ("transform", "tf32", "narrow")


class Options(NamedTuple):
    """`functions` maps torch's names to the module's, and `folders` are further places to import from."""

    arrays: str | None = None
    arithmetic: Sequence[str] = ()
    deadline: float | None = None
    functions: Mapping[str, str] = {}
    folders: Sequence[str] = ()

    @staticmethod
    def read(given: Mapping[str, Any]) -> "Options":
        """Raises `ValueError`, whose message starts with the option's name."""
        arrays, deadline, functions = given.get("arrays"), given.get("deadline"), given.get("functions", {})
        if arrays is not None:
            _check("arrays", arrays, list(KINDS))
        if deadline is not None and not (type(deadline) in (int, float) and deadline > 0):
            raise ValueError(f"deadline must be a positive number of seconds, not {deadline!r}")
        if not isinstance(functions, Mapping) or not all(isinstance(each, str) for each in functions.values()):
            raise ValueError(f'functions must be a table such as {{conv2d = "my_conv"}}, not {functions!r}')
        for name in functions:
            _check("functions", name, list(SIGNATURES))
        arithmetic = _names("arithmetic", given)
        for name in arithmetic:
            _check("arithmetic", name, _ARITHMETIC)
        folders = list(map(os.path.abspath, _names("folders", given)))
        return Options(arrays, arithmetic, deadline, dict(functions), folders)

    @property
    def allowed(self) -> Arithmetic:
        transform, tf32, narrow = (name in self.arithmetic for name in _ARITHMETIC)
        return Arithmetic(transform=transform, tf32=tf32, narrow=narrow)

    @property
    def declarable(self) -> list[Arithmetic]:
        """With one more kind each."""
        others = (name for name in _ARITHMETIC if name not in self.arithmetic)
        return [self._replace(arithmetic=[*self.arithmetic, name]).allowed for name in others]


def _names(option: str, given: Mapping[str, Any]) -> list[str]:
    """One may stand for a list."""
    value = given.get(option, ())
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"{option} must be a name or a list of names, not {value!r}")
    return names


def _check(option: str, value: object, known: Sequence[str]) -> None:
    if value not in known:
        raise ValueError(f"{option} cannot be {value!r}{suggestion(str(value), known, most_listed=len(known))}")
