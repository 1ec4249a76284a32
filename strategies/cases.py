"""Strategies for a user's own `@given` tests."""

from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import Any

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.oracles import Valid, judge
from convfuzz.oracles.model import Case, Rule

from .catalog import CHAINS, ENTRIES, Chain
from .engine import Choices, swarms
from .generate import faults_of
from .mutation import mutated
from .networks import FORMS, draw_layer, has_layers
from .support import BadDeclaration, Support
from .within import Sort, case_within, obstacles, takes

Declared = Support | Mapping[str, Any] | None

_ATTEMPTS = 3
_GENERATORS = st.integers(0, 2**32).map(Random)


def _unknown(kind: str, name: object, known: list[str]) -> InvalidArgument:
    return InvalidArgument(f"There is no {kind} {name!r}{suggestion(str(name), known, most_listed=len(known))}")


def _chains(ops: tuple[str, ...]) -> tuple[Chain, ...]:
    named = {"+".join(chain): chain for chain in ENTRIES}
    for op in ops:
        if not isinstance(op, str) or op not in named:
            raise _unknown("operator or chain", op, list(named))
    return tuple(named[op] for op in ops) or CHAINS


def _choices(draw: st.DrawFn) -> Choices:
    """Choices that are each a draw of their own, so that Hypothesis can shrink them."""
    noise = np.random.PCG64(draw(st.integers(0, 99)))
    return Choices(lambda n: draw(st.integers(0, n - 1)), noise, draw(swarms))


def _declared(support: Declared, bounds: Mapping[str, Any]) -> Support:
    try:
        return Support(**bounds) & Support.from_plain({} if support is None else support)
    except BadDeclaration as error:
        raise InvalidArgument(str(error)) from None


def _supported(
    chains: tuple[Chain, ...], support: Support, has: Callable[[Support, Chain], bool], what: str, *, each: bool
) -> tuple[Chain, ...]:
    """Those that the declaration takes: `each` of them, if they were named, and otherwise some."""
    taken = tuple(chain for chain in chains if has(support, chain))
    if missing := [chain for chain in chains if chain not in taken and (each or not taken)]:
        keys = obstacles(support, lambda wider: any(has(wider, chain) for chain in missing))
        limits = ", ".join(f"{key}={support.to_plain()[key]!r}" for key in keys)
        names = " or ".join(map("+".join, missing)) if each else "any operator"
        raise InvalidArgument(f"No {what} of {names} keeps to {limits}.")
    return taken


@st.composite
def _cases(draw: st.DrawFn, chains: tuple[Chain, ...], support: Support, sort: Sort, rule: Rule | None) -> Case:
    c = _choices(draw)
    chain = c.pick(chains)
    attempts = (case_within(c, support, chain, sort, rule) for _ in range(1 if support.is_unlimited else _ATTEMPTS))
    return next(filter(None, attempts), None) or reject()


def valid_cases(*ops: str, support: Declared = None, **bounds: Any) -> st.SearchStrategy[Case]:
    """Cases whose result the specification fixes.

    Each of `ops` is an operator, such as "Conv", or a chain, such as "Pad+Conv". With none, all are drawn. In
    each of these strategies, `bounds` are the keys of a `Support`, and `support` is a whole one.
    """
    declared = _declared(support, bounds)
    chains = _supported(_chains(ops), declared, partial(takes, sort="valid"), "valid case", each=bool(ops))
    return _cases(chains, declared, "valid", None)


def adversarial_cases(
    *ops: str, rule: Rule | str | None = None, support: Declared = None, **bounds: Any
) -> st.SearchStrategy[Case]:
    """Cases that are invalid or unspecified: most break one rule, and some hold extreme values or several faults.

    With `rule`, a Rule or its slug, every case breaks that rule and no other.
    """
    if rule is not None and rule not in list(Rule):
        raise _unknown("rule", rule, [known.value for known in Rule])
    broken = None if rule is None else Rule(rule)
    chains = tuple(chain for chain in _chains(ops) if faults_of(chain, broken))
    if broken:
        chains = tuple(chain for chain in chains if ENTRIES[chain].never_alone is not broken)
    if not chains and rule is None:
        raise InvalidArgument(f"Every case of {' or '.join(ops)} is valid.")
    if not chains:
        raise InvalidArgument(f"No case of {' or '.join(ops)} breaks the rule {str(rule)!r} and no other.")
    declared = _declared(support, bounds)
    what = f"case that breaks {broken}" if broken else "adversarial case"
    chains = _supported(chains, declared, partial(takes, sort="adversarial", rule=broken), what, each=bool(ops))
    return _cases(chains, declared, "adversarial", broken)


def layer_cases(*ops: str, support: Declared = None, **bounds: Any) -> st.SearchStrategy[Case]:
    """Valid cases that are layers of well-known networks, at true size or cut down. They do not shrink."""
    chains = _chains(ops) if ops else tuple(FORMS)
    for chain in chains:
        if chain not in FORMS:
            known = ", ".join("+".join(each) for each in FORMS)
            raise InvalidArgument(f"No network has a layer that runs as {'+'.join(chain)}. There are {known}.")
    declared = _declared(support, bounds)
    chains = _supported(chains, declared, has_layers, "network's layer", each=bool(ops))
    return _GENERATORS.map(lambda rng: draw_layer(rng, chains, declared) or reject())


def mutants(case: Case, *, support: Declared = None, **bounds: Any) -> st.SearchStrategy[Case]:
    """Valid cases that differ from a valid `case` in what kernels branch on. They do not shrink."""
    if not isinstance(case, Case):
        raise InvalidArgument(f"Only a Case has mutants, not a {type(case).__name__}.")
    if not isinstance(verdict := judge(case, values=False), Valid):
        raise InvalidArgument(f"Only a valid case has mutants, and this one is {type(verdict).__name__.lower()}.")
    declared = _declared(support, bounds)
    if reason := declared.outside(case, verdict):
        raise InvalidArgument(f"The case itself lies outside the bounds, which leave out {reason}.")
    return _GENERATORS.map(lambda rng: mutated(case, rng, declared) or reject())
