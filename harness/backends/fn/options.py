"""The options of a backend of plain functions."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from convfuzz.harness.adapter.user_options import arithmetic_in, check_choice, deadline_in, names_in
from convfuzz.oracles.model import Arithmetic, Convention

from .worker.arrays import KINDS
from .worker.signatures import SIGNATURES

CONVENTIONS = frozenset({Convention.DROPS_LAST_WINDOW, Convention.PADS_WITH_NEGATIVE_INFINITY})
"""torch documents both for its pools."""


class Options(NamedTuple):
    """`functions` maps torch's names to the module's, and `folders` are further places to import from."""

    arrays: str | None = None
    arithmetic: Arithmetic = Arithmetic()
    deadline: float | None = None
    functions: Mapping[str, str] = {}
    folders: Sequence[str] = ()

    @staticmethod
    def read(given: Mapping[str, Any]) -> "Options":
        """Raises `ValueError`, whose message starts with the option's name."""
        arrays, functions = given.get("arrays"), given.get("functions", {})
        if arrays is not None:
            check_choice("arrays", arrays, list(KINDS))
        if not isinstance(functions, Mapping) or not all(isinstance(each, str) for each in functions.values()):
            raise ValueError(f'functions must be a table such as {{conv2d = "my_conv"}}, not {functions!r}')
        for name in functions:
            check_choice("functions", name, list(SIGNATURES))
        folders = list(map(os.path.abspath, names_in(given, "folders")))
        return Options(arrays, arithmetic_in(given), deadline_in(given), dict(functions), folders)
