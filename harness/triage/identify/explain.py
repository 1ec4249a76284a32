"""Finds the conditions of a failure: changes its smallest case, and sees which features tell passing from failing."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from convfuzz.corpus.conditions import Condition, all_hold
from convfuzz.corpus.features import ABSURD, BASIC_FEATURES, Features, absurd_features
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.probing import Answer, Prober, Spent
from convfuzz.harness.triage.shrink.mutation import Mutation
from convfuzz.harness.triage.shrink.mutations import mutations_of
from convfuzz.harness.triage.shrink.patterns import pattern_of
from convfuzz.oracles import Case, Invalid, Rule, Valid, judge
from convfuzz.oracles.node_view import node_views

from .causes import is_essential
from .learning import Observation, learn

_COMMON_OPSET = 22
_PAIRS = 100
_NEAREST_SIMPLER = 2
_RULES_OF_MANY_CLAUSES = {Rule.DYNAMIC_PADS_SHAPE, Rule.PAD_LENGTH}
_HEADLINE_FEATURES = ("dtype", "rank", "opset", "batch", "channels", "declared shape")


class _Sample(NamedTuple):
    """A neighbour of the smallest case. `weight` is how much it counts as evidence."""

    judged: JudgedCase
    fails: bool
    weight: int
    mutation: str
    value: Any
    label: str


@dataclass(frozen=True)
class Explanation:
    conditions: tuple[Condition, ...] = ()
    irrelevant: tuple[str, ...] = ()
    neighbour: tuple[str, Case] | None = None
    particular: bool = False
    """It takes particular values, which no condition states."""


def explain(prober: Prober) -> Explanation:
    """Explain `prober.subject` with the effort that the prober still allows."""
    centre, samples = prober.judged.features, list[_Sample]()
    # A misleading message belongs to its rule, whichever path leads to it. Arithmetic that overflows does so at
    # scattered values, from which no bound can be learnt; the argument that does it is the condition.
    absurd = absurd_conditions(prober.judged)
    particular = _has_particular_values(prober.judged)
    settled = bool(absurd) or prober.failure.kind == "error_class"
    with contextlib.suppress(Spent):
        samples.extend(_one_change(prober, simpler_only=settled))
        samples.extend(() if settled else _two_changes(prober, list(samples)))
    if prober.failure.kind == "error_class":
        conditions: tuple[Condition, ...] = ()
    elif absurd:
        conditions = absurd
    else:
        # Where plain values would not do, passing with them says nothing more, and no feature names the right ones.
        about = {name: value for name, value in centre.items() if not (particular and name.endswith(" data"))}
        telling = [
            each for each in samples if each.fails or not (particular and each.mutation.endswith(("values", "plain")))
        ]
        conditions = learn(about, [Observation(each.judged.features, each.fails, each.weight) for each in telling])
    if not (settled or prober.judged.rules or any(not each.fails for each in samples)):
        conditions = tuple(_presumed(centre, samples))
    if not (settled or prober.judged.rules):
        conditions += tuple(_irremovable(prober, conditions, samples))
    named = {condition.feature for condition in conditions}
    conditions += tuple(each for each in _clauses_broken(prober.judged) if each.feature not in named)
    if centre["result"] == "unspecified":  # Shrinking would have made it valid if it could.
        conditions += (Condition("result", among=("unspecified",)),)
    irrelevant, neighbour = _irrelevant(centre, conditions, samples), _neighbour(centre, conditions, samples)
    return Explanation(conditions, irrelevant, neighbour, particular)


def absurd_conditions(judged: JudgedCase) -> tuple[Condition, ...]:
    return tuple(Condition(feature, least=ABSURD) for feature in absurd_features(judged.features))


def _presumed(centre: Features, samples: Sequence[_Sample]) -> Iterator[Condition]:
    """With no passing neighbour to learn from, what shrinking left is presumed to matter, lest all be explained."""
    for feature, value in centre.items():
        if feature.partition(" ")[2] in BASIC_FEATURES:
            condition = (
                Condition(feature, among=(value,)) if isinstance(value, str) else Condition(feature, least=value)
            )
            if is_essential(condition) and all(condition.holds(each.judged.features) for each in samples):
                yield condition


def _irremovable(prober: Prober, known: Sequence[Condition], samples: Sequence[_Sample]) -> Iterator[Condition]:
    """What could not be taken away may matter: without it the case lost its verdict, or could not be run."""
    centre = prober.judged.features
    named = {each.feature for each in known}
    untestable = [each.features for each in prober.unsupported if all_hold(known, each.features)]
    for feature, value in centre.items():
        if feature.partition(" ")[2] == "dilation" and int(value) > 1:
            if all(each.judged.features.get(feature) != 1 for each in samples) and feature not in named:
                yield Condition(feature, least=2)
            continue
        if feature.endswith("dtype") and str(value).startswith(("float", "bfloat")) and value != "float32":
            condition = Condition(feature, among=(str(value),))
        elif feature == "opset" and int(value) > _COMMON_OPSET:
            condition = Condition(feature, least=int(value))
        else:
            continue
        needed = all(condition.holds(each.judged.features) for each in samples if each.fails)
        if needed and not all(map(condition.holds, untestable)) and feature not in named:
            yield condition


def _has_particular_values(judged: JudgedCase) -> bool:
    controls = {name for view in node_views(judged.case, {}) for name in view.controls.values()}
    return any(pattern_of(tensor) is None for name, tensor in judged.case.tensors.items() if name not in controls)


def _clauses_broken(judged: JudgedCase) -> Iterator[Condition]:
    """Some rules have several clauses. Each has a check of its own, and no single change turns one into another."""
    for feature, value in judged.features.items() if set(judged.rules) & _RULES_OF_MANY_CLAUSES else ():
        name = feature.partition(" ")[2]
        if name == "list of the wrong length" and value != "none":
            yield Condition(feature, among=(str(value),))
        elif name == "pads rank" and value != 1:
            yield Condition(feature, least=2) if value else Condition(feature, most=0)
        elif name == "negative pad" and value and Rule.DYNAMIC_PADS_SHAPE in judged.rules:
            yield Condition(feature, least=1)


def _sample(prober: Prober, mutation: Mutation, value: Any, weight: int) -> _Sample | None:
    """The first way to turn the knob that says something."""
    for case in mutation.candidates(value):
        if case == prober.judged.case or not (found := prober.ask(case)):
            continue
        judged, answer = found
        if answer is not Answer.SILENT and _fault(judged) == _fault(prober.judged):
            return _Sample(judged, answer is Answer.FAILS, weight, mutation.name, value, mutation.label(value))
    return None


def _fault(judged: JudgedCase) -> tuple[object, ...]:
    """A neighbour that is rejected for something else says nothing about the check of this rule."""
    return (judged.verdict.rule, judged.verdict.doubtful) if isinstance(judged.verdict, Invalid) else ()


def _one_change(prober: Prober, *, simpler_only: bool) -> Iterator[_Sample]:
    """Simpler values first, which shrinking has run already; then each knob's nearest other value, and so on."""
    mutations = mutations_of(prober.judged.case).values()
    turns = [
        (-1, mutation, value)
        for mutation in mutations
        for value in (*mutation.simpler[:-1][:1], *mutation.simpler[-_NEAREST_SIMPLER:])
    ]
    turns += [
        (order, mutation, value)
        for mutation in mutations
        for order, value in enumerate(mutation.others)
        if not simpler_only
    ]
    seen = set()
    for order, mutation, value in sorted(turns, key=lambda turn: turn[0]):
        if (sample := _sample(prober, mutation, value, 4 if order < 0 else 2)) and sample.judged not in seen:
            seen.add(sample.judged)
            yield sample


