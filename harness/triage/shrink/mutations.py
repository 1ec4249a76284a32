"""All the mutations of a case."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from convfuzz.oracles import Case, judge
from convfuzz.oracles.node_view import NodeView, node_views
from convfuzz.strategies.edits.channel_order import needs_turning, turned_back, upright, with_channels_first

from .delivery import delivery_mutations
from .extras import extra_mutations
from .geometry import geometry_mutations
from .mutation import Mutation, action
from .own_arguments import own_mutations
from .structure import structure_mutations


def mutations_of(case: Case) -> dict[str, Mutation]:
    """By name, in the order in which shrinking gains most. Plain values come early, so that resizing keeps them."""
    nodes = node_views(case, judge(case, values=False).shapes)
    if not (nodes and needs_turning(view := nodes[0])):
        return {mutation.name: mutation for mutation in _mutations(case, nodes)}
    turned = upright(view)
    found = [action("the channels first", partial(with_channels_first, view))] * ("channels_last" in view.attributes)
    for mutation in _mutations(turned.case, [turned]):
        if "channels_last" not in mutation.name:
            found.append(replace(mutation, apply=partial(_turning_back, view, mutation)))
    return {mutation.name: mutation for mutation in found}


def _mutations(case: Case, nodes: list[NodeView]) -> Iterator[Mutation]:
    for source in delivery_mutations, own_mutations, extra_mutations, structure_mutations, geometry_mutations:
        yield from source(case, nodes)


def _turning_back(view: NodeView, mutation: Mutation, value: Any) -> Iterator[Case]:
    return turned_back(view, mutation.apply(value))
