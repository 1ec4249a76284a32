"""Finds the conditions of a failure: changes its smallest case, and sees which features tell passing from failing."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from ...corpus.conditions import Condition, all_hold
from ...oracles.case import Case
from ...oracles.evaluate import judge
from ...oracles.features import ABSURD, BASIC_FEATURES, Features, absurd_features
from ...oracles.rules import Rule
from ...oracles.site import sites
from ...oracles.verdict import Invalid, Valid
from ..judging import Subject
from .causes import is_essential
from .knob import Knob
from .knobs import knobs_of
from .learning import Observation, learn
from .patterns import pattern_of
from .probing import Answer, Prober, Spent

_COMMON_OPSET = 22
_PAIRS = 100
_NEAREST_SIMPLER = 2
_RULES_OF_MANY_CLAUSES = {Rule.DYNAMIC_PADS_SHAPE, Rule.PAD_LENGTH}
_HEADLINE_FEATURES = ("dtype", "rank", "opset", "batch", "channels", "declared shape")


class _Sample(NamedTuple):
    """A neighbour of the smallest case. `weight` is how much it counts as evidence."""

    subject: Subject
    fails: bool
    weight: int
    knob: str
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
    centre, samples = prober.subject.features, list[_Sample]()
    # A misleading message belongs to its rule, whichever path leads to it. Arithmetic that overflows does so at
    # scattered values, from which no bound can be learnt; the argument that does it is the condition.
    absurd = absurd_conditions(prober.subject)
    particular = _has_particular_values(prober.subject)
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
            each for each in samples if each.fails or not (particular and each.knob.endswith(("values", "plain")))
        ]
        conditions = learn(about, [Observation(each.subject.features, each.fails, each.weight) for each in telling])
    if not (settled or prober.subject.rules or any(not each.fails for each in samples)):
        conditions = tuple(_presumed(centre, samples))
    if not (settled or prober.subject.rules):
        conditions += tuple(_irremovable(prober, conditions, samples))
    named = {condition.feature for condition in conditions}
    conditions += tuple(each for each in _clauses_broken(prober.subject) if each.feature not in named)
    if centre["result"] == "unspecified":  # Shrinking would have made it valid if it could.
        conditions += (Condition("result", among=("unspecified",)),)
    irrelevant, neighbour = _irrelevant(centre, conditions, samples), _neighbour(centre, conditions, samples)
    return Explanation(conditions, irrelevant, neighbour, particular)


def absurd_conditions(subject: Subject) -> tuple[Condition, ...]:
    return tuple(Condition(feature, least=ABSURD) for feature in absurd_features(subject.features))


def _presumed(centre: Features, samples: Sequence[_Sample]) -> Iterator[Condition]:
    """With no passing neighbour to learn from, what shrinking left is presumed to matter, lest all be explained."""
    for feature, value in centre.items():
        if feature.partition(" ")[2] in BASIC_FEATURES:
            condition = (
                Condition(feature, among=(value,)) if isinstance(value, str) else Condition(feature, least=value)
            )
            if is_essential(condition) and all(condition.holds(each.subject.features) for each in samples):
                yield condition


def _irremovable(prober: Prober, known: Sequence[Condition], samples: Sequence[_Sample]) -> Iterator[Condition]:
    """What could not be taken away may matter: without it the case lost its verdict, or could not be run."""
    centre = prober.subject.features
    named = {each.feature for each in known}
    untestable = [each.features for each in prober.unsupported if all_hold(known, each.features)]
    for feature, value in centre.items():
        if feature.partition(" ")[2] == "dilation" and int(value) > 1:
            if all(each.subject.features.get(feature) != 1 for each in samples) and feature not in named:
                yield Condition(feature, least=2)
            continue
        if feature.endswith("dtype") and str(value).startswith(("float", "bfloat")) and value != "float32":
            condition = Condition(feature, among=(str(value),))
        elif feature == "opset" and int(value) > _COMMON_OPSET:
            condition = Condition(feature, least=int(value))
        else:
            continue
        needed = all(condition.holds(each.subject.features) for each in samples if each.fails)
        if needed and not all(map(condition.holds, untestable)) and feature not in named:
            yield condition


def _has_particular_values(subject: Subject) -> bool:
    controls = {name for site in sites(subject.case, {}) for name in site.controls.values()}
    return any(pattern_of(tensor) is None for name, tensor in subject.case.tensors.items() if name not in controls)


def _clauses_broken(subject: Subject) -> Iterator[Condition]:
    """Some rules have several clauses. Each has a check of its own, and no single change turns one into another."""
    for feature, value in subject.features.items() if set(subject.rules) & _RULES_OF_MANY_CLAUSES else ():
        name = feature.partition(" ")[2]
        if name == "list of the wrong length" and value != "none":
            yield Condition(feature, among=(str(value),))
        elif name == "pads rank" and value != 1:
            yield Condition(feature, least=2) if value else Condition(feature, most=0)
        elif name == "negative pad" and value and Rule.DYNAMIC_PADS_SHAPE in subject.rules:
            yield Condition(feature, least=1)


def _sample(prober: Prober, knob: Knob, value: Any, weight: int) -> _Sample | None:
    """The first way to turn the knob that says something."""
    for case in knob.turned(value):
        if case == prober.subject.case or not (found := prober.ask(case)):
            continue
        subject, answer = found
        if answer is not Answer.SILENT and _fault(subject) == _fault(prober.subject):
            return _Sample(subject, answer is Answer.FAILS, weight, knob.name, value, knob.label(value))
    return None


def _fault(subject: Subject) -> tuple[object, ...]:
    """A neighbour that is rejected for something else says nothing about the check of this rule."""
    return (subject.verdict.rule, subject.verdict.doubtful) if isinstance(subject.verdict, Invalid) else ()


def _one_change(prober: Prober, *, simpler_only: bool) -> Iterator[_Sample]:
    """Simpler values first, which shrinking has run already; then each knob's nearest other value, and so on."""
    knobs = knobs_of(prober.subject.case).values()
    turns = [
        (-1, knob, value) for knob in knobs for value in (*knob.simpler[:-1][:1], *knob.simpler[-_NEAREST_SIMPLER:])
    ]
    turns += [(order, knob, value) for knob in knobs for order, value in enumerate(knob.others) if not simpler_only]
    seen = set()
    for order, knob, value in sorted(turns, key=lambda turn: turn[0]):
        if (sample := _sample(prober, knob, value, 4 if order < 0 else 2)) and sample.subject not in seen:
            seen.add(sample.subject)
            yield sample


