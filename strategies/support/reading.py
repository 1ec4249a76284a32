"""The values of a declaration as people write them, checked and put into one form."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from convfuzz.corpus.formats.errors import Mismatch
from convfuzz.corpus.formats.spelling import spelled
from convfuzz.oracles.model import DTYPES, Rule
from convfuzz.oracles.operators import OPERATORS, operator_named
from convfuzz.oracles.schema import NEWEST_OPSET, OLDEST_OPSET

from .features import FEATURES

MOST_RANK = 4
SORTS = ("valid", "adversarial")
OPS = tuple(dict.fromkeys(name for _, name in OPERATORS))
DOMAINS = tuple(dict.fromkeys(domain or "onnx" for domain, _ in OPERATORS))
PAD_MODES = operator_named("Pad").modes

_TORCH_MODES = {"zeros": "constant", "replicate": "edge", "circular": "wrap"}


class BadDeclaration(ValueError):
    """The message names the key and the cause."""


def name_among(known: Collection[str], what: str, given: object) -> str:
    if not isinstance(given, str):
        raise BadDeclaration(f"expected a name, found {given!r:.80}")
    try:
        return spelled(given.strip(), known, what)
    except Mismatch as mismatch:
        raise BadDeclaration(str(mismatch)) from None


def _dtype(given: Any) -> str:
    """NumPy's and torch's own objects will do."""
    if isinstance(given, type) and issubclass(given, np.generic):
        given = np.dtype(given)
    if type(given).__name__ == "dtype" or isinstance(given, np.dtype):
        given = str(given).removeprefix("torch.")
    return name_among(DTYPES, "type", given)


def _pad_mode(given: object) -> str:
    mode = name_among([*PAD_MODES, *_TORCH_MODES], "mode", given)
    return _TORCH_MODES.get(mode, mode)


def _number(least: int, most: int, what: str) -> Callable[[object], int]:
    def read(given: object) -> int:
        if isinstance(given, bool) or not isinstance(given, int | np.integer) or not least <= given <= most:
            raise BadDeclaration(f"expected {what} from {least} to {most}, found {given!r:.80}")
        return int(given)

    return read


def _set_of(read: Callable[[Any], object], *, may_be_empty: bool = False) -> Callable[[Any], frozenset[Any]]:
    """One value may stand for a list."""

    def read_all(given: Any) -> frozenset[Any]:
        if isinstance(given, Mapping):
            raise BadDeclaration("expected a list, found a table")
        is_list = isinstance(given, Iterable) and not isinstance(given, str | type)
        found = frozenset(map(read, given if is_list else [given]))
        if not found and not may_be_empty:
            raise BadDeclaration("the list is empty, which would allow no case; leave the key out to allow all")
        return found

    return read_all


def _flag(given: object) -> bool:
    if not isinstance(given, bool | np.bool_):
        raise BadDeclaration(f"expected true or false, found {given!r:.80}")
    return bool(given)


READERS: dict[str, Callable[[Any], object]] = {
    "ops": _set_of(lambda given: name_among(OPS, "operator", given)),
    "domains": _set_of(lambda given: name_among(DOMAINS, "domain", given)),
    "opsets": _set_of(_number(OLDEST_OPSET, NEWEST_OPSET, "an opset")),
    "dtypes": _set_of(_dtype),
    "ranks": _set_of(_number(0, MOST_RANK, "a number of spatial axes")),
    "pad_modes": _set_of(_pad_mode),
    "only": _set_of(lambda given: name_among(SORTS, "sort of case", given)),
    "rules": _set_of(lambda given: Rule(name_among(list(map(str, Rule)), "rule", given)), may_be_empty=True),
    "symmetric_pads": _flag,
    "finite": _flag,
    "ordinary_sizes": _flag,
    "without": _set_of(lambda given: name_among(FEATURES, "feature", given), may_be_empty=True),
}
"""By field of a declaration."""
