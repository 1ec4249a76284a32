"""What to try: Hypothesis strategies for valid and adversarial cases, real layers and mutants."""

from .cases import adversarial_cases, layer_cases, mutants, valid_cases
from .support import Support

__all__ = ["Support", "adversarial_cases", "layer_cases", "mutants", "valid_cases"]