def _two_changes(prober: Prober, first: list[_Sample]) -> Iterator[_Sample]:
    """A change that cures the failure, with one that does not: this tells "stride 2" from "stride above kernel"."""
    centre = prober.subject.features

    def changes_numbers(sample: _Sample) -> bool:
        changed = (name for name, value in sample.subject.features.items() if centre.get(name) != value)
        return any(isinstance(centre.get(name), int) and name != "opset" for name in changed)

    cures = [sample for sample in first if not sample.fails and changes_numbers(sample)]
    harmless = [sample for sample in first if sample.fails and changes_numbers(sample)]
    pairs = [(base, cure) for base in harmless for cure in cures if base.knob != cure.knob]
    knobs: dict[Subject, dict[str, Knob]] = {}
    for base, cure in Random(0).sample(pairs, min(len(pairs), _PAIRS)):
        if base.subject not in knobs:
            knobs[base.subject] = knobs_of(base.subject.case)
        if (knob := knobs[base.subject].get(cure.knob)) and (sample := _sample(prober, knob, cure.value, 1)):
            yield sample


def _irrelevant(centre: Features, conditions: Sequence[Condition], samples: Sequence[_Sample]) -> tuple[str, ...]:
    named = " ".join(condition.feature for condition in conditions)
    varied = {
        word
        for sample in samples
        if sample.fails
        for name, value in sample.subject.features.items()
        if centre.get(name, value) != value
        for word in (name, name.partition(" ")[2])
    }
    return tuple(word for word in _HEADLINE_FEATURES if word in varied and word not in named)


def _neighbour(
    centre: Features, conditions: Sequence[Condition], samples: Sequence[_Sample]
) -> tuple[str, Case] | None:
    """The passing case that lacks an essential condition and differs least otherwise."""

    def distance(sample: _Sample) -> tuple[bool, int]:
        features = sample.subject.features
        lacks = any(is_essential(each) and not each.holds(features) for each in conditions)
        return not lacks, sum(features.get(name) != value for name, value in centre.items())

    nearest = min((sample for sample in samples if not sample.fails and sample.weight > 1), key=distance, default=None)
    return (nearest.label, nearest.subject.case) if nearest else None


def mended_neighbour(prober: Prober) -> tuple[str, Case] | None:
    """For a case that is at fault itself: the nearest valid one that passes."""
    for knob in knobs_of(prober.subject.case).values():
        for value in knob.simpler[:1]:
            for case in knob.turned(value):
                if (
                    isinstance(judge(case, values=False), Valid)
                    and prober.backend.probe(Subject(case)).result == "pass"
                ):
                    return knob.label(value), case
    return None
