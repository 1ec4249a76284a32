"""Runs beside LiteRT."""
