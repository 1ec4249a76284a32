"""Running a case on a backend: isolation, blame and judging."""
