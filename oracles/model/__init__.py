"""The words of the oracle: cases, element types, rules, grey zones and verdicts."""

from .case import (
    Attribute,
    Case,
    Declared,
    Floats,
    Layout,
    Node,
    Shape,
    Tensor,
    gradient_name,
    rerun_name,
    second_gradient_name,
    tangent_name,
)
from .dtypes import DTYPES, FLOATS, INTEGERS, NAMES, SMALL_FLOATS, SUB_BYTE_INTEGERS, Array, is_float, limits
from .rules import ErrorClass, Rule
from .style import PLAIN_STYLE, STYLES, Style
from .verdict import Alternatives, Arithmetic, Expected, Invalid, Reading, Unspecified, Valid, Verdict, right_results
from .zones import Convention, Zone
