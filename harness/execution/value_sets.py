"""Runs a small case with further values for its input, while its kernels are still prepared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from math import prod

from convfuzz.harness.adapter import Adapter, Outcome, Output, Request, Variant
from convfuzz.harness.adapter.spread import is_for_kernels
from convfuzz.harness.worker import traits
from convfuzz.harness.worker.wire import VALUE_SETS, Typed, storage
from convfuzz.oracles.evaluate import judge_each
from convfuzz.oracles.model import Arithmetic, Array, Case, Valid
from convfuzz.strategies.value_sets import value_sets, varied_input

from . import compare
from .judging import JudgedCase, Trial

_DIRECT = Arithmetic()
_MOST_ELEMENTS = 12_000
_MOST_PRODUCTS = 1_000_000
"""Beyond these, running a kernel costs as much as preparing it."""
_SUFFIX = f"+{traits.VALUE_SETS}"


class ValueSets:
    """Those of one case, which the backends share. Like a bundle, their run can only acquit.

    `passed` holds the positions of those that some backend got right.
    """

    def __init__(self, judged: JudgedCase, name: str, finite: bool) -> None:
        self._case, self.name, self._finite = judged.case, name, finite
        self.passed: set[int] = set()

    @classmethod
    def of(cls, judged: JudgedCase, *, finite: bool) -> "ValueSets | None":
        sizes = list(map(prod, judged.verdict.shapes.values()))
        is_small = all(sizes) and sum(sizes) <= _MOST_ELEMENTS and judged.products <= _MOST_PRODUCTS
        if is_small and is_for_kernels(judged.case, judged.verdict) and (name := varied_input(judged.case)):
            return cls(judged, name, finite)
        return None

    @cached_property
    def values(self) -> Array:
        return value_sets(self._case, self.name, finite=self._finite)

    @cached_property
    def _verdicts(self) -> list[Valid]:
        return judge_each(self._case, self.name, self.values)

    def case(self, at: int) -> Case:
        tensors = self._case.tensors
        tensor = replace(tensors[self.name], data=self.values[at])
        return replace(self._case, tensors={**tensors, self.name: tensor}, rerun={})

    def judge(self, trial: Trial) -> None:
        """Take their run out of a concluded trial. If the case itself has failed, they say nothing more."""
        runs = [run for run in trial.runs if runs_value_sets(run[0])]
        trial.runs = [run for run in trial.runs if not runs_value_sets(run[0])]
        if runs and (trial.result == "pass" or trial.is_too_loose):
            variant, outcome = runs[0]
            if suspects := self._suspects(outcome):
                trial.suspects, trial.run_of_sets = suspects, (followed(trial, variant), outcome)

    def _suspects(self, outcome: Outcome) -> list[Case]:
        """The sets that are wrong, or all if the run gave no results."""
        stacks = {name: each.values for name, each in outcome.outputs.items() if each.values is not None}
        if outcome.status != "ok" or len(stacks) < len(outcome.outputs):
            return [self.case(at) for at in range(len(self.values))]
        wrong = []
        for at, verdict in enumerate(self._verdicts):
            outputs = {
                name: Output(outcome.outputs[name].dtype, stack.shape[1:], stack[at, ...])
                for name, stack in stacks.items()
            }
            if compare.first_mismatch(self._case, verdict, outputs):
                wrong.append(at)
            elif not compare.loose_results(self._case, verdict, outputs):
                self.passed.add(at)
        return [self.case(at) for at in wrong]


def with_value_sets(adapter: Adapter, request: Request, by_prefix: Mapping[str, ValueSets]) -> Request:
    """In a bundle, the names of a case's tensors have a prefix."""
    stacks = {}
    for prefix, sets in by_prefix.items():
        name = adapter.array_of(request, prefix + sets.name)
        dtype = request.arrays[name].dtype
        stacks[VALUE_SETS + name] = Typed(dtype, sets.values.view(storage(dtype)))
    return replace(request, arrays={**request.arrays, **stacks})


def and_value_sets(variants: list[Variant]) -> list[Variant]:
    """The sets follow one of a case's plain runs: the rarest, so that they meet every kernel in turn."""
    if not (plain := [at for at, variant in enumerate(variants) if _is_plain(variant)]):
        return variants
    at = min(reversed(plain), key=lambda at: variants[at].share)
    return [
        *variants[: at + 1],
        _following(variants[at].name, variants[at].share, variants[at].worker),
        *variants[at + 1 :],
    ]


def runs_value_sets(variant: Variant) -> bool:
    return variant.observes and traits.read(variant.name).value_sets


def followed(trial: Trial, variant: Variant) -> Variant:
    """If it runs value sets, the variant whose kernels they take. Any other is itself."""
    name = variant.name.removesuffix(_SUFFIX)
    return next((each for each, _ in trial.runs if each.name == name), variant)


def without_value_sets(variants: Sequence[Variant]) -> list[Variant]:
    return [variant for variant in variants if not runs_value_sets(variant)]


def _is_plain(variant: Variant) -> bool:
    is_stressed = variant.guards_heap or variant.threads > 1
    return variant.circumstances is not None and not is_stressed and variant.arithmetic == _DIRECT


@cache
def _following(name: str, share: float, worker: str) -> Variant:
    return Variant(name + _SUFFIX, share, observes=True, worker=worker)
