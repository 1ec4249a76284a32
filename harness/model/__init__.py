"""A whole model on each backend: how far its results lie from the right ones, where they depart, and its repair."""
