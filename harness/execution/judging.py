"""Judges what a backend did with a case against the oracle's verdict."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

from convfuzz.corpus.features import Features, LazyFeatures, absurd_features, values_of
from convfuzz.corpus.severity import KINDS
from convfuzz.harness.adapter import Adapter, Extension, Outcome, Output, Variant
from convfuzz.harness.adapter.processor import usable_cores
from convfuzz.harness.worker.traits import FEW_THREADS
from convfuzz.oracles import Case, Expected, Invalid, Rule, Unspecified, Valid, judge
from convfuzz.oracles.hidden_faults import hides_another_fault
from convfuzz.oracles.model import Arithmetic, ErrorClass, Reading, Verdict, right_results
from convfuzz.oracles.node_view import node_views

from . import compare, deaths
from .meter import BLOCKED, TOO_SLOW

FATAL = frozenset({"crash", "hang", "memory"})
"""The kinds that are failures whatever the oracle says."""

UNREPEATED = "unrepeated"
"""The phase of a death that did not happen again at once, and so says nothing about guard pages."""

ROUNDING = "rounding"
"""The signature of wrong values that would be right if the user declared another arithmetic."""

TOO_LOOSE = "its tolerance would also pass a wrong result"

_DIRECT = Arithmetic()
_SIGNATURE_WORDS = 16
_INT64_MAX = 2**63 - 1
_LARGE_OUTPUT = 1 << 24
_WORDS_FOR_BAD_SIZES = {
    Rule.OUTPUT_NEGATIVE: re.compile(r"negative dimension|array length: -\d"),
    Rule.SIZE_OVERFLOW: re.compile(r"[Oo]verflow|int too large"),
}


class JudgedCase:
    """A case, with what has been worked out about it. The backends of a run share it."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.verdict = judge(case)
        self._verdicts = {_DIRECT: self.verdict}
        self.elements = sum([tensor.data.size for tensor in case.tensors.values()])
        self.node_views = node_views(case, self.verdict.shapes)
        self.lazy_features = LazyFeatures(case, self.verdict, self.node_views)
        self.rules = tuple(rule.value for rule in self.verdict.rules) if isinstance(self.verdict, Invalid) else ()

    def verdict_under(self, arithmetic: Arithmetic) -> Verdict:
        if not right_results(self.verdict):
            return self.verdict
        if arithmetic not in self._verdicts:
            self._verdicts[arithmetic] = judge(self.case, arithmetic=arithmetic)
        return self._verdicts[arithmetic]

    def is_rounding(self, outputs: Mapping[str, Output], kinds: Sequence[Arithmetic]) -> bool:
        """Whether the errors are slight, and one of these kinds allows them."""
        if not kinds or not isinstance(self.verdict, Valid):
            return False
        operands = [tensor.data for role in ("x", "w") if (tensor := self.node_views[0].tensor(role))]
        if not all(
            compare.is_slightly_off(due, outputs.get(name), operands) for name, due in self.verdict.outputs.items()
        ):
            return False
        verdicts = map(self.verdict_under, kinds)
        return any(
            isinstance(each, Valid) and not compare.first_mismatch(self.case, each, outputs) for each in verdicts
        )

    @property
    def features(self) -> Features:
        return self.lazy_features.all()

    @property
    def is_ordinary(self) -> bool:
        """Whether it is valid and not empty."""
        return isinstance(self.verdict, Valid) and all(each.data.size for each in self.case.tensors.values())

    @property
    def is_absurd(self) -> bool:
        """Whether it has an argument of a size that no model has."""
        return bool(absurd_features(self.features))

    @property
    def is_large(self) -> bool:
        """Whether the right answer is so large that running out of time or memory is no fault."""
        return any(prod(shape) > _LARGE_OUTPUT for shape in self.verdict.shapes.values()) and not self.rules

    @property
    def products(self) -> int:
        """The multiplications of a valid case's convolutions and of their gradients, unless the result is too large."""
        if not isinstance(self.verdict, Valid) or self.is_large:
            return 0
        count = 0
        for view in self.node_views:
            if view.windowed and "w" in view.roles:
                batch, _, *windows = view.shape("x") if view.transposed else view.output
                count += batch * prod(windows) * prod(view.shape("w"))
        return count if self.case.upstream is None else 3 * count

    @property
    def overflows_on_the_way(self) -> bool:
        """Whether a padded extent, or an empty tensor's stride, is beyond int64. Refusing that is no fault."""
        sizes = [prod(filter(None, shape)) for shape in self.verdict.shapes.values()]
        for view in self.node_views:
            for axis in view.axes:
                sizes.append(axis.span)
                sizes.append(axis.size + axis.begin + axis.end + axis.stride * view.number("ceil_mode", 0))
                if view.transposed:
                    sizes.append((axis.size - 1) * axis.stride + axis.span)
        return max(sizes, default=0) >= _INT64_MAX

    @property
    def has_a_void_scale(self) -> bool:
        """Whether it quantises by a scale of 0, NaN or infinity. That fixes no value, so refusing it is no fault."""
        scales = (view.tensor(view.operator.output_scale or "") for view in self.node_views)
        return any(not scale.data.all() or values_of(scale) == "non-finite" for scale in scales if scale)


