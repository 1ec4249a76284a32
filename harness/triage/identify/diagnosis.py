"""Finds the cures of a failure's smallest case, and the pattern of its wrong values."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from convfuzz.corpus.conditions import Condition, all_hold
from convfuzz.corpus.features import ABSURD, absurd_features
from convfuzz.harness.adapter import Switch
from convfuzz.harness.execution.compare import outside
from convfuzz.harness.execution.judging import ROUNDING, Failure, JudgedCase
from convfuzz.harness.triage.probing import Answer, Probe, Prober
from convfuzz.harness.triage.shrink.mutations import mutations_of
from convfuzz.oracles import Case, Valid, judge
from convfuzz.strategies.edits.editing import Impossible

from .cures import Cure, Value
from .curing import has_particular_values, with_ordinary_numbers, with_other_values
from .error_patterns import Errors, fits, pattern_of_errors
from .measures import GREY_ZONE, Measures, main_view
from .survey import Survey

SWITCH = "switch"
"""The cure that turns off a part of the runtime, such as its optimiser."""

_IMPLICIT_PADDING = ("auto_pad", "output_shape")
_ALL_SIZES = "all sizes"
_WINDOW = ("dilation", "stride", "pads")
ROOM = 3
"""A size up to this may only give a defect room to show, which another size could give too."""


@dataclass
class Diagnosis:
    """`cures` say what the failure needs: without any one the case passes. `limits` bound it further.

    Without one of the `shaping` things it fails in another way. `absurd` holds the arguments that no model has.
    """

    signature: str
    cures: tuple[Condition, ...] = ()
    limits: tuple[Condition, ...] = ()
    absurd: tuple[Condition, ...] = ()
    shaping: tuple[Condition, ...] = ()
    switch: Switch | None = None
    rewrite: Switch | None = None
    """The same as `switch`, where that is one of the optimiser's rewrites."""
    open_ended: set[str] = field(default_factory=set)
    """The things of which more was seen to fail too."""
    passing: dict[str, Case] = field(default_factory=dict)
    """The case after each cure."""
    survey: Survey | None = None
    misreads: bool = False
    """The case is unspecified, and the result is that of none of its readings."""


def undiagnosed(judged: JudgedCase, signature: str = "") -> Diagnosis:
    """What can be said without running anything."""
    absurd = tuple(Condition(feature, least=ABSURD) for feature in absurd_features(judged.features))
    zone = Measures(judged).get(GREY_ZONE)
    limits = (Condition(GREY_ZONE, among=(str(zone),)),) if zone and not absurd else ()
    return Diagnosis(signature, limits=limits, absurd=absurd)


def diagnose(prober: Prober, alike: Callable[[Probe], bool] = lambda probe: True) -> Diagnosis:
    """Of `prober.judged`. `alike` tells its failure from those of other defects. Raises `Spent`."""
    diagnosis = undiagnosed(prober.judged, prober.failure.signature)
    diagnosis.misreads = prober.failure.reading is not None
    switch = prober.backend.adapter.switch(prober.failure.variant)
    if switch and prober.passes_with(switch.off):
        rewrites = prober.backend.adapter.rewrites(prober.judged.case, prober.failure.variant)
        is_valid = isinstance(prober.judged.verdict, Valid)
        diagnosis.rewrite = next((each for each in rewrites if is_valid and prober.passes_with(each.off)), None)
        diagnosis.switch = diagnosis.rewrite or switch
    if diagnosis.absurd or diagnosis.signature == ROUNDING:  # Which sizes and values round is chance.
        return diagnosis
    measures = Measures(prober.judged)
    cures = measures.cures()
    if not prober.backend.adapter.takes_models:
        cures = {name: cure for name, cure in cures.items() if not name.endswith(("opset", " given", " omitted"))}
    grown = _grown(prober, measures, cures)
    diagnosis.signature = _signature(prober, grown.values())
    roomier = [probe for name, probe in grown.items() if name not in cures or cures[name].is_size]
    needs = _needs(prober, measures, cures, alike, diagnosis)
    for need in list(needs):
        if len(needs) > 1 and _is_room(prober, need, cures[need.feature], roomier):
            needs.remove(need)
            diagnosis.passing.pop(need.feature)
    diagnosis.cures = tuple(_widened(prober, measures, need, cures[need.feature], roomier) for need in needs)
    if diagnosis.switch:
        diagnosis.cures += (Condition(SWITCH, among=(diagnosis.switch.name,)),)
    if prober.failure.kind != "hang":
        shown = *needs, *diagnosis.shaping
        diagnosis.open_ended = {need.feature for need in shown if _is_open(prober, measures, need, needs)}
        # A grey zone is narrow, so a little more of anything passes just by leaving it.
        if not (prober.judged.rules or diagnosis.misreads):
            bases = [measures, *(Measures(probe.judged) for name, probe in grown.items() if name == _ALL_SIZES)]
            diagnosis.limits += _limits(prober, bases, cures, needs)
    return diagnosis


