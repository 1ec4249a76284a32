"""One valid or adversarial case of a chain, from any source of choices."""

from dataclasses import replace
from functools import cache, lru_cache
from math import prod

from convfuzz.oracles import Case, Invalid, Rule, Tensor, Valid, judge
from convfuzz.oracles.model import Verdict
from convfuzz.oracles.operators import Family, operator_named

from .catalog import ENTRIES, GRAPHS, Chain, chain_of
from .engine import UNIVERSAL_FAULTS, Change, Choices, Draft, Fault, NoChoice, deliver, extremes, nudge, second_runs
from .engine.corners import has_corners, redraw_an_axis
from .engine.delivery import in_their_order
from .engine.sizes import MOST_ELEMENTS
from .support import Support
from .training import for_training

# An allocation of this many elements fails at once, where a smaller one would fill the memory first.
_HOPELESS = 2**44
_ATTEMPTS = 6
_RULES_OF_PADS = (Rule.PAD_LENGTH, Rule.ATTR_LENGTH, Rule.PADS_NONNEGATIVE)


@cache
def faults_of(chain: Chain, rule: Rule | None = None) -> tuple[tuple[str, Fault], ...]:
    """The faults of a chain's operators that aim at `rule`, or all of them, repeated by weight."""
    # A fusion reads the pads of both of its nodes before any kernel has checked them.
    fuses_pads = len(chain) > 1 and operator_named(chain[0]).family is Family.PAD
    found = []
    for op in chain:
        own = ENTRIES.get((op,), ENTRIES[chain]).faults
        if not own:
            continue
        for fault in *own, *UNIVERSAL_FAULTS:
            if rule in (None, fault.rule):
                boost = 6 if fuses_pads and fault.rule in _RULES_OF_PADS else 1
                found += [(op, fault)] * (fault.weight * boost)
    return tuple(found)


@lru_cache(maxsize=4096)
def _supported_faults(support: Support, chain: Chain, rule: Rule | None) -> tuple[tuple[str, Fault], ...]:
    def allows(declared: Support, fault: Fault) -> bool:
        if fault.rule is Rule.SIZE_OVERFLOW and declared.ordinary_sizes:
            return False
        return fault.rule is None or declared.rules is None or fault.rule in declared.rules

    return tuple(
        (op, fault)
        for op, fault in faults_of(chain, rule)
        if allows(support, fault) and any(allows(form, fault) for form in support.forms(op))
    )


@cache
def _grey_faults(chain: Chain) -> tuple[tuple[str, Fault], ...]:
    return tuple((op, fault) for op, fault in faults_of(chain) if fault.rule is None)


def _apply(c: Choices, draft: Draft, op: str, change: Change) -> None:
    change(c, draft, c.pick([step for step in draft.steps if step.op == op]))


def _disturb(c: Choices, draft: Draft, chain: Chain) -> None:
    """A change that aims at no rule, and assumes nothing of the draft."""
    _apply(c, draft, c.pick(chain), c.pick((nudge, nudge, nudge if c.support.ordinary_sizes else extremes)))


def _affordable(case: Case, verdict: Verdict, *, hopeless: bool = False) -> bool:
    """Whether no right answer is merely slow to compute. With `hopeless`, one that no machine can hold will do."""
    counts = [prod(shape) for shape in verdict.shapes.values()]
    if any(count > 2 * MOST_ELEMENTS and not (hopeless and count >= _HOPELESS) for count in counts):
        return False
    if isinstance(verdict, Invalid):
        return True
    for node in case.nodes:
        kernel = node.attrs.get("kernel_shape")
        if isinstance(kernel, tuple) and prod(kernel) > MOST_ELEMENTS:
            return False
        if node.outputs[0] not in verdict.shapes and _has_large_attribute(case):
            return False
    return True


def _has_large_attribute(case: Case) -> bool:
    lists = [value for node in case.nodes for value in node.attrs.values() if isinstance(value, tuple)]
    lists += [tuple(t.data.ravel().tolist()) for name, t in case.tensors.items() if name.startswith(("pads", "image"))]
    return any(2**16 < entry < _HOPELESS for entries in lists for entry in entries)


def _still_valid(c: Choices, case: Case) -> bool:
    verdict = judge(case, values=False)
    return isinstance(verdict, Valid) and _affordable(case, verdict) and not c.support.outside(case, verdict)


def _in_a_corner(c: Choices, draft: Draft) -> Draft:
    """The draft with one axis drawn again, if a few attempts give one that is valid."""
    for _ in range(_ATTEMPTS):
        cornered = draft.copy()
        redraw_an_axis(c, cornered)
        tensors = {name: Tensor(data, constant=True) for name, data in in_their_order(cornered).items()}
        if _still_valid(c, Case(tuple([step.node() for step in cornered.steps]), tensors, cornered.opset)):
            return cornered
    return draft


def valid_case(c: Choices, chain: Chain) -> Case:
    """Raises `NoChoice` where `c.support` leaves a choice no option."""
    c = for_training(c, chain)
    draft = ENTRIES[chain].recipe(c)
    case = None
    is_plain = chain in GRAPHS  # Its nodes' sizes all hang together, and its windows are meant to be ordinary.
    if not is_plain and c.chance(10):
        # Recipes keep clear of the boundaries of validity. Step towards one, and stay if the oracle allows it.
        bolder, greys = draft.copy(), _grey_faults(chain)
        if greys and c.chance(60):
            op, fault = c.pick(greys)
            _apply(c, bolder, op, fault.apply)
        else:
            _disturb(c, bolder, chain)
        case = deliver(c, bolder)
    elif not is_plain and c.chance(70 if c.small else 12) and has_corners(draft):
        draft = _in_a_corner(c, draft)
    if case is None or not _still_valid(c, case):
        case = deliver(c, draft)
    if c.may("second_runs", 8):
        return next((twice for twice in second_runs(c, case) if _still_valid(c, twice.second_run())), case)
    return case


def adversarial_case(c: Choices, chain: Chain, rule: Rule | None = None) -> Case | None:
    """A case that is not valid, or breaks `rule` and no other. None if a few attempts gave none."""
    kinds = {"one": 72, "nudge": 4, "extreme": 0 if c.support.ordinary_sizes else 10, "several": 6, "corner": 8}
    kind = "one" if rule else c.weighted(kinds)
    if not (faults := _supported_faults(c.support, chain, rule)):
        raise NoChoice
    op, fault = c.pick(faults)
    aim = fault.rule if kind == "one" else None
    change = {"extreme": extremes, "nudge": nudge}.get(kind, fault.apply)
    c = replace(c, small=not c.chance(15))
    fallback = None
    for _ in range(_ATTEMPTS):
        draft = ENTRIES[chain].recipe(c)
        if kind == "corner" and has_corners(draft):
            redraw_an_axis(c, draft)
        else:
            _apply(c, draft, op, change)
        if kind == "several":
            _disturb(c, draft, chain)
        if any(data.size > MOST_ELEMENTS for data in draft.arrays.values()):
            continue
        case = deliver(c, draft, hostile=True)
        verdict = judge(case, values=False)
        if isinstance(verdict, Valid) or chain_of(case) != chain or not _affordable(case, verdict, hopeless=True):
            continue
        if c.support.outside(case, verdict):
            break  # This fault may never fit, and another will.
        if aim is None or (isinstance(verdict, Invalid) and verdict.rules == (aim,)):
            return case
        if rule is None and fallback is not None:
            break
        fallback = case
    return None if rule else fallback
