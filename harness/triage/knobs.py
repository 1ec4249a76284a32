"""All the knobs of a case."""

from ...oracles.case import Case
from ...oracles.evaluate import judge
from ...oracles.site import sites
from .delivery import delivery_knobs
from .geometry import geometry_knobs
from .knob import Knob
from .structure import structure_knobs


def knobs_of(case: Case) -> dict[str, Knob]:
    """By name, in the order in which shrinking gains most. Plain values come early, so that resizing keeps them."""
    nodes = sites(case, judge(case, values=False).shapes)
    sources = delivery_knobs, structure_knobs, geometry_knobs
    return {knob.name: knob for source in sources for knob in source(case, nodes)}
