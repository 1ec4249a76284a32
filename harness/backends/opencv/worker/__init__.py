"""Runs beside OpenCV."""
