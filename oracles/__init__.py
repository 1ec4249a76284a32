"""What is right: cases, the rules they must keep, and the NumPy reference."""

from .evaluate import judge
from .model import Case, Expected, Invalid, Node, Rule, Tensor, Unspecified, Valid

__all__ = ["Case", "Expected", "Invalid", "Node", "Rule", "Tensor", "Unspecified", "Valid", "judge"]
