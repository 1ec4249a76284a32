"""What is right: cases, the rules they must keep, and the NumPy reference."""

from .case import Case, Node, Tensor
from .evaluate import judge
from .rules import Rule
from .verdict import Expected, Invalid, Unspecified, Valid

__all__ = ["Case", "Expected", "Invalid", "Node", "Rule", "Tensor", "Unspecified", "Valid", "judge"]
