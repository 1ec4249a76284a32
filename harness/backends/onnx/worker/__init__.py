"""Runs beside the module under test."""
