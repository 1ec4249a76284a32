"""One file per operator: its schema, its rules and its reference."""
