"""A declaration of support, and whether a case lies within it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from convfuzz.oracles import judge
from convfuzz.oracles.model import Case, Invalid, Rule, Valid, Verdict, is_float
from convfuzz.oracles.node_view import NodeView, node_views
from convfuzz.oracles.operators import Family

from .features import (
    ASYMMETRIC,
    EXTREME,
    FEATURES,
    SPECIAL,
    Feature,
    has_asymmetric_pads,
    has_extreme_argument,
    has_special_values,
    input_type,
    spatial_rank_of,
)
from .reading import OPS, READERS, SORTS, BadDeclaration, name_among

_SETS = ("ops", "domains", "opsets", "dtypes", "ranks", "pad_modes", "only", "rules")
_FLAGS = ("symmetric_pads", "finite", "ordinary_sizes")


@dataclass(frozen=True, init=False, repr=False)
class Support:
    """The cases that a backend takes. What is None is not stated, and so not limited.

    The constructor takes lists or single values in any letter case, and raises `BadDeclaration`.
    """

    ops: frozenset[str] | None = None
    """Chains and graphs are made of these alone."""
    domains: frozenset[str] | None = None
    opsets: frozenset[int] | None = None
    dtypes: frozenset[str] | None = None
    """Of the input. If none is an integer type, nothing is quantised."""
    ranks: frozenset[int] | None = None
    """Numbers of spatial axes. Without a window, those are the axes after the first two."""
    pad_modes: frozenset[str] | None = None
    only: frozenset[str] | None = None
    """Of "valid" and "adversarial"."""
    rules: frozenset[Rule] | None = None
    """Those that an invalid case may break. To break one that is listed, it may leave `dtypes` and `ranks`."""
    symmetric_pads: bool | None = None
    finite: bool | None = None
    ordinary_sizes: bool | None = None
    without: frozenset[str] = frozenset()
    """Names of `FEATURES`."""
    per_op: tuple[tuple[str, tuple["Support", ...]], ...] = ()
    """Given as a mapping from an operator to its further limits, or to a list of which a node must keep any one."""

    def __init__(self, **declared: Any) -> None:
        seen = set()
        for key, value in declared.items():
            name = name_among([*READERS, "per_op"], "key", key)
            if name in seen:
                raise BadDeclaration(f"{name} is given twice")
            seen.add(name)
            if value is None:
                continue
            try:
                object.__setattr__(self, name, _read_per_op(value) if name == "per_op" else READERS[name](value))
            except BadDeclaration as error:
                raise BadDeclaration(f"{name}: {error}") from None

    @staticmethod
    def from_plain(plain: object) -> "Support":
        """From a dict, as a module, a settings file or JSON gives it."""
        if isinstance(plain, Support):
            return plain
        if not isinstance(plain, Mapping) or not all(isinstance(key, str) for key in plain):
            raise BadDeclaration(f"expected a table such as {{'dtypes': ['float32']}}, found {plain!r:.80}")
        return Support(**plain)

    def to_plain(self) -> dict[str, Any]:
        """What is stated, in JSON's types."""
        plain: dict[str, Any] = {}
        for name in *_SETS, *_FLAGS:
            if (value := getattr(self, name)) is not None:
                plain[name] = value if name in _FLAGS else sorted(map(str, value) if name == "rules" else value)
        if self.without:
            plain["without"] = sorted(self.without)
        if self.per_op:
            plain["per_op"] = {op: [each.to_plain() for each in forms] for op, forms in self.per_op}
        return plain

    def __repr__(self) -> str:
        return f"Support({', '.join(f'{name}={value!r}' for name, value in self.to_plain().items())})"

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(self.__getstate__().values()))

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached: a hash holds for one process only."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @staticmethod
    def restored(plain: Mapping[str, Any]) -> "Support":
        """The inverse of `to_plain`. It checks nothing, so that what an intersection left empty comes back too."""
        changes = {name: frozenset(value) if isinstance(value, list) else value for name, value in plain.items()}
        if "rules" in plain:
            changes["rules"] = frozenset(map(Rule, plain["rules"]))
        per_op = plain.get("per_op", {})
        changes["per_op"] = tuple((op, tuple(map(Support.restored, forms))) for op, forms in per_op.items())
        return UNLIMITED._with(**changes)

    def _with(self, **changes: Any) -> "Support":
        """Unlike the constructor, this lets a set be empty."""
        changed = Support()
        for each in fields(self):
            object.__setattr__(changed, each.name, changes.get(each.name, getattr(self, each.name)))
        return changed

    def __and__(self, other: "Support") -> "Support":
        """The cases that both take, which may be none."""
        changes: dict[str, Any] = {"without": self.without | other.without}
        for name in *_SETS, *_FLAGS:
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine is None or theirs is None:
                changes[name] = theirs if mine is None else mine
            else:
                changes[name] = mine or theirs if name in _FLAGS else mine & theirs
        ops = sorted({op for op, _ in (*self.per_op, *other.per_op)})
        per_op = tuple((op, tuple(a & b for a in self.forms(op) for b in other.forms(op))) for op in ops)
        return self._with(**changes, per_op=per_op)

    def or_else(self, assumed: "Support") -> "Support":
        """With the values of `assumed` for whatever this does not state, of all operators or of one."""
        assumed = assumed._with(**dict.fromkeys(self._stated))
        partly = {name for _, forms in self.per_op for form in forms for name in form._stated} & assumed._stated
        if not partly:
            return self & assumed
        for_each = UNLIMITED._with(**{name: getattr(assumed, name) for name in partly})
        per_op = tuple((op, tuple(form.or_else(for_each) for form in self.forms(op))) for op in sorted(self.ops or OPS))
        return self._with(per_op=per_op) & assumed._with(**dict.fromkeys(partly))

    @property
    def _stated(self) -> set[str]:
        return {name for name in (*_SETS, *_FLAGS) if getattr(self, name) is not None}

    def but_for(self, key: str) -> "Support":
        """Without what it states under one key."""
        return self._with(**{key: getattr(UNLIMITED, key)})

    def forms(self, op: str) -> tuple["Support", ...]:
        """The further limits of one operator, of which a node must keep any one."""
        return self._forms.get(op, (UNLIMITED,))

    @cached_property
    def _forms(self) -> dict[str, tuple["Support", ...]]:
        return dict(self.per_op)

    def held_to(self, form: "Support", *, but: Sequence[str] = ()) -> "Support":
        """With one operator's form as the limits of all, `but` for some keys."""
        general = self._with(per_op=()) & form._with(**dict.fromkeys(but))
        return general._with(per_op=self.per_op)

    @cached_property
    def is_unlimited(self) -> bool:
        sets = (getattr(self, name) for name in _SETS if name != "only" or len(self.only or ()) < len(SORTS))
        flags = (getattr(self, name) for name in _FLAGS)
        return all(each is None for each in sets) and not (any(flags) or self.without or self.per_op)

    @property
    def sole_sort(self) -> str | None:
        """If it takes only the valid cases, or only the adversarial ones."""
        return min(self.only) if self.only and len(self.only) == 1 else None

    @property
    def quantises(self) -> bool:
        return self.dtypes is None or not all(map(is_float, self.dtypes))

    def outside(self, case: Case, verdict: Verdict | None = None, views: Sequence[NodeView] = ()) -> str | None:
        """Why the case is not taken, in a few words without its sizes, or else None."""
        if self.is_unlimited:
            return None
        verdict = verdict or judge(case, values=False)
        views = views or node_views(case, verdict.shapes)
        quantised = any(view.operator.family is Family.QUANTISATION for view in views)
        if quantised and not self.quantises:
            return "quantisation"
        dtype = input_type(case)
        for view in views:
            if reason := next(self._breaches(view, verdict, dtype, self.rules is not None), None):
                return reason
            # Between quantisers a node computes in another type than the input's.
            x = view.tensor("x")
            if reason := self._outside_its_forms(view, verdict, dtype if not quantised else x.dtype if x else None):
                return f"{view.node.op}: {reason}"
        return None

    def _outside_its_forms(self, view: NodeView, verdict: Verdict, dtype: str | None) -> str | None:
        """By the form that comes nearest."""
        misses = []
        for form in self._forms.get(view.node.op, ()):
            reasons = list(form._breaches(view, verdict, dtype, self.rules is not None or form.rules is not None))
            if not reasons:
                return None
            misses.append((not form._takes_sort_of(verdict), len(reasons), reasons[0]))
        return min(misses)[-1] if misses else None

    def _takes_sort_of(self, verdict: Verdict) -> bool:
        return self.only is None or ("valid" if isinstance(verdict, Valid) else "adversarial") in self.only

    def _breaches(self, view: NodeView, verdict: Verdict, dtype: str | None, lists_rules: bool) -> Iterator[str]:
        node = view.node
        if self.ops is not None and node.op not in self.ops:
            yield node.op
        if self.domains is not None and (node.domain or "onnx") not in self.domains:
            yield f"operators of {node.domain or 'onnx'}"
        if self.opsets is not None and view.case.opset not in self.opsets:
            yield f"opset {view.case.opset}"
        if not self._takes_sort_of(verdict):
            yield "valid cases" if isinstance(verdict, Valid) else "invalid and unspecified cases"
        if self.rules is not None and isinstance(verdict, Invalid) and verdict.node == view.position:
            yield from (f"cases that break {rule}" for rule in verdict.rules if rule not in self.rules)
        is_on_purpose = lists_rules and isinstance(verdict, Invalid) and not _OF_TYPE_OR_RANK.isdisjoint(verdict.rules)
        if not is_on_purpose:
            if self.dtypes is not None and dtype is not None and dtype not in self.dtypes:
                yield dtype
            if self.ranks is not None and (rank := spatial_rank_of(view)) is not None and rank not in self.ranks:
                yield f"{rank}-D inputs"
        if self.pad_modes is not None and view.operator.family is Family.PAD:
            mode = node.attrs.get("mode", "constant")
            if mode in view.operator.modes and mode not in self.pad_modes:
                yield f"Pad's mode {mode}"
        if self.symmetric_pads and has_asymmetric_pads(view):
            yield ASYMMETRIC
        if self.ordinary_sizes and has_extreme_argument(view):
            yield EXTREME
        yield from (feature.words for feature in self._ruled_out if feature.is_in(view))
        if self.finite and has_special_values(view):
            yield SPECIAL

    @cached_property
    def _ruled_out(self) -> list[Feature]:
        return [feature for name, feature in FEATURES.items() if name in self.without]


_OF_TYPE_OR_RANK = {Rule.DTYPE_ALLOWED, Rule.DTYPE_MATCH, Rule.INPUT_RANK, Rule.WEIGHT_RANK, Rule.IM2COL_RANK}


def _read_per_op(given: Any) -> tuple[tuple[str, tuple[Support, ...]], ...]:
    if not isinstance(given, Mapping):
        raise BadDeclaration(f"expected a table such as {{'Conv': {{'ranks': [2]}}}}, found {given!r:.80}")
    found = {}
    for key, value in given.items():
        op = name_among(OPS, "operator", key)
        try:
            forms = tuple(map(Support.from_plain, value if isinstance(value, list | tuple) and value else [value]))
            if any(form.per_op or form.ops for form in forms):
                raise BadDeclaration("ops and per_op belong at the top")
        except BadDeclaration as error:
            raise BadDeclaration(f"{op}: {error}") from None
        found[op] = forms
    return tuple(sorted(found.items()))


UNLIMITED = Support()
