"""Strategies for a user's own `@given` tests."""

from random import Random

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.oracles import Valid, judge
from convfuzz.oracles.model import Case, Rule

from .catalog import CHAINS, ENTRIES, Chain
from .engine import Choices, swarms
from .generate import adversarial_case, faults_of, valid_case
from .mutation import mutated
from .networks import FORMS, draw_layer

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


@st.composite
def _valid(draw: st.DrawFn, chains: tuple[Chain, ...]) -> Case:
    c = _choices(draw)
    return valid_case(c, c.pick(chains))


@st.composite
def _adversarial(draw: st.DrawFn, chains: tuple[Chain, ...], rule: Rule | None) -> Case:
    c = _choices(draw)
    return adversarial_case(c, c.pick(chains), rule) or reject()


def valid_cases(*ops: str) -> st.SearchStrategy[Case]:
    """Cases whose result the specification fixes.

    Each of `ops` is an operator, such as "Conv", or a chain, such as "Pad+Conv". With none, all are drawn.
    """
    return _valid(_chains(ops))


def adversarial_cases(*ops: str, rule: Rule | str | None = None) -> st.SearchStrategy[Case]:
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
    return _adversarial(chains, broken)


def layer_cases(*ops: str) -> st.SearchStrategy[Case]:
    """Valid cases that are layers of well-known networks, at true size or cut down. They do not shrink."""
    chains = _chains(ops) if ops else tuple(FORMS)
    for chain in chains:
        if chain not in FORMS:
            known = ", ".join("+".join(each) for each in FORMS)
            raise InvalidArgument(f"No network has a layer that runs as {'+'.join(chain)}. There are {known}.")
    return _GENERATORS.map(lambda rng: draw_layer(rng, chains) or reject())


def mutants(case: Case) -> st.SearchStrategy[Case]:
    """Valid cases that differ from a valid `case` in what kernels branch on. They do not shrink."""
    if not isinstance(case, Case):
        raise InvalidArgument(f"Only a Case has mutants, not a {type(case).__name__}.")
    if not isinstance(verdict := judge(case, values=False), Valid):
        raise InvalidArgument(f"Only a valid case has mutants, and this one is {type(verdict).__name__.lower()}.")
    return _GENERATORS.map(lambda rng: mutated(case, rng) or reject())
