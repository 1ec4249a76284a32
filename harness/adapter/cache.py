"""The user's cache of environments and toolchains."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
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


def built(folder: Path, build: Callable[[Path], None]) -> Path:
    """`folder`, which `build` fills unless it is there. It appears whole or not at all."""
    if not folder.exists():
        with building(folder), tempfile.TemporaryDirectory(dir=folder.parent, prefix=f"{folder.name}.") as scratch:
            if not folder.exists():
                staged = Path(scratch, "staged")
                staged.mkdir()
                build(staged)
                staged.rename(folder)
    return folder
