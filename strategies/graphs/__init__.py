"""Small graphs of the blocks that networks have, and that a few nodes in a line cannot form."""

from .recipes import MOST_NODES, float_graph, quantised_graph

__all__ = ["MOST_NODES", "float_graph", "quantised_graph"]
