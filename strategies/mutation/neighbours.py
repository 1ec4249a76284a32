"""One to three changes, a cut to an affordable size, fresh values, and the oracle's consent."""

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from math import prod
from random import Random

from convfuzz.oracles import Case, Valid, judge
from convfuzz.oracles.node_view import NodeView, node_views
from convfuzz.strategies.catalog import ENTRIES, chain_of, is_graph
from convfuzz.strategies.edits.channel_order import needs_turning, turned_back, upright
from convfuzz.strategies.edits.dependent_sizes import refitted
from convfuzz.strategies.edits.editing import Impossible
from convfuzz.strategies.engine import Choices, NoChoice
from convfuzz.strategies.engine.sizes import MOST_ELEMENTS
from convfuzz.strategies.engine.windows import confine
from convfuzz.strategies.families.layer import Layer, Size, cut_down
from convfuzz.strategies.support import UNLIMITED, Support
from convfuzz.strategies.within import forms_of, held_to, pick_form

from .corners import corners_of_layer, moves_among
from .geometry import flag_edits, layer_of, moves_of, with_layer, with_other_size
from .graph import changed_graph
from .operands import edits_of, toggle_bias, with_fresh_values
from .parameters import with_rescaled_output

_ATTEMPTS = 12
_BUDGETS = {4_000: 50, 15_000: 32, 50_000: 15, 150_000: 3}
_AIMED_SORTS = {"corners": 60, "sizes": 25, "any": 15}
"""Only the last changes layouts and types, which mostly leads to another kernel."""
_MOST_CORNERED_COST = 50_000
_GAINING_BIAS = 50
"""Of the mutants that are sent into corners. A kernel has further code for a bias in each, and none for its absence."""


def mutated(case: Case, rng: Random, support: Support = UNLIMITED) -> Case | None:
    """A valid neighbour of a valid case, of the same chain and fixed by `rng`. None if a few attempts gave none."""
    return next(mutants_of(case, rng, support), None)


def mutants_of(
    case: Case, rng: Random, support: Support = UNLIMITED, corners: Collection[str] = (), kept: Collection[str] = ()
) -> Iterator[Case | None]:
    """Ever more of them. Most go into some of the `corners`, and out of others.

    A convolution stays in those of the `kept` corners that it is in, and out of the others.
    """
    c = Choices.of(rng)
    parent = replace(case, rerun={})
    verdict = judge(parent, values=False)
    if not isinstance(verdict, Valid):
        return
    views = node_views(parent, verdict.shapes)
    largest = max(map(prod, verdict.shapes.values()))
    change = changed_graph if is_graph(case) else partial(_changed, corners=corners, kept=kept)
    forms, chain = _forms(support, parent, verdict), chain_of(case)

    def attempt() -> Case | None:
        try:
            child = change(held_to(c, pick_form(c, forms)), parent, views)
        except (Impossible, NoChoice):
            return None
        is_good = _acceptable(child, support, max(2 * MOST_ELEMENTS, largest)) and chain_of(child) == chain
        return child if is_good and child != case else None

    while True:
        yield next(filter(None, (attempt() for _ in range(_ATTEMPTS))), None)


def _forms(support: Support, parent: Case, verdict: Valid) -> tuple[Support, ...]:
    """The ways in which the parent's operators are supported, and that the parent keeps to."""
    chain = chain_of(parent)
    forms = forms_of(support, chain, "valid", None) if chain in ENTRIES else ()
    return tuple(form for form in forms if not form.outside(parent, verdict)) or (support,)


def _acceptable(case: Case, support: Support, most: int) -> bool:
    verdict = judge(case, values=False)
    if not isinstance(verdict, Valid) or any(prod(shape) > most for shape in verdict.shapes.values()):
        return False
    return not support.outside(case, verdict)


def _budget(c: Choices, parent: int) -> int:
    """A mutant may often cost what its parent does, since the kernel may depend on it, but seldom if that is much."""
    drawn = c.weighted(_BUDGETS)
    return max(drawn, parent) if c.chance(45 if parent <= MOST_ELEMENTS else 5) else drawn


def _changed(c: Choices, parent: Case, views: list[NodeView], corners: Collection[str], kept: Collection[str]) -> Case:
    if needs_turning(views[0]):
        turned = upright(views[0])
        return next(turned_back(views[0], [_changed(c, turned.case, [turned], corners, kept)]))
    edits = {**edits_of(c, parent, views), **flag_edits(c, views)}
    count = c.weighted({1: 45, 2: 35, 3: 20})
    share = sum(edits.values())
    sort = c.weighted(_AIMED_SORTS) if corners else "any"
    resizes = sum(sort != "any" or not c.chance(100 * share // (share + 85)) for _ in range(count))
    windowed = next((view for view in views if view.windowed), None)
    if windowed and (layer := layer_of(windowed)):
        case = parent
        if moved := _moved(c, windowed, layer, sort, resizes, corners, kept if "w" in windowed.roles else ()):
            case = refitted(parent, with_layer(parent, windowed, moved))
            if "w" in windowed.roles:
                case = with_rescaled_output(case, views[windowed.position :], layer.terms, moved.terms)
    elif resizes:
        case = refitted(parent, with_other_size(c, parent, views[0], _budget(c, prod(views[0].shape("x")))))
    else:
        case = parent
    if sort == "corners" and toggle_bias in edits and windowed and "bias" not in windowed.inputs:
        case = toggle_bias(c, case) if c.chance(_GAINING_BIAS) else case
    for _ in range(count - resizes):
        case = c.weighted(edits)(c, case)
    return with_fresh_values(c, case, parent)


def _moved(
    c: Choices, view: NodeView, first: Layer, sort: str, resizes: int, corners: Collection[str], kept: Collection[str]
) -> Layer | None:
    """None if the layer stays as it is. Bare sizes are cheap to draw again, until they keep the `kept` corners."""
    moves, held = moves_of(c, view, sizes_only=sort != "any"), corners_of_layer(first).intersection(kept)
    for _ in range(_ATTEMPTS):
        ways = moves_among(c, view, corners) if sort == "corners" else []
        drawn = [c.weighted(moves) for _ in range(min(resizes, 1) if ways else resizes)] + ways
        budget = _budget(c, first.cost)
        if not drawn and first.cost <= budget:
            return None
        layer = replace(first, window=replace(first.window, axes=list(map(copy, first.window.axes))))
        chosen: list[Size] = []
        for move in drawn:
            chosen += move(c, layer)
            confine(c, layer.window, pools="w" not in view.roles)
            layer.make_room()
        cut_down(c, layer, budget, chosen)
        is_affordable = layer.cost <= max(budget, _MOST_CORNERED_COST if ways else MOST_ELEMENTS)
        if is_affordable and (not kept or corners_of_layer(layer).intersection(kept) == held):
            return layer
    raise Impossible
