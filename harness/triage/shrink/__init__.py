"""Changes to a case, and shrinking by them."""