def _two_changes(prober: Prober, first: list[_Sample]) -> Iterator[_Sample]:
    """A change that cures the failure, with one that does not: this tells "stride 2" from "stride above kernel"."""
    centre = prober.judged.features

    def changes_numbers(sample: _Sample) -> bool:
        changed = (name for name, value in sample.judged.features.items() if centre.get(name) != value)
        return any(isinstance(centre.get(name), int) and name != "opset" for name in changed)

    cures = [sample for sample in first if not sample.fails and changes_numbers(sample)]
    harmless = [sample for sample in first if sample.fails and changes_numbers(sample)]
    pairs = [(base, cure) for base in harmless for cure in cures if base.mutation != cure.mutation]
    mutations: dict[JudgedCase, dict[str, Mutation]] = {}
    for base, cure in Random(0).sample(pairs, min(len(pairs), _PAIRS)):
        if base.judged not in mutations:
            mutations[base.judged] = mutations_of(base.judged.case)
        if (mutation := mutations[base.judged].get(cure.mutation)) and (
            sample := _sample(prober, mutation, cure.value, 1)
        ):
            yield sample


def _irrelevant(centre: Features, conditions: Sequence[Condition], samples: Sequence[_Sample]) -> tuple[str, ...]:
    named = " ".join(condition.feature for condition in conditions)
    varied = {
        word
        for sample in samples
        if sample.fails
        for name, value in sample.judged.features.items()
        if centre.get(name, value) != value
        for word in (name, name.partition(" ")[2])
    }
    return tuple(word for word in _HEADLINE_FEATURES if word in varied and word not in named)


def _neighbour(
    centre: Features, conditions: Sequence[Condition], samples: Sequence[_Sample]
) -> tuple[str, Case] | None:
    """The passing case that lacks an essential condition and differs least otherwise."""

    def distance(sample: _Sample) -> tuple[bool, int]:
        features = sample.judged.features
        lacks = any(is_essential(each) and not each.holds(features) for each in conditions)
        return not lacks, sum(features.get(name) != value for name, value in centre.items())

    nearest = min((sample for sample in samples if not sample.fails and sample.weight > 1), key=distance, default=None)
    return (nearest.label, nearest.judged.case) if nearest else None


def mended_neighbour(prober: Prober) -> tuple[str, Case] | None:
    """For a case that is at fault itself: the nearest valid one that passes."""
    for mutation in mutations_of(prober.judged.case).values():
        for value in mutation.simpler[:1]:
            for case in mutation.candidates(value):
                if (
                    isinstance(judge(case, values=False), Valid)
                    and prober.backend.probe(JudgedCase(case)).result == "pass"
                ):
                    return mutation.label(value), case
    return None
