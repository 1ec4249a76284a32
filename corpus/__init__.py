"""What is kept: reading and writing cases, and the known defects."""
