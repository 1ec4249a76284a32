"""The user's cache of environments and toolchains."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_folder(name: str) -> Path:
    """Where the thing called `name` is kept. The folder may not exist yet."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CONVFUZZ_CACHE") or home / "convfuzz").absolute() / name


@contextmanager
def building(folder: Path) -> Iterator[None]:
    """Hold the right to build `folder`. Check inside whether another process has built it meanwhile."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
