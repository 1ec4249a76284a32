"""What to try: Hypothesis strategies for valid and adversarial cases."""
