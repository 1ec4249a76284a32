"""The Arm Compute Library."""
