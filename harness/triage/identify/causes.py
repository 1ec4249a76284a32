"""Failures that await triage, and the causes that explain them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

from convfuzz.corpus.conditions import Condition, all_hold
from convfuzz.corpus.features import BASIC_FEATURES, is_plain
from convfuzz.corpus.known import Defect
from convfuzz.harness.execution.judging import FATAL, Failure, JudgedCase
from convfuzz.harness.execution.packing import pack_case, unpack_case

Group = tuple[str, str, tuple[str, ...], str, str, bool]

_ROOM = 2
_SIZES = {"size", "smallest size", "first size", "width", "element count", "window count", "padded depth"}
_SIZES |= {"kernel", "smallest kernel", "tap count", "reduction depth"}


@dataclass
class PendingFailure:
    """A failure as it travels between workers. `shared` means that the other build of a comparison has it too."""

    backend: str
    kind: str
    ops: list[str]
    rules: list[str]
    signature: str = ""
    shared: bool = False
    variant: str = ""
    numbers: dict[str, int] = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)
    message: str = ""
    stderr: str = ""
    size: int = 0
    digest: str = ""
    case: str = ""
    """The packed case. It is left out when the unit has sent enough like it."""
    force_triage: bool = False
    """A fitting cause does not settle it: triage must see whether it survives the removal of that cause."""

    @classmethod
    def of(cls, backend: str, judged: JudgedCase, failure: Failure, shared: bool = False) -> "PendingFailure":
        features = judged.features
        return cls(
            backend,
            failure.kind,
            list(judged.case.ops),
            list(judged.rules),
            failure.signature,
            shared,
            failure.variant.name,
            {name: value for name, value in features.items() if isinstance(value, int)},
            {name: value for name, value in features.items() if isinstance(value, str)},
            failure.outcome.message[:1000],
            failure.outcome.stderr[-2000:],
            judged.elements,
            judged.case.digest.hex(),
        )

    @property
    def features(self) -> dict[str, int | str]:
        return {**self.numbers, **self.words}

    @property
    def group(self) -> Group:
        """Suspects of one group may well have one cause."""
        return self.backend, self.kind, tuple(self.ops), "".join(self.rules[:1]), self.signature, self.shared


@dataclass(frozen=True)
class Cause:
    """What identifies a finding, and recognises further failures of it."""

    id: str
    backend: str
    kind: str
    ops: tuple[str, ...]
    rule: str | None
    conditions: tuple[Condition, ...]
    signature: str = ""
    shared: bool = False
    case: str = field(default="", compare=False)
    """Its smallest case, packed."""

    @classmethod
    def of(cls, defect: Defect, backend: str, shared: bool = False) -> "Cause":
        identity = defect.kind, defect.ops, defect.rule, defect.conditions, defect.signature
        return cls(defect.id, backend, *identity, shared, pack_case(defect.case))

    @classmethod
    def likeness(cls, backend: str, ops: Sequence[str], rules: Sequence[str]) -> "Cause":
        """Of no kind and with no conditions: it predicts every case with these operators and this fault."""
        return cls("", backend, "", tuple(ops), next(iter(rules), None), ())

    def covers(self, ops: Sequence[str], rules: Sequence[str]) -> bool:
        """A defect of one operator shows in chains too, and a death needs no valid input."""
        remaining = iter(ops)
        same_rule = self.rule in rules if self.rule else not rules or self.kind in FATAL
        return same_rule and all(op in remaining for op in self.ops)

    def is_akin(self, pending: PendingFailure) -> bool:
        mine = self.backend, self.kind, self.signature, self.shared
        theirs = pending.backend, pending.kind, pending.signature, pending.shared
        return mine == theirs and self.covers(pending.ops, pending.rules)

    def resembles(self, pending: PendingFailure) -> bool:
        return self.is_akin(pending) and all_hold(filter(is_essential, self.conditions), pending.features)

    def explains(self, pending: PendingFailure) -> bool:
        return self.is_akin(pending) and all_hold(self.conditions, pending.features)

    def is_simpler_than(self, pending: PendingFailure) -> bool:
        """Whether it needs a plain feature, such as a kernel of 1, that a valid suspect would gain by shrinking."""
        basic = (each for each in self.conditions if each.feature.partition(" ")[2] in BASIC_FEATURES)
        capped = (each for each in basic if each.most is not None or (each.among and not is_essential(each)))
        return not pending.rules and self.is_akin(pending) and not all_hold(capped, pending.features)

    def is_same(self, pending: PendingFailure, conditions: Sequence[Condition]) -> bool:
        """Whether a shrunk suspect's conditions are this cause's but for their thresholds or for room."""
        if not (self.is_akin(pending) and self.ops == tuple(pending.ops) and self.case):
            return False
        if conditions and _form(conditions) == _form(self.conditions):
            return True  # Such as a batch of exactly 5 and one of exactly 7, where any odd one would do.
        its_case_fits = all_hold(_telling(conditions), JudgedCase(unpack_case(self.case)).features)
        fits_it = all_hold(_telling(self.conditions), pending.features)
        return its_case_fits and (fits_it or _form(_telling(conditions)) == _form(_telling(self.conditions)))

    def predicts(self, judged: JudgedCase) -> bool:
        return self.covers(judged.case.ops, judged.rules) and all_hold(self.conditions, judged.lazy_features)


def is_essential(condition: Condition) -> bool:
    """Whether a condition asks for something special, rather than for the absence of something."""
    if condition.among:
        return not any(is_plain(condition.feature, value) for value in condition.among)
    if condition.least is not None:
        return not is_plain(condition.feature, condition.least)
    return condition.most is not None and not is_plain(condition.feature, condition.most, at_most=True)


def cause_of(pending: PendingFailure, causes: Iterable[Cause]) -> Cause | None:
    """The most specific cause that explains a suspect."""
    fitting = (cause for cause in causes if cause.explains(pending))
    return min(fitting, key=lambda cause: (-len(cause.ops), -len(cause.conditions), cause.id), default=None)


def _telling(conditions: Iterable[Condition]) -> list[Condition]:
    """The essential conditions, less those that only ask for room: any of several small sizes would give it."""
    essential = list(filter(is_essential, conditions))
    roomy = [each for each in essential if each.feature.partition(" ")[2] in _SIZES and each.least == _ROOM]
    return [each for each in essential if each not in roomy] or essential


def _form(conditions: Iterable[Condition]) -> list[tuple[str, tuple[str, ...], bool]]:
    return sorted((each.feature, each.among, each.least is None) for each in conditions)


def finding_id(
    name: str, pending: PendingFailure, ops: Sequence[str], conditions: Sequence[Condition], *, exact: bool
) -> str:
    """The same wherever and however the defect is found, so thresholds and inessential conditions stay out.

    An `exact` id has them all. It is for a defect that would otherwise share another's id.
    """
    essence = conditions if exact else _form(_telling(conditions))
    identity = name, pending.kind, pending.ops, pending.rules[:1], pending.signature, essence
    slug = re.sub(r"[^a-z0-9]+", "-", " ".join((name[:40], *ops[:4], pending.kind)).lower()).strip("-")
    return f"{slug}-{blake2b(repr(identity).encode(), digest_size=3).hexdigest()}"
