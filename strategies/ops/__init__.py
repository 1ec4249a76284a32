"""One file per operator: its recipe for valid cases, and the faults that break it."""
