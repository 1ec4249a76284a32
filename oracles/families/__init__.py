"""The rules and references that related operators share."""
