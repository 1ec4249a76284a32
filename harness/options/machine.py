"""What a run's results say about where it ran."""

import platform
import tomllib
from contextlib import suppress
from hashlib import blake2b
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from convfuzz.harness.adapter.processor import usable_cores

_LAYERS = ("oracles", "strategies", "corpus", "reports", "harness")
_ROOT = Path(__file__).parents[2]


def own_version() -> str:
    try:
        return version("convfuzz")
    except PackageNotFoundError:  # A checkout that is not installed.
        return str(tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]["version"])


def versions() -> dict[str, str]:
    """All that decides which cases a seed gives and how they are judged. `source` tells two checkouts apart."""
    found = {"python": platform.python_version(), "convfuzz": own_version()}
    for package in "hypothesis", "numpy", "onnx":
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    source = blake2b(digest_size=4)
    for layer in _LAYERS:
        for path in sorted((_ROOT / layer).rglob("*.py")):
            source.update(path.read_bytes())
    return found | {"source": source.hexdigest()}


def hardware() -> dict[str, str]:
    processor = platform.machine()
    with suppress(OSError, StopIteration), open("/proc/cpuinfo") as lines:
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {"processor": processor, "cores": str(usable_cores()), "system": f"{platform.system()} {platform.machine()}"}
