"""What every recipe is built from: choices, sizes, values, drafts, and the faults that suit any operator."""

from .choices import Aspect, Choices
from .draft import Change, Draft, Fault, Step, draw_dtype, has_attribute
from .values import Data

__all__ = ["Aspect", "Change", "Choices", "Data", "Draft", "Fault", "Step", "draw_dtype", "has_attribute"]
