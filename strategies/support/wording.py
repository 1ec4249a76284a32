"""What a declaration leaves out, in the words of the report."""

from collections.abc import Collection, Iterator
from itertools import groupby

from convfuzz.oracles.model import Rule

from .declaration import Support
from .features import ASYMMETRIC, EXTREME, FEATURES, SPECIAL


def left_out_by(support: Support) -> list[str]:
    """Apart from its operators, and from the limits of single ones."""
    return list(_phrases(support))


def _phrases(support: Support) -> Iterator[str]:
    if support.sole_sort == "valid":
        yield "invalid and unspecified cases"
    elif support.sole_sort == "adversarial":
        yield "valid cases"
    if support.rules is not None and support.sole_sort != "valid" and len(support.rules) < len(Rule):
        yield f"cases that break {len(Rule) - len(support.rules)} of the {len(Rule)} rules"
    if support.dtypes is not None:
        yield f"types other than {_any_of(sorted(support.dtypes))}"
    if support.ranks is not None:
        yield f"inputs other than {_any_of([f'{rank}-D' for rank in sorted(support.ranks)])}"
    if support.opsets is not None:
        yield f"opsets other than {_any_of(list(_runs(support.opsets)))}"
    if support.domains is not None:
        yield f"domains other than {_any_of(sorted(support.domains))}"
    if support.pad_modes is not None:
        yield f"Pad's modes other than {_any_of(sorted(support.pad_modes))}"
    flags = {ASYMMETRIC: support.symmetric_pads, SPECIAL: support.finite, EXTREME: support.ordinary_sizes}
    yield from (words for words, is_set in flags.items() if is_set)
    yield from (feature.words for name, feature in FEATURES.items() if name in support.without)


def _any_of(names: list[str]) -> str:
    return "/".join(names) or "none"


def _runs(numbers: Collection[int]) -> Iterator[str]:
    for _, run in groupby(enumerate(sorted(numbers)), lambda entry: entry[1] - entry[0]):
        first, *rest = (number for _, number in run)
        yield f"{first} to {rest[-1]}" if rest else str(first)
