"""All the mutations of a case."""

from convfuzz.oracles import Case, judge
from convfuzz.oracles.node_view import node_views

from .delivery import delivery_mutations
from .geometry import geometry_mutations
from .mutation import Mutation
from .own_arguments import own_mutations
from .structure import structure_mutations


def mutations_of(case: Case) -> dict[str, Mutation]:
    """By name, in the order in which shrinking gains most. Plain values come early, so that resizing keeps them."""
    nodes = node_views(case, judge(case, values=False).shapes)
    sources = delivery_mutations, own_mutations, structure_mutations, geometry_mutations
    return {mutation.name: mutation for source in sources for mutation in source(case, nodes)}
