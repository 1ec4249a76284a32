"""Makes `python -m convfuzz` work in a checkout that is not installed, whatever its folder is called."""

from pathlib import Path

__path__ = [str(Path(__file__).parent)]

if __name__ == "__main__":
    from convfuzz.harness.cli import main

    main()
