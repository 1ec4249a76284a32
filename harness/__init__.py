"""What runs: backends, isolation, comparison, triage, the pytest plugin and the command line."""
