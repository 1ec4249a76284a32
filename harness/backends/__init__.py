"""Adapters: how a case is put to each runtime, and what its answers mean."""