@dataclass(frozen=True, eq=False)
class Failure:
    """One way in which a case failed. `output` names the wrong result, and `expected` is what it was held to."""

    kind: str
    variant: Variant
    outcome: Outcome
    signature: str = ""
    output: str = ""
    expected: Expected | None = None
    remark: str = ""
    meaning: JudgedCase | None = None
    """What the case means, if the backend took it by an extension."""
    reading: Reading | None = None
    """If the result is none of an unspecified case's defensible ones: the nearest of those."""


@dataclass(eq=False)
class Trial:
    """One case on one backend. `result` is a kind of finding, or else one of the other values of `_RESULTS`."""

    judged: JudgedCase
    runs: list[tuple[Variant, Outcome]] = field(default_factory=list)
    emulated: bool = False
    result: str = "unsupported"
    reason: str = ""
    failures: list[Failure] = field(default_factory=list)
    rejection: tuple[ErrorClass | None, str] | None = None
    extensions: tuple[Extension, ...] = ()
    """Those by which the backend took an invalid case. Its results were then held to `meaning`."""
    meaning: JudgedCase | None = None
    loose_variants: dict[str, list[str]] = field(default_factory=dict)
    """Those with results, named here, that were within a tolerance too wide to prove them right."""
    readings: dict[str, Reading] = field(default_factory=dict)
    """For an unspecified case: the defensible result that each variant gave, if it gave one."""
    suspects: list[Case] = field(default_factory=list)
    """The case with each of its value sets that did not pass."""
    run_of_sets: tuple[Variant, Outcome] | None = None
    """If there are such: the variant whose kernels they took, and what they gave."""

    @property
    def is_clear(self) -> bool:
        """Whether an earlier failure of this very case is gone. If its tolerance is loose, so it was then."""
        return self.result in ("pass", "unspecified") or self.is_too_loose

    def may_hide(self, failure: Failure, variant: str) -> bool:
        """Whether that variant's tolerance is loose where it took a tight one to show the failure."""
        if failure.kind not in ("wrong_value", "memory") or (failure.expected and failure.expected.too_loose):
            return False
        return failure.output in self.loose_variants.get(variant, ())

    def passes_with(self, variant: str, sought: Failure) -> bool:
        """Whether that variant answered, without a failure, and could have shown one like `sought`."""
        answered = any(each.name == variant and run.status in ("ok", "rejected") for each, run in self.runs)
        failed = any(failure.variant.name == variant for failure in self.failures)
        return answered and not failed and not self.may_hide(sought, variant)

    def failure(self, kind: str) -> Failure | None:
        return next((failure for failure in self.failures if failure.kind == kind), None)

    @property
    def paths(self) -> list[str]:
        """The kernels that ran, under any variant."""
        return list(dict.fromkeys(path for _, outcome in self.runs for path in outcome.paths))

    @property
    def is_judged(self) -> bool:
        return self.result not in ("unsupported", "inconclusive", "harness_error")

    @property
    def is_too_loose(self) -> bool:
        """Whether it would have passed, but for a tolerance that proves nothing."""
        return self.result == "inconclusive" and bool(self.loose_variants)

    @property
    def is_too_slow(self) -> bool:
        return self.result == "inconclusive" and any(outcome.phase == TOO_SLOW for _, outcome in self.runs)


_RESULTS = ("harness_error", *KINDS, "pass", "unspecified", "inconclusive", "unsupported")


