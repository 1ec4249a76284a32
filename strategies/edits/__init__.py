"""Changes to a finished case, which mutation and shrinking share."""
