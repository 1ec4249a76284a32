"""A finding's title and its workaround, in the runtime's own words."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import log2

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.features import values_of
from convfuzz.harness.adapter import Adapter
from convfuzz.harness.execution.deaths import stray_access
from convfuzz.harness.execution.judging import ROUNDING, Failure, JudgedCase
from convfuzz.oracles.model import Invalid, Unspecified
from convfuzz.oracles.operators import Family
from convfuzz.strategies.catalog import chain_of, is_graph

from .cures import Cure
from .curing import data_of
from .diagnosis import SWITCH, Diagnosis
from .error_patterns import LOWEST, split_pattern
from .faults import corner_of, fault_of
from .measures import Measures, main_view
from .survey import INSTRUCTION_SET, THREADS, confinements

MOST_CHARACTERS = 140

ON_ROUNDING = (
    'If that is meant, set the option arithmetic: "transform" for Winograd or FFT, "tf32" for TF32, '
    'or "narrow" for sums in 16 bits.'
)

_MOST_CONDITIONS = 3
_MOST_OPERATORS = 4
_LONGEST_LINE = 56
_DOES = {
    "wrong_shape": "returns the wrong shape",
    "wrong_dtype": "returns the wrong type",
    "crash": "crashes",
    "memory": "has a memory fault",
    "hang": "hangs",
    "refused_valid": "refuses a valid input",
    "accepted_invalid": "accepts an input that it promises to reject",
}
_DOES_WITH_FAULT = {
    "wrong_value": "returns wrong values for {}",
    "wrong_shape": "returns the wrong shape for {}",
    "wrong_dtype": "returns the wrong type for {}",
    "crash": "crashes on {}",
    "memory": "has a memory fault on {}",
    "hang": "hangs on {}",
    "accepted_invalid": "accepts {}",
    "error_class": "gives a misleading error for {}",
}
_DERIVATIVES = {
    "": "gradient",
    "forward derivatives": "forward-mode derivative",
    "second derivatives": "second-order gradient",
    "forward_over_reverse derivatives": "forward-over-reverse derivative",
}
_RETURNS = {"": "wrong values", "zeros": "zeros", "negated": "negated values", "non-finite": "NaN or infinity"}
_RETURNS[LOWEST] = "the lowest number"
_VALUES = {"non-finite": "NaN or infinite", "negative": "negative", "huge": "huge"}
_ABSURD_ARGUMENTS = {"pad": "padding", "negative pad": "negative padding", "largest argument": "an argument"}


def title(adapter: Adapter, judged: JudgedCase, failure: Failure, diagnosis: Diagnosis, *, flaky: bool) -> str:
    """Where conditions are left out it says so, since those shown are then not enough."""
    call = adapter.call(judged.case, judged.verdict)
    subject = call.name if call else " → ".join(chain_of(judged.case))
    if is_graph(judged.case):
        subject = _graph_name(judged)
    does = _does(judged, failure, diagnosis)
    conditions = list(dict.fromkeys(_conditions(adapter, judged, diagnosis)))
    if re.search(r"[123]d(_\w+)?$", subject):  # Its name says how many axes it has.
        conditions = [each for each in conditions if not each.endswith(("spatial axes", "spatial axis"))]
    if "gradients" in conditions:
        conditions.remove("gradients")
        order = next((each for each in conditions if each in _DERIVATIVES), "")
        conditions = [each for each in conditions if each != order]
        subject = f"The {_DERIVATIVES[order]} of {subject}"
    if "an unbatched input" in conditions:
        conditions = [each for each in conditions if each != "batch 1"]
    notes = [diagnosis.switch.label] if diagnosis.switch else _engines(adapter, judged, failure)
    if diagnosis.survey:
        notes += confinements(diagnosis.survey)
    if flaky:
        notes.append("not in every run")
    ending = f" ({', '.join(notes)})" if notes else ""
    for count in reversed(range(min(len(conditions), _MOST_CONDITIONS - bool(diagnosis.switch)) + 1)):
        given = f" with {listed(conditions, 'and')}" if conditions else ""
        if count < len(conditions):
            given = f" with {', '.join(conditions[:count])} and more" if count else " in some cases"
        text = f"{subject} {does}{given}{ending}"
        if len(text) <= MOST_CHARACTERS:
            return text
    return f"{text[: MOST_CHARACTERS - 1]}…"


def workaround(adapter: Adapter, judged: JudgedCase, diagnosis: Diagnosis) -> str:
    """A cure that keeps the result, if there is one. Otherwise what passes."""
    if isinstance(judged.verdict, Invalid):
        return ""
    if diagnosis.signature == ROUNDING:
        return ON_ROUNDING
    if diagnosis.switch:
        return diagnosis.switch.workaround
    passes_under = diagnosis.survey.passes_under if diagnosis.survey else {}
    if "1" in passes_under.get(THREADS, ()):
        return "Use one thread."
    if diagnosis.absurd:
        return ""
    measures = Measures(judged)
    cures = [found[0] for found in map(measures.find, diagnosis.passing) if found]
    for cure in cures:
        if cure.workaround:
            return cure.workaround
    passing = list(dict.fromkeys(adapter.own_words(cure.without) for cure in cures))[:_MOST_CONDITIONS]
    passing += passes_under.get(INSTRUCTION_SET, ())[:1]
    if not passing:
        return adapter.advice(judged.case, judged.verdict)
    return f"None keeps the result. It passes with {listed(passing, 'or')}."


def listed(items: Sequence[str], conjunction: str) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def _graph_name(judged: JudgedCase) -> str:
    """A short line by its nodes, and any other by its first few operators."""
    weights = {view.inputs.get(role) for view in judged.node_views for role in ("w", "bias")}
    views = [view for view in judged.node_views if view.node.outputs[0] not in weights]
    is_line = all(before.node.outputs[0] in after.node.inputs for before, after in pairwise(views))
    line = " → ".join(view.node.op for view in views)
    if is_line and len(line) <= _LONGEST_LINE:
        return line
    ops = list(dict.fromkeys(view.node.op for view in views if view.operator.family is not Family.QUANTISATION))
    is_quantised = any(view.operator.family is Family.QUANTISATION for view in views)
    if len(ops) > _MOST_OPERATORS:
        ops[_MOST_OPERATORS - 1 :] = ["others"]
    return f"A {'quantised ' * is_quantised}graph of {listed(ops, 'and')}" if ops else "A series of quantisers"


def _engines(adapter: Adapter, judged: JudgedCase, failure: Failure) -> list[str]:
    """Where changing the engine is no cure: the one that failed, and the other if it takes the case."""
    own = adapter.switch(failure.variant)
    if own is None or not own.is_engine:
        return []
    others = [adapter.switch(each) for each in adapter.variants(judged.case, judged.verdict) if each.name == own.off]
    return [switch.label for switch in (own, *others) if switch]


def _does(judged: JudgedCase, failure: Failure, diagnosis: Diagnosis) -> str:
    if isinstance(judged.verdict, Invalid):
        return _DOES_WITH_FAULT[failure.kind].format(fault_of(judged.verdict.rule))
    if failure.kind == "crash" and diagnosis.survey and diagnosis.survey.failure.variant.guards_heap:
        access = stray_access(diagnosis.survey.failure.outcome)
        return f"{access}s outside a heap buffer" if access else "overruns a heap buffer"
    if failure.kind == "memory" and re.fullmatch("input .+ was changed", failure.outcome.message):
        return "changes its input"
    if failure.kind != "wrong_value":
        return _DOES[failure.kind]
    if (isinstance(judged.verdict, Unspecified) and not failure.reading) or not failure.output:
        return "changes its result" if failure.output else "contradicts its result"
    if diagnosis.signature == ROUNDING:
        return "rounds more than a direct sum may"
    values, regions = split_pattern(diagnosis.signature)
    what = _RETURNS.get(values) or f"values that are {values.replace('times', 'scaled by')}"
    if regions == ["last column", "last channel", "last sample"]:
        regions = ["last element"]
    return f"returns {what} in the {regions[0]}" if regions else f"returns {what}"


def _conditions(adapter: Adapter, judged: JudgedCase, diagnosis: Diagnosis) -> Iterator[str]:
    """The most telling first."""
    for need in diagnosis.absurd[:1]:
        name = need.feature.partition(" ")[2]
        yield f"{_ABSURD_ARGUMENTS.get(name, f'a {name}')} of {_power(int(judged.features[need.feature]))}"
    corner = ""
    if diagnosis.misreads and isinstance(judged.verdict, Unspecified):
        corner = corner_of(judged.verdict.reason, transposed=main_view(judged).transposed)
    if corner:
        yield adapter.own_words(corner)
    measures = Measures(judged)
    most = {limit.feature: limit.most for limit in diagnosis.limits if limit.most is not None}
    needs = [need for need in (*diagnosis.cures, *diagnosis.shaping) if need.feature != SWITCH]
    ranked = []
    for need in needs:
        if (found := measures.find(need.feature)) is None:
            continue
        cure, view = found
        is_padding_itself = view.operator.family is Family.PAD and (cure.name, need.least) == ("pads", 1)
        is_commonplace = cure.name in ("extent", "values") or (cure.name, need.least) == ("kernel", 2)
        if is_padding_itself or (need in diagnosis.shaping and is_commonplace):
            continue
        is_open = need.feature in diagnosis.open_ended and need.feature not in most
        text = _phrase(judged, cure, need, measures.get(need.feature), is_open)
        most.pop(need.feature, None)
        if cure.name == "extent" and view.slides and "output_size" not in view.attributes:
            text = f"output {text}"
        if cure.name == "kernel" and not view.windowed:
            text = text.replace("kernel", "block")
        if text in view.node.attrs and isinstance(setting := view.node.attrs[text], int) and not text.endswith("dtype"):
            text = f"{text}={setting}"
        if cure.name == "axes" and view.windowed:
            text = text.replace("axes", "spatial axes")
        ranked.append((cure.is_size, text))
    for name, value in most.items():
        if found := measures.find(name):
            cure = found[0]
            is_plain = value == cure.plain and cure.name not in ("axes", "extent")
            ranked.append((True, cure.without if is_plain else _at_most(cure, value)))
    for _, text in sorted(ranked, key=lambda entry: entry[0]):
        if text not in corner.split():
            yield adapter.own_words(text)


def _phrase(judged: JudgedCase, cure: Cure, need: Condition, value: object, is_open: bool) -> str:
    if cure.name == "values":
        sorts = {values_of(judged.case.tensors[name]) for name in data_of(judged.case)}
        return cure.given.format(next((words for sort, words in _VALUES.items() if sort in sorts), "particular"))
    if cure.name == "auto_pad" and {"SAME_UPPER", "SAME_LOWER"} <= set(need.among):
        return cure.given.format("SAME or VALID" if "VALID" in need.among else "SAME")
    if cure.name in ("mode", "norm_type", "activation"):
        return cure.given.format(listed(need.among, "or"))
    if cure.name == "pads" and need.least == 1:
        return "padding"
    if cure.name == "axes" and is_open:
        return cure.given.format(f"{need.least} or more")
    return cure.given.format(f"≥ {need.least}" if is_open else value)


def _at_most(cure: Cure, value: int | None) -> str:
    if cure.name == "axes":
        return "one spatial axis" if value == 1 else f"at most {value} axes"
    return cure.given.format(value if value == 1 else f"≤ {value}")


def _power(number: int) -> str:
    exponent = round(log2(number))
    return f"2^{exponent}" if number == 1 << exponent else f"about 2^{exponent}"
