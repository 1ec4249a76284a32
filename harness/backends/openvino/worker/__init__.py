"""Runs beside OpenVINO."""