def assess(trial: Trial, adapter: Adapter) -> None:
    """Fill in the trial's result, which is that of its worst variant."""
    trial.failures, trial.rejection, trial.loose_variants, trial.readings = [], None, {}, {}
    if isinstance(trial.judged.verdict, Invalid) and any(outcome.status == "ok" for _, outcome in trial.runs):
        _read_extensions(trial, adapter)
    results = []
    for variant, outcome in trial.runs:
        if variant.observes:
            continue
        result = _assess_run(trial, variant, outcome, adapter)
        if isinstance(result, Failure):
            trial.failures.append(replace(result, meaning=trial.meaning))
            results.append(result.kind)
        else:
            results.append(result)
    if isinstance((trial.meaning or trial.judged).verdict, Unspecified) and "memory" in results:
        # Unwritten output differs from run to run, which is not the optimiser's doing.
        trial.failures = [failure for failure in trial.failures if failure.kind in FATAL]
        results = [failure.kind for failure in trial.failures]
    trial.result = min(results, key=_RESULTS.index, default="unsupported")
    if trial.result == "pass" and trial.loose_variants:
        trial.result, trial.reason = "inconclusive", TOO_LOOSE


def _read_extensions(trial: Trial, adapter: Adapter) -> None:
    """Find what the case means to this backend, unless it has some other fault besides."""
    case, used = trial.judged.case, []
    for extension in adapter.extensions:
        restated = extension.meaning(case)
        if restated != case:
            used.append(extension)
            case = restated
    if used:
        meaning = JudgedCase(case)
        if not isinstance(meaning.verdict, Invalid):
            trial.extensions, trial.meaning = tuple(used), meaning


def _assess_run(trial: Trial, variant: Variant, outcome: Outcome, adapter: Adapter) -> Failure | str:
    judged, status = trial.judged, outcome.status
    if status == "ok":
        arithmetic = adapter.arithmetic(judged.case, variant, outcome)
        if adapter.conventions and isinstance(judged.verdict, Unspecified):
            arithmetic = replace(arithmetic, conventions=adapter.conventions)
        if arithmetic is not variant.arithmetic:
            variant = replace(variant, arithmetic=arithmetic)
        return _assess_outputs(trial, variant, outcome, adapter)
    if status == "rejected":
        return _assess_rejection(trial, variant, outcome, adapter)
    if status == "harness_error":
        trial.reason = outcome.message
        return status
    if status == "unsupported":
        trial.reason = trial.reason or outcome.message
        return status
    if outcome.phase == TOO_SLOW:
        trial.reason = "at its measured speed, the backend needs too long for this case"
        return "inconclusive"
    if status == "resource" or (status == "hang" and (judged.is_large or _may_be_starved(variant, outcome))):
        return "inconclusive"
    if status != "crash":
        return Failure(status, variant, outcome)
    if deaths.ran_out_of_memory(outcome):
        return "inconclusive"
    dying = [each for each, other in trial.runs if other.status == "crash"]
    dies_unguarded = any(not each.guarded and not each.guards_heap for each in dying)
    # Guard pages on the heap lie behind the inputs too, so that death may be this one again.
    if any(each.guarded for each in dying) and not dies_unguarded and outcome.phase != UNREPEATED:
        return Failure("memory", variant, outcome, remark="It touches memory outside its tensors")
    return Failure("crash", variant, outcome, deaths.signature(outcome))


def _may_be_starved(variant: Variant, hang: Outcome) -> bool:
    """Threads that outnumber the cores can spin at a barrier beyond any deadline, waiting for one without a core."""
    return hang.phase != BLOCKED and variant.threads > max(usable_cores(), FEW_THREADS)


def _assess_rejection(trial: Trial, variant: Variant, outcome: Outcome, adapter: Adapter) -> Failure | str:
    judged = trial.judged
    verdict = judged.verdict
    if limit := adapter.limit(judged.case, verdict, outcome):
        trial.reason = trial.reason or limit
        return "unsupported"
    if isinstance(verdict, Valid) and judged.overflows_on_the_way:
        trial.reason = trial.reason or "a size on the way to the result does not fit in 64 bits"
        return "unsupported"
    if isinstance(verdict, Valid) and judged.has_a_void_scale:
        trial.reason = trial.reason or "a scale to quantise by is 0 or not finite"
        return "unsupported"
    if judged.is_large:
        return "inconclusive"
    error_class = adapter.classify(outcome.message)
    if error_class is ErrorClass.INTERNAL and _names_a_bad_size(adapter.gist(outcome.message), verdict):
        error_class = ErrorClass.SHAPE
    trial.rejection = trial.rejection or (error_class, outcome.message)
    if isinstance(verdict, Valid):
        return Failure("refused_valid", variant, outcome, _wording(adapter.gist(outcome.message), judged))
    if isinstance(verdict, Unspecified):
        return "unspecified"
    if error_class is None or error_class in verdict.classes:
        return "pass"
    has_more_to_name = verdict.doubtful or absurd_features(judged.features) or hides_another_fault(judged.case)
    if has_more_to_name and error_class is not ErrorClass.INTERNAL:
        return "pass"
    return Failure("error_class", variant, outcome, error_class.value)


