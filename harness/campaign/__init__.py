"""Campaigns: seeded units of work, run in rounds and merged in order."""
