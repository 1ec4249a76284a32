"""What is right: cases, the rules they must keep, and the NumPy reference."""

from .evaluate import judge
from .model.case import Case, Node, Tensor
from .model.rules import Rule
from .model.verdict import Expected, Invalid, Unspecified, Valid

__all__ = ["Case", "Expected", "Invalid", "Node", "Rule", "Tensor", "Unspecified", "Valid", "judge"]
