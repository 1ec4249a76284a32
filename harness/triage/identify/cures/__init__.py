"""Cures: the fixed, ordered steps that may make a failing case pass. Each takes one thing away from one node.

Corpora store the names, so a cure keeps its name and its measure. The specific ones come first, and the sizes last.
"""

from functools import cache

from convfuzz.oracles.operators import Operator

from .attributes import of_attributes
from .cure import Cure, Value
from .general import DECLARED_SHAPE, FIRST, LAST, OF_THE_WIRING
from .inputs import of_inputs
from .styles import OF_STYLE

__all__ = ["DECLARED_SHAPE", "OF_THE_WIRING", "Cure", "Value", "cures_of"]


@cache
def cures_of(operator: Operator) -> dict[str, Cure]:
    cures = [*OF_STYLE, *FIRST, *of_attributes(operator), *of_inputs(operator), *LAST]
    return {cure.name: cure for cure in cures}
