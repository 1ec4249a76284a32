"""`python -m convfuzz`."""

from convfuzz.harness.cli import main

main()
