"""What is right: cases, the rules they must keep, and the NumPy reference."""