def _needs(
    prober: Prober, measures: Measures, cures: dict[str, Cure], alike: Callable[[Probe], bool], diagnosis: Diagnosis
) -> list[Condition]:
    """Try each cure. This also adds to the diagnosis's `passing`, `shaping` and `limits`."""
    is_particular = _needs_its_values(prober, measures)
    needs: list[Condition] = []
    for name, cure in cures.items():
        value = measures.get(name)
        # Where only particular values fail, any step that moves them passes, and that says nothing.
        if not cure.applies(value) or (is_particular and not cure.keeps_values(value)):
            continue
        need = Condition(name, among=(value,)) if isinstance(value, str) else Condition(name, least=value)
        shaping = diagnosis.shaping if cure.is_size else ()
        # A step that also takes away an earlier need would pass for that reason alone.
        probe = _changed(prober, measures, name, _cured(cure, value), keeping=[*needs, *shaping])
        if probe is None:
            is_setting = cure.name in _WINDOW or cure.name in main_view(prober.judged).node.attrs
            if is_setting and not prober.judged.rules and not _changed(prober, measures, name, cure.plain):
                # Without it the case would lose its verdict, so it may matter.
                diagnosis.shaping += (need,)
                diagnosis.limits += (replace(need, least=int(cure.plain) + 1) if need.least else need,)
        elif probe.answer is Answer.PASSES:
            # Mending the fault of an invalid case says no more than its rule does.
            if probe.judged.rules == prober.judged.rules and not _is_only_excused(prober.failure, probe):
                needs.append(need)
                diagnosis.passing[name] = probe.judged.case
        elif probe.answer is Answer.SILENT and probe.trial.failures and cure.name in _IMPLICIT_PADDING:
            needs.append(need)  # The same computation in other terms meets another defect, and not this one.
        elif name.endswith(" omitted"):
            continue
        elif probe.trial.failures and not (
            probe.failure and alike(probe) and (prober.varies or _fits(probe.failure, diagnosis.signature))
        ):
            diagnosis.shaping += (need,)
    return needs


def signature_of(prober: Prober) -> str:
    """The part of `diagnose` that gives the signature."""
    measures = Measures(prober.judged)
    if prober.failure.kind != "wrong_value":
        return prober.failure.signature
    return _signature(prober, _grown(prober, measures, measures.cures()).values())


def try_cure(prober: Prober, measures: Measures, need: Condition) -> Probe | None:
    """What the case does without one thing that a defect needs. None if it cannot lose that."""
    found = measures.find(need.feature)
    return _changed(prober, measures, need.feature, _cured(found[0], need.least)) if found else None


def try_ordinary_numbers(prober: Prober) -> Probe | None:
    with contextlib.suppress(Impossible):
        return prober.run(with_ordinary_numbers(prober.judged.case))
    return None


def mended_neighbour(prober: Prober) -> tuple[str, Case] | None:
    """For a case that is at fault itself: the nearest valid one that passes."""
    variant = prober.failure.variant.name
    for mutation in mutations_of(prober.judged.case).values():
        for value in mutation.simpler[:1]:
            for case in mutation.candidates(value):
                is_valid = isinstance(judge(case, values=False), Valid)
                if is_valid and prober.backend.probe(JudgedCase(case), variant=variant).result == "pass":
                    return mutation.label(value), case
    return None


def _cured(cure: Cure, needed: Value | None) -> Value:
    """One axis fewer than is needed will do, since an operator may take no fewer."""
    return needed - 1 if cure.name == "axes" and isinstance(needed, int) else cure.plain


def _changed(
    prober: Prober, measures: Measures, name: str, value: Value, keeping: Sequence[Condition] = ()
) -> Probe | None:
    """The first way to make the change that the backend can run."""
    for case in measures.changed(name, value):
        if case == measures.judged.case or not (probe := prober.ask(case)):
            continue
        after = Measures(probe.judged)
        answered = probe.trial.is_judged or probe.answer is Answer.PASSES
        if answered and after.get(name) != measures.get(name) and all_hold(keeping, after):
            return probe
    return None


def _is_only_excused(failure: Failure, passing: Probe) -> bool:
    """Whether the backend gives the same as before, and only the oracle now allows both that and the right answer."""
    before, verdict = failure.expected, passing.judged.verdict
    if failure.kind != "wrong_value" or before is None or not isinstance(verdict, Valid):
        return False
    after, output = verdict.outputs.get(failure.output), failure.outcome.outputs[failure.output]
    if after is None or after.shape != before.shape or after.values is None:
        return False
    now = passing.trial.runs[-1][1].outputs.get(failure.output)
    if now is None or now.values is None or output.values is None or before.values is None:
        return False
    return np.array_equal(now.values, output.values) and not outside(after, before.values).any()


