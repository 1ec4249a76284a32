"""Runs beside JAX."""
