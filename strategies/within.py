"""Cases within a declaration of support.

Recipes offer only the options that a declaration allows. A few limits bear on several choices at once, such as the pads
that an `output_shape` implies, so each case is also checked, and the rare one that lies outside is drawn again.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from random import Random
from typing import Literal, get_args

from convfuzz.oracles.model import Case, Rule
from convfuzz.oracles.operators import OPERATORS, Family, operator_named

from .catalog import GRAPHS, QUANTISED_GRAPH, Chain
from .engine import OPSETS, Choices, NoChoice
from .engine.windows import SPATIAL_RANKS
from .generate import adversarial_case, faults_of, valid_case
from .support import UNLIMITED, Support

Sort = Literal["valid", "adversarial"]

_ATTEMPTS = 24
_RANKS = {0: 10, **SPATIAL_RANKS}


def case_within(c: Choices, support: Support, chain: Chain, sort: Sort, rule: Rule | None = None) -> Case | None:
    """One attempt at a case of a chain that `support` takes. It always succeeds for a valid one without limits."""
    if support.is_unlimited:
        return valid_case(c, chain) if sort == "valid" else adversarial_case(c, chain, rule)
    return _draw(held_to(c, pick_form(c, forms_of(support, chain, sort, rule))), chain, sort, rule)


def takes(support: Support, chain: Chain, sort: Sort | None = None, rule: Rule | None = None) -> bool:
    """Whether any case of the chain, and of that sort, can be drawn within the declaration."""
    if sort is None:
        return any(takes(support, chain, each) for each in get_args(Sort))
    if sort == "adversarial" and not faults_of(chain):
        return False
    return support.is_unlimited or bool(forms_of(support, chain, sort, rule))


def obstacles(support: Support, is_enough: Callable[[Support], bool]) -> list[str]:
    """Of a declaration that is too narrow for something, as few keys as make it so."""
    keys = []
    for key in support.to_plain():
        if is_enough(wider := support.but_for(key)):
            keys.append(key)
        else:
            support = wider
    return keys


def pick_form(c: Choices, forms: tuple[Support, ...]) -> Support:
    """By their shares of the usual opsets and ranks, so that forms for single ones leave the mix as it is."""
    if len(forms) == 1:
        return forms[0]

    def share(form: Support) -> int:
        opsets = sum(form.opsets is None or opset in form.opsets for opset in c.opsets)
        return opsets * sum(weight for rank, weight in _RANKS.items() if form.ranks is None or rank in form.ranks)

    shares = dict(enumerate(map(share, forms)))
    return forms[c.weighted(shares)] if any(shares.values()) else c.pick(forms)


def held_to(c: Choices, form: Support) -> Choices:
    if form.is_unlimited:
        return c
    usual = [opset for opset in c.opsets if form.opsets is None or opset in form.opsets]
    return replace(c, support=form, opsets=usual or sorted(form.opsets or ()))


@lru_cache(maxsize=8192)
def forms_of(support: Support, chain: Chain, sort: Sort, rule: Rule | None) -> tuple[Support, ...]:
    """One set of limits for each way in which the chain's operators are supported, if its recipe can keep to it.

    Only a recipe knows which ranks and types it has, so it is asked: a few cases are drawn, from a seed of their own.
    """
    if support.is_unlimited:
        return (UNLIMITED,)

    def can_be_drawn(form: Support) -> bool:
        c = held_to(Choices.of(Random(0)), form)
        return any(_draw(c, chain, sort, rule) for _ in range(_ATTEMPTS))

    return tuple(filter(can_be_drawn, dict.fromkeys(_candidates(support, chain, sort))))


def _draw(c: Choices, chain: Chain, sort: Sort, rule: Rule | None) -> Case | None:
    try:
        if sort == "adversarial":
            return adversarial_case(c, chain, rule)
        case = valid_case(c, chain)
    except NoChoice:
        return None
    return None if c.support.outside(case) else case


def _candidates(support: Support, chain: Chain, sort: Sort) -> Iterator[Support]:
    is_graph = chain in GRAPHS
    # A graph is held to its convolutions' limits as it is built, and to its other nodes' when it is checked.
    ops = tuple(dict.fromkeys(chain)) if not is_graph else ("Conv",)
    if chain == QUANTISED_GRAPH:
        ops = ("DequantizeLinear", "Conv", "QuantizeLinear")
    if (is_graph or len(chain) > 1) and "chains" in support.without:
        return
    if not all(_has_operator(support, op) for op in ops):
        return
    # Behind a dequantiser, a node computes in another type than the input's.
    typed = ops[:1] if operator_named(ops[0]).dequantises else ops
    for forms in product(*map(support.forms, ops)):
        held = support
        for op, form in zip(ops, forms, strict=True):
            held = held.held_to(form, but=("rules",) if op in typed else ("rules", "dtypes"))
        if held.only is None or sort in held.only:
            yield from _at_opsets_with_its_types(held, typed)


def _has_operator(support: Support, op: str) -> bool:
    if support.ops is not None and op not in support.ops:
        return False
    if operator_named(op).family is Family.QUANTISATION and not support.quantises:
        return False
    domains = {domain or "onnx" for domain, name in OPERATORS if name == op}
    return support.domains is None or not domains.isdisjoint(support.domains)


def _at_opsets_with_its_types(form: Support, ops: tuple[str, ...]) -> Iterator[Support]:
    """bfloat16 alone, say, leaves a convolution only the opsets from 22 on."""
    if form.dtypes is None:
        if form.opsets is None or form.opsets:
            yield form
        return
    namesakes = [[operator for (_, name), operator in OPERATORS.items() if name == op] for op in ops]
    opsets = [
        opset
        for opset in form.opsets or (*OPSETS, OPSETS[-1] + 1)
        if form.dtypes.intersection(*({t for each in alike for t in each.dtypes(opset)} for alike in namesakes))
    ]
    if opsets and form.opsets != frozenset():
        yield form.held_to(Support(opsets=opsets))
