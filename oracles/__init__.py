"""What is right: cases, the rules they must keep, and the NumPy reference."""

from .evaluate import judge
from .model import Case, Expected, Floats, Invalid, Node, Rule, Style, Tensor, Unspecified, Valid

__all__ = ["Case", "Expected", "Floats", "Invalid", "Node", "Rule", "Style", "Tensor", "Unspecified", "Valid", "judge"]
