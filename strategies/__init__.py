"""What to try: Hypothesis strategies for valid and adversarial cases."""

from .cases import adversarial_cases, valid_cases

__all__ = ["adversarial_cases", "valid_cases"]