def _names_a_bad_size(message: str, verdict: Verdict) -> bool:
    """An allocator's complaint names the fault only if the output's size really is negative, or really overflows."""
    broken = verdict.rules + verdict.consequences if isinstance(verdict, Invalid) else ()
    return any(rule in broken and words.search(message) for rule, words in _WORDS_FOR_BAD_SIZES.items())


def _wording(message: str, judged: JudgedCase) -> str:
    """A message's first words, without the numbers, paths and names of tensors that differ from case to case."""
    roles = {name: role for view in judged.node_views for role, name in view.inputs.items()}
    text = re.sub(r"\w+", lambda word: roles.get(word[0], word[0]), message.strip().partition("\n")[0])
    text = re.sub(r"\S*/\S+|\w*\d\w*", " ", text)
    return " ".join(re.findall(r"[^\W\d]{2,}", text)[:_SIGNATURE_WORDS])


def _assess_outputs(trial: Trial, variant: Variant, outcome: Outcome, adapter: Adapter) -> Failure | str:
    judged = trial.meaning or trial.judged
    case, verdict = judged.case, judged.verdict_under(variant.arithmetic)
    if isinstance(verdict, Invalid):
        return Failure("accepted_invalid", variant, outcome)
    if filled := compare.first_filled(case, verdict, outcome.outputs, adapter.heap_fill):
        name, value = filled
        expected = verdict.outputs.get(name) if isinstance(verdict, Valid) else None
        remark = f"It returns memory that it never wrote: {value:.6g} is the allocator's fill pattern"
        return Failure("memory", variant, outcome, output=name, expected=expected, remark=remark)
    if isinstance(verdict, Valid):
        if found := compare.first_mismatch(case, verdict, outcome.outputs):
            wrong, name = found
            is_rounding = wrong == "wrong_value" and judged.is_rounding(outcome.outputs, adapter.declarable)
            return Failure(wrong, variant, outcome, ROUNDING if is_rounding else "", name, verdict.outputs[name])
        # Where the specification allows two results, the gradient must still belong to the one that was given.
        precise = case.upstream is not None and case.upstream.dtype in ("float32", "float64")
        if precise and (failure := _not_adjoint(case, variant, outcome)):
            return failure
        if compare.loses_gradient(case, outcome.outputs):
            remark = "The gradients of tied maxima do not add up to the upstream gradient"
            return Failure("wrong_value", variant, outcome, remark=remark)
        if loose := compare.loose_results(case, verdict, outcome.outputs):
            trial.loose_variants[variant.name] = loose
        return "pass"
    return _assess_unspecified(trial, case, verdict, variant, outcome, adapter)


def _assess_unspecified(
    trial: Trial, case: Case, verdict: Unspecified, variant: Variant, outcome: Outcome, adapter: Adapter
) -> Failure | str:
    if promise := adapter.promise(case, verdict):
        return Failure("accepted_invalid", variant, outcome, remark=promise)
    name = case.outputs[0] if case.outputs else ""
    if (output := outcome.outputs.get(name)) is None:
        return "unspecified"
    if verdict.palette is not None and compare.has_foreign_values(output, verdict.palette):
        return Failure("memory", variant, outcome, output=name, remark="It returns values that it was not given")
    if failure := _not_adjoint(case, variant, outcome):
        return failure
    if verdict.readings:
        reading = compare.nearest_reading(case, verdict.readings, outcome.outputs)
        if found := compare.first_mismatch(case, reading, outcome.outputs):
            kind, wrong = found
            return Failure(kind, variant, outcome, output=wrong, expected=reading.outputs[wrong], reading=reading)
        trial.readings[variant.name] = reading
    first, plain = trial.runs[0]
    # A plain run that is wrong itself is no measure for the optimised one.
    if variant.optimised and name in plain.outputs and (first.name in trial.readings or not verdict.readings):
        expected = compare.as_expected(case, plain.outputs[name])
        if expected and (difference := compare.mismatch(expected, output)):
            remark = "Its optimiser changes the result"
            return Failure(difference, variant, outcome, output=name, expected=expected, remark=remark)
    if not verdict.readings:
        return "unspecified"
    if loose := compare.loose_results(case, trial.readings[variant.name], outcome.outputs):
        trial.loose_variants[variant.name] = loose
    return "pass"


def _not_adjoint(case: Case, variant: Variant, outcome: Outcome) -> Failure | None:
    if compare.breaks_adjointness(case, outcome.outputs):
        return Failure("wrong_value", variant, outcome, remark="Its gradient is not the adjoint of its forward pass")
    return None
