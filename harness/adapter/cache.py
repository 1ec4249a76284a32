"""The user's cache of environments and toolchains."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock


def cache_folder(name: str) -> Path:
    """Where the thing called `name` is kept. The folder may not exist yet."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CONVFUZZ_CACHE") or home / "convfuzz").absolute() / name


def built(folder: Path, build: Callable[[Path], None]) -> Path:
    """`folder`, which `build` fills unless it is there. It appears whole or not at all."""
    if not folder.exists():
        with FileLock(f"{folder}.lock"), TemporaryDirectory(dir=folder.parent, prefix=f"{folder.name}.") as scratch:
            if not folder.exists():
                staged = Path(scratch, "staged")
                staged.mkdir()
                build(staged)
                staged.rename(folder)
    return folder
