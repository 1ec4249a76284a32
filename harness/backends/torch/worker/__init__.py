"""Runs beside torch."""
