"""Triage: confirm, shrink, explain and group failures."""
