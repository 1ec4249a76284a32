"""The pattern of wrong values: what they are, and where they lie. It is the signature of a wrong result.

A pattern is a list of claims, such as "zeros; last column". A small case bears out many claims by chance, so a defect's
pattern holds only those that several cases bear out.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from convfuzz.harness.execution.compare import outside
from convfuzz.harness.execution.judging import ROUNDING, Failure, Trial
from convfuzz.oracles.model import Array, limits

BY_NO_CHANCE = ("zeros", "negated")

LOWEST = "lowest"
"""A running maximum kept its starting value, the lowest number of this type or a wider one, for NaN or -inf."""

_REGIONS = {
    f"{end} {part}": (axis, index)
    for part, axis in (("column", -1), ("channel", 1), ("sample", 0))
    for end, index in (("first", 0), ("last", -1))
}
_TELLING = 3
"""A claim about values needs this many different right values behind it."""
_PRECISION = {"float16": 2**-9, "bfloat16": 2**-6}
_DIGITS = 2**-9
_COARSE = 2**-4


class Errors:
    """The wrong elements of one result."""

    def __init__(self, failure: Failure) -> None:
        output, expected = failure.outcome.outputs.get(failure.output), failure.expected
        self.mask: Array = np.zeros((), bool)
        self.right: Array = np.zeros(0)
        self.got: Array = np.zeros(0)
        self._slack: Array | float = 0.0
        self._lowest = np.nan
        self._is_rounding = False
        self._is_declarable = failure.signature == ROUNDING
        if failure.kind != "wrong_value" or not (output and expected):
            return
        assert output.values is not None
        assert expected.values is not None
        self.mask = outside(expected, output.values)
        with np.errstate(all="ignore"):
            self.right, self.got = (each.astype(np.float64)[self.mask] for each in (expected.values, output.values))
            # An infinite slack would let an overflow pass for zeros, or for any other pattern.
            self._slack = np.abs(np.where(np.isinf(self.got), 0, self.got)) * _PRECISION.get(output.dtype, 2**-20)
        self._lowest = float(limits(output.dtype)[0])
        if expected.bound is not None:
            self._slack = self._slack + np.broadcast_to(expected.bound, self.mask.shape)[self.mask]
        if output.dtype in _PRECISION:
            # Errors of a few units in a 16-bit type's last place would bear out any small amount or factor.
            with np.errstate(all="ignore"):
                self._is_rounding = bool((np.abs(self.got - self.right) <= 2 * self._slack).all())

    def bear_out(self, claim: str) -> bool:
        """Whether nothing here speaks against the claim."""
        if self._is_declarable or claim == ROUNDING:
            return self._is_declarable and claim == ROUNDING
        if claim in _REGIONS:
            axis, index = _REGIONS[claim]
            if not self._has_axis(axis):
                return True
            return bool(self.mask.take(index, axis).sum() == self.mask.sum())
        if claim == LOWEST:
            return bool((self.got <= self._lowest).all()) and not (self.right > self._lowest).any()
        if claim == "non-finite":
            return not np.isfinite(self.got).any()
        with np.errstate(all="ignore"):
            if claim.startswith("off by "):
                amount = float(claim.removeprefix("off by "))
                due, slack = self.right + amount, np.abs(np.array(amount)) * _DIGITS
            else:
                factor = {"zeros": "0", "negated": "-1"}.get(claim, claim.removeprefix("times "))
                due = np.where(float(factor), self.right * float(factor), 0)
                slack = np.abs(due) * _DIGITS
            return bool((np.abs(self.got - due) <= slack + self._slack).all())

    def tests(self, region: str) -> bool:
        axis, _ = _REGIONS[region]
        return self._has_axis(axis) and self.mask.shape[axis] > 1

    def _has_axis(self, axis: int) -> bool:
        return self.mask.ndim > (0 if axis == -1 else 2)

    @cached_property
    def guesses(self) -> list[str]:
        """The claims about values that could be made, the most particular first."""
        guesses = [*BY_NO_CHANCE, "non-finite"]
        usable = np.flatnonzero(np.isfinite(self.right) & np.isfinite(self.got))
        if usable.size and not self._is_rounding:
            smallest = usable[np.abs(self.right[usable]).argmin()]
            largest = usable[np.abs(self.right[usable]).argmax()]
            guesses.append(f"off by {self.got[smallest] - self.right[smallest]:.4g}")
            # A coarse result, such as a quantised one, would bear out a wide range of factors.
            is_fine = np.broadcast_to(self._slack, self.got.shape)[largest] < abs(self.got[largest]) * _COARSE
            if self.right[largest] and is_fine:
                guesses.append(f"times {self.got[largest] / self.right[largest]:.4g}")
        return guesses


def pattern_of_errors(results: Sequence[Errors]) -> str:
    """The claims that all the results bear out, and that they put to the test."""
    claims = [value_claim(results)]
    for region in _REGIONS:
        if all(each.bear_out(region) for each in results) and any(each.tests(region) for each in results):
            claims.append(region)
    return "; ".join(filter(None, claims))


def value_claim(results: Sequence[Errors]) -> str:
    for claim in ROUNDING, LOWEST:
        if all(each.got.size and each.bear_out(claim) for each in results):
            return claim
    if len(np.unique(np.concatenate([each.right for each in results]))) < _TELLING:
        return ""
    return next((claim for claim in results[0].guesses if all(each.bear_out(claim) for each in results)), "")


def is_amount(claim: str) -> bool:
    """Whether it names a number, which the next run need not repeat if the results vary."""
    return claim.startswith(("off by ", "times "))


def split_pattern(pattern: str) -> tuple[str, list[str]]:
    """Its claim about values, if any, and its regions."""
    claims = list(filter(None, pattern.split("; ")))
    regions = [claim for claim in claims if claim in _REGIONS]
    return "".join(claim for claim in claims[:1] if claim not in regions), regions


def fits(errors: Errors, pattern: str) -> bool:
    """Whether the errors bear a pattern out, and show no plain pattern of values that it lacks."""
    values, regions = split_pattern(pattern)
    if not all(map(errors.bear_out, regions)):
        return False
    return errors.bear_out(values) if values else not value_claim([errors])


def includes(pattern: str, other: str) -> bool:
    """Whether `other` has the same values, and lies within the same regions."""
    (values, regions), (other_values, other_regions) = split_pattern(pattern), split_pattern(other)
    return values == other_values and set(regions) <= set(other_regions)


def errs_elsewhere(failure: Failure, other: Failure) -> bool:
    """Whether two cases have the same right values, in any order, and yet different ones of them come out wrong."""
    if failure.kind != "wrong_value" or failure.expected is None or other.expected is None:
        return False

    def are_same(one: Array | None, another: Array | None) -> bool:
        assert one is not None
        assert another is not None
        first, second = (np.sort(each.astype(np.float64), axis=None) for each in (one, another))
        return np.array_equal(first, second, equal_nan=True)

    is_same_answer = are_same(failure.expected.values, other.expected.values)
    return is_same_answer and not are_same(Errors(failure).right, Errors(other).right)


def fails_alike(failure: Failure, trial: Trial) -> bool:
    """Whether another build fails on the same case in the same way. Its messages may be worded otherwise."""
    if (other := trial.failure(failure.kind)) is None:
        return False
    mine, theirs = Errors(failure), Errors(other)
    if mine.mask.shape != theirs.mask.shape or (mine.mask & ~theirs.mask).sum() > mine.mask.sum() / 2:
        return False
    return value_claim([mine]) == value_claim([theirs])
