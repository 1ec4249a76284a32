"""What identifies a finding and its cause, and recognises further failures of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b

from convfuzz.corpus.conditions import Condition, all_hold
from convfuzz.corpus.features import absurd_features, values_of
from convfuzz.harness.adapter.base import RULE
from convfuzz.harness.execution.judging import FATAL, JudgedCase
from convfuzz.harness.triage.shrink.graph import shared_in
from convfuzz.oracles import Case
from convfuzz.oracles.operators import Family, operator_named
from convfuzz.strategies.catalog import is_graph

from .cures import cures_of
from .diagnosis import SWITCH, Diagnosis
from .error_patterns import split_pattern
from .measures import GREY_ZONE, SIZES, Measures, main_view

_NAMED_BY_SORT = ("empty", "mode", "dtype", "derivative")
_OPERAND_LAYOUTS = ("x layout", "w layout")
_SPECIFIC = 2
"""So many cures tell a cause from its neighbours, whatever the symptom."""


@dataclass(frozen=True)
class Fingerprint:
    """`shared` means that the other build of a comparison has the defect too. See `Diagnosis` for the rest."""

    finding: str
    cause: str
    backend: str
    kind: str
    ops: tuple[str, ...]
    rule: str | None = None
    signature: str = ""
    cures: tuple[Condition, ...] = ()
    limits: tuple[Condition, ...] = ()
    conditions: tuple[Condition, ...] = ()
    """On the features of a case, for a defect that has no cures to go by."""
    absurd: bool = False
    flaky: bool = False
    shared: bool = False
    family: str = field(default="", compare=False)
    """Of the kernels that overflow, if it takes absurd sizes."""
    confined: bool = False
    """Its case passes on one thread under the machine's own instruction set, so it explains no failure there."""
    overreads: tuple[str, ...] = ()
    """The kernels of a harmless read outside a heap buffer. It explains every such read in them, whatever the sizes."""
    any_values: bool = False
    """Its cures are so specific that a pattern in the wrong values, which is chance, need not match."""
    needs_non_finite: bool = False
    """Plain values cure it, and its case has NaN or infinity. They also cure what only needs a negative number."""

    def covers(self, ops: Sequence[str], rules: Sequence[str]) -> bool:
        """A defect of one operator shows in chains too, and a death needs no valid input."""
        remaining = iter(ops)
        same_rule = self.rule in rules if self.rule else not rules or self.kind in FATAL
        return same_rule and all(op in remaining for op in self.ops)

    def admits(self, measures: Measures) -> bool:
        """Whether a case has all that the defect needs. That is no evidence yet that it has the defect."""
        judged = measures.judged
        if not (self.covers(judged.case.ops, judged.rules) and all_hold(self.conditions, judged.lazy_features)):
            return False
        if self.needs_non_finite and values_in(judged.case).isdisjoint(("non-finite", "huge")):
            return False
        return all_hold((each for each in (*self.cures, *self.limits) if each.feature != SWITCH), measures)


def values_in(case: Case) -> set[str]:
    return set(map(values_of, (*case.tensors.values(), *case.rerun.values())))


def needs_non_finite(case: Case, cures: Sequence[Condition]) -> bool:
    return any(each.feature == "values" for each in cures) and "non-finite" in values_in(case)


def _values_needed(judged: JudgedCase, diagnosis: Diagnosis) -> list[str]:
    """For an id: what tells a defect of finite values from one of NaN or infinity."""
    needs_values = any(each.feature == "values" for each in diagnosis.cures)
    return ["finite"] if needs_values and not needs_non_finite(judged.case, diagnosis.cures) else []


def at_any_size(known: Fingerprint) -> Fingerprint:
    """Another instruction set has other vector widths, and so other thresholds."""
    cures = (replace(each, least=2) if _is_threshold(each) else each for each in known.cures)
    return replace(known, cures=tuple(cures))


def _is_threshold(cure: Condition) -> bool:
    return cure.feature.endswith(SIZES) and (cure.least or 0) > 2


def overflow_outcome(kind: str) -> str:
    """What overflowing arithmetic leads to is a matter of chance, so its symptoms are told apart only roughly."""
    if kind in ("crash", "memory"):
        return "death"
    if kind in ("refused_valid", "error_class"):
        return "error"
    return "hang" if kind == "hang" else "result"


def kernel_family(judged: JudgedCase) -> str:
    """The operators that share their size arithmetic: that of the node with the largest argument."""
    view = max(judged.node_views, key=lambda view: max(map(abs, sum(view.lists.values(), (0,)))))
    operator = view.operator
    if operator.transposed:
        return f"transposed {operator.family}"
    family = f"quantised {operator.family}" if operator.output_scale and operator.windowed else operator.family.value
    # A stride only ever divides a size, so by itself it meets other limits than what adds to one.
    is_stride_alone = absurd_features(judged.features) == [f"{view.label} stride"]
    return f"{family} stride" if is_stride_alone else family


