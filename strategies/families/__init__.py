"""The recipes and faults that related operators share."""
