"""Finds the backends that judge far fewer of their cases than in the run before.

Shares are compared, operator by operator, since two runs may differ in their length and in what they select.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from .record import BackendResults, Cell, Results, Tally
from .text import listed

_SORTS = ("valid", "invalid")
_LEAST_CASES = 20
_LEAST_SHARE = 0.25


@dataclass(frozen=True)
class _Comparison:
    """`expected` is how many of the cases offered now would have been judged in the run before."""

    now: Tally
    before: Tally
    expected: float

    @property
    def is_short(self) -> bool:
        is_telling = min(self.expected, self.before.judged) >= _LEAST_CASES
        return is_telling and self.now.judged < _LEAST_SHARE * self.expected


def shortfalls(results: Results, previous: Results) -> list[str]:
    found = []
    for spec, backend in results.backends.items():
        if spec in previous.backends and (text := _shortfall(backend, previous.backends[spec])):
            found.append(f"{spec} {text}")
    return found


def _shortfall(now: BackendResults, before: BackendResults) -> str:
    shared = [op for op in now.operators if op in before.operators]
    for sort in _SORTS:
        each = {op: _compare(now.operators[op], before.operators[op], sort) for op in shared}
        # A run may be too small to tell for any one operator, and still tell for all together.
        ops = shared if _pooled(each.values()).is_short else [op for op in shared if each[op].is_short]
        if ops:
            total = _pooled(each[op] for op in ops)
            return (
                f"judged {total.now.judged:,} of {total.now.offered:,} {sort} cases of {listed(ops)}, "
                f"where the previous run judged {total.before.judged:,} of {total.before.offered:,}"
            )
    return ""


def _compare(now: Cell, before: Cell, sort: str) -> _Comparison:
    mine, theirs = (cell.features.get(f"verdict: {sort}", Tally()) for cell in (now, before))
    return _Comparison(mine, theirs, _expected(mine, theirs) * _dtype_discount(now, before))


def _expected(now: Tally, before: Tally) -> float:
    return now.offered * before.judged / before.offered if before.offered else 0


def _dtype_discount(now: Cell, before: Cell) -> float:
    """One short run may draw float32 alone, and the next mostly types that the backend never had."""
    dtypes = [feature for feature in now.features if feature.startswith("dtype: ")]
    by_dtype = sum(_expected(now.features[each], before.features.get(each, Tally())) for each in dtypes)
    overall = _expected(now.total, before.total)
    return min(1, by_dtype / overall) if dtypes and overall else 1


def _pooled(comparisons: Iterable[_Comparison]) -> _Comparison:
    now, before, expected = Tally(), Tally(), 0.0
    for each in comparisons:
        now.add(each.now)
        before.add(each.before)
        expected += each.expected
    return _Comparison(now, before, expected)