def cause_id(name: str, judged: JudgedCase, kind: str, diagnosis: Diagnosis) -> str:
    """It depends on the smallest case and its cures alone: not on the operator, the seed, or what else was found."""
    if diagnosis.absurd:
        slow = kind == "hang" and not judged.rules
        return _id(name, [kernel_family(judged), "slow" if slow else "overflow"])
    operator = main_view(judged).operator
    mechanisms = mechanisms_of(diagnosis.cures)
    empty = [cure for cure in mechanisms if cure.startswith("empty")]
    if judged.rules:
        # One missing check lets a fault through to any outcome. An empty input skips whole sets of checks.
        if empty and kind == "accepted_invalid":
            return _id(name, [operator.family, "empty input unchecked"])
        is_fused = diagnosis.switch is not None and len(judged.case.nodes) > 1
        return _id(name, ["fused" if is_fused else "", operator.family, judged.rules[0]])
    family = ["transposed" if operator.transposed else "", operator.family]
    if diagnosis.misreads and not empty:
        # As with a broken rule, one mistake in a grey zone shows under any attributes that lead there.
        zone = str(Measures(judged).get(GREY_ZONE))
        return _id(name, [*family, zone, *(cure for cure in mechanisms if cure.startswith(SWITCH))])
    if empty:
        return _id(name, [*family, *empty, *(cure for cure in mechanisms if cure.startswith("mode"))])
    if diagnosis.rewrite or is_graph(judged.case):
        return _graph_cause(name, judged, kind, diagnosis)
    family[1:] = dict.fromkeys(view.operator.family for view in judged.node_views)
    # Which of several wrong results comes, or a refusal, may be chance. But a death is seldom the same mistake.
    key, symptom = mechanisms, "death" if kind in FATAL else ""
    if diagnosis.switch and kind not in FATAL:
        key = _without_layouts(mechanisms)
    if len(mechanisms) < _SPECIFIC:
        key = [cure for cure, _ in _cure_names(diagnosis.cures)]
        key += [each.among[0] for each in diagnosis.limits if each.feature == GREY_ZONE]
        key += _values_needed(judged, diagnosis)
        symptom = f"{kind} {diagnosis.signature}"
        if kind.startswith("wrong"):
            symptom = "" if "values" in key else split_pattern(diagnosis.signature)[0]
        if operator.output_scale and operator.windowed:
            family[0] = "quantised"
    return _id(name, [*family, *key[:2]], [*sorted(key), symptom])


def _without_layouts(mechanisms: list[str]) -> list[str]:
    """A library's kernel is reached by the layout of either operand, or by enough channels without any."""
    others = [cure for cure in mechanisms if cure not in _OPERAND_LAYOUTS]
    return others if sum(not cure.startswith(SWITCH) for cure in others) >= _SPECIFIC else mechanisms


def _graph_cause(name: str, judged: JudgedCase, kind: str, diagnosis: Diagnosis) -> str:
    """The order of a graph's nodes is chance, and any layer may do as the source of a layout. Its links tell more."""
    operators = [view.operator for view in judged.node_views]
    links = sorted({each.name for each in operators if each.follower} or {each.family for each in operators})
    outcome = overflow_outcome(kind)
    if rewrite := diagnosis.rewrite:
        words = [rewrite.label] if rewrite.name.startswith(RULE) else [rewrite.label, *links]
        return _id(name, words, diagnosis.signature if outcome == "error" else outcome)
    if outcome == "error":
        return _id(name, [*links, "refused"], diagnosis.signature)
    mechanisms = sorted(set(mechanisms_of(diagnosis.cures)))
    if "shared" in mechanisms:
        # The other reader may be any node, and is kept by being an output or by a join.
        links = sorted(shared_in(judged.case) - {"x"}) or links
        mechanisms = [each for each in mechanisms if each != "exposed"]
    return _id(name, [*links, *mechanisms[:2]], [*mechanisms, outcome])


def mechanisms_of(cures: Sequence[Condition]) -> list[str]:
    return [cure for cure, is_size in _cure_names(cures) if not is_size]


def finding_id(name: str, judged: JudgedCase, kind: str, cause: str, diagnosis: Diagnosis) -> str:
    ops = judged.case.ops
    detail = [cause, ops, judged.rules[:1], diagnosis.signature, diagnosis.cures, diagnosis.limits, diagnosis.absurd]
    detail += _values_needed(judged, diagnosis)
    if diagnosis.survey and diagnosis.survey.failure.variant.is_confined:
        detail.append("confined")
    return _id(name, [*ops[:4], kind], detail)


def _cure_names(cures: Sequence[Condition]) -> list[tuple[str, bool]]:
    """Without their operators and amounts, and whether each is a size. How long the input must be is left out."""
    names = []
    for need in cures:
        label, _, own = need.feature.partition(" ")
        operator = operator_named(label.partition("#")[0])
        cure = cures_of(operator).get(own)
        if cure is None:
            own, cure = need.feature, cures_of(operator_named("")).get(need.feature)
        is_padding_itself = operator.family is Family.PAD and (own, need.least) == ("pads", 1)
        if own != "extent" and not is_padding_itself:
            sort = f"={need.among[0]}" if own in (*_NAMED_BY_SORT, SWITCH) else ""
            names.append((own.removesuffix(" input") + sort, cure is not None and cure.is_size))
    return names


def _id(name: str, words: Sequence[str], detail: object = ()) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", " ".join((name[:40], *words)).lower()).strip("-")
    identity = name, [str(word) for word in words], detail
    return f"{slug[:120]}-{blake2b(repr(identity).encode(), digest_size=3).hexdigest()}"