def _needs_its_values(prober: Prober, measures: Measures) -> bool:
    if prober.judged.rules or not has_particular_values(prober.judged.case):
        return False
    return not _fails(_changed(prober, measures, "values", 0))


def _fits(failure: Failure, signature: str) -> bool:
    return failure.kind != "wrong_value" or fits(Errors(failure), signature)


def _grown(prober: Prober, measures: Measures, cures: dict[str, Cure]) -> dict[str, Probe]:
    """Failing cases with more of a size, or of something that the case has already, by the name of what grew."""
    if prober.failure.kind == "hang":
        return {}
    probes: dict[str, Probe | None] = {}
    roomiest = measures
    for name, cure in cures.items():
        value = measures.get(name)
        if not (cure.grows and isinstance(value, int) and (cure.is_size or cure.applies(value))):
            continue
        more = value + (3 if cure.name == "extent" else 1)
        probes[name] = _changed(prober, measures, name, more)
        if cure.is_size and _fails(probes[name]) and _fails(both := _changed(prober, roomiest, name, more)):
            assert both is not None
            roomiest, probes[_ALL_SIZES] = Measures(both.judged), both
    probes["other values"] = prober.ask(with_other_values(roomiest.judged.case))
    return {name: probe for name, probe in probes.items() if probe and _fails(probe)}


def _fails(probe: Probe | None) -> bool:
    return probe is not None and probe.answer is Answer.FAILS


def _signature(prober: Prober, grown: Iterable[Probe]) -> str:
    if prober.failure.kind != "wrong_value":
        return prober.failure.signature
    failures = [probe.failure for probe in grown if probe.failure and probe.failure.output == prober.failure.output]
    return pattern_of_errors([Errors(failure) for failure in (prober.failure, *failures)])


def _fails_with(prober: Prober, name: str, value: Value, roomier: Sequence[Probe]) -> bool:
    return any(_fails(_changed(prober, Measures(each.judged), name, value)) for each in roomier)


def _is_room(prober: Prober, need: Condition, cure: Cure, roomier: Sequence[Probe]) -> bool:
    return cure.is_size and (need.least or 0) <= ROOM and _fails_with(prober, need.feature, cure.plain, roomier)


def _widened(prober: Prober, measures: Measures, need: Condition, cure: Cure, roomier: Sequence[Probe]) -> Condition:
    """With the other sorts that fail too, or without a threshold that holds only beside the other sizes."""
    if need.among:
        others = [sort for sort in cure.sorts if sort not in need.among]
        failing = [sort for sort in others if _fails(_changed(prober, measures, need.feature, sort))]
        return replace(need, among=(*need.among, *failing))
    least = need.least or 0
    while least - 1 > int(cure.plain) and _fails_with(prober, need.feature, least - 1, roomier):
        least = least - 1 if least <= ROOM else least // 2 + 1
    return replace(need, least=least)


def _is_open(prober: Prober, measures: Measures, need: Condition, needs: Sequence[Condition]) -> bool:
    found = measures.find(need.feature)
    if need.least is None or found is None or not found[0].grows:
        return False
    probe = _changed(prober, measures, need.feature, need.least + 1, keeping=needs)
    return probe is not None and bool(probe.trial.failures)


def _limits(
    prober: Prober, bases: Sequence[Measures], cures: dict[str, Cure], needs: Sequence[Condition]
) -> tuple[Condition, ...]:
    """The things of which a little more makes the case pass, as it does where a fast path is at fault.

    The `bases` are the case and a roomier one, since in a tiny case a change may hide the failure by chance.
    """
    measures, limits = bases[0], []
    if _needs_its_values(prober, measures):
        return ()
    for name, cure in cures.items():
        value = measures.get(name)
        if not (cure.grows and isinstance(value, int)):
            continue
        if cure.is_size and value != 1 and (cure.name != "kernel" or value < 1):
            continue
        tries = (_changed(prober, base, name, value + step, keeping=needs) for base in bases for step in (1, 2))
        first = next(tries)
        if first is None or not all(probe is None or probe.answer is Answer.PASSES for probe in chain([first], tries)):
            continue
        # A relation, such as a stride above the kernel, still holds when both sides grow.
        amounts = {need.feature: need.least for need in needs if need.feature != name and cures[need.feature].grows}
        both = (_changed(prober, Measures(first.judged), other, (held or 0) + 1) for other, held in amounts.items())
        if not any(map(_fails, both)):
            limits.append(Condition(name, most=value))
    return tuple(limits)
