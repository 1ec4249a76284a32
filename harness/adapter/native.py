"""The small C libraries that workers load, built into the cache when they are first needed."""

import os
import platform
import shlex
import subprocess
from hashlib import blake2b
from pathlib import Path

from convfuzz.harness import worker
from convfuzz.harness.worker.runtime import Unavailable

from .cache import built, cache_folder

# Without builtins, since the compiler would turn parts of an allocator into calls of that allocator.
COMPILER_FLAGS = ("-O2", "-shared", "-fPIC", "-fno-builtin", "-Wl,-z,defs", "-ldl")


def source_of(name: str) -> str:
    return Path(worker.__file__).with_name(f"{name}.c").read_text()


def library(name: str) -> Path:
    """The shared library from `worker/NAME.c`. Raises `Unavailable`."""
    source = source_of(name)
    digest = blake2b(repr((source, COMPILER_FLAGS, platform.machine())).encode(), digest_size=6).hexdigest()
    compiler = os.environ.get("CC") or "cc"

    def build(folder: Path) -> None:
        try:
            command = [*shlex.split(compiler), "-x", "c", "-", "-o", str(folder / f"{name}.so"), *COMPILER_FLAGS]
            done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        except (OSError, ValueError):
            raise Unavailable(f"there is no C compiler {compiler!r}; install one, or name it in CC") from None
        if done.returncode:
            raise Unavailable(f"{compiler} cannot build {name}.c: {' '.join(done.stderr.split())[:200]}")

    folder = cache_folder(f"{name}-{digest}")
    try:
        return built(folder, build) / f"{name}.so"
    except OSError as error:
        raise Unavailable(f"cannot write the cache {folder.parent}: {error.strerror}; set CONVFUZZ_CACHE") from None
