"""Environments that hold one release of a runtime, built on first use and then kept."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from packaging.version import InvalidVersion, Version

from convfuzz.harness.worker.runtime import Unavailable

from .cache import cache_folder

# A release that was built against NumPy 1 seldom says so in its requirements, and fails on import.
_NUMPY_1_BEFORE = {"onnxruntime": "1.19", "onnxruntime-gpu": "1.19", "torch": "2.3", "onnx": "1.17"}
# pip only warns of an extra that an old release lacks.
_EXTRAS = {"onnxruntime-gpu": "[cuda,cudnn]"}


def interpreter_for(package: str, version: str) -> str:
    try:
        release = Version(version)
    except InvalidVersion:
        raise Unavailable(f"{version!r} is not a version number") from None
    folder = cache_folder(f"{package}-{release}-py{sys.version_info.major}{sys.version_info.minor}")
    python, ready = folder / "bin" / "python", folder / "ready"
    with FileLock(f"{folder}.lock"):
        if not (ready.exists() and python.exists()):
            old = release < Version(_NUMPY_1_BEFORE.get(package, "0"))
            _build(folder, f"{package}{_EXTRAS.get(package, '')}=={release}", "numpy<2" if old else "numpy")
            ready.touch()
    return str(python)


def releases_of(package: str) -> list[str]:
    """The final releases that this interpreter can install, oldest first."""
    listing = _pip("index", "versions", "--only-binary=:all:", package)
    found = re.search(r"^Available versions: (.+)$", listing, re.MULTILINE)
    return sorted(found[1].split(", ") if found else [], key=Version)


def _build(folder: Path, *requirements: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        _run("venv", "--without-pip", str(folder))
        _pip(
            "--python", str(folder / "bin" / "python"), "install", "--only-binary=:all:", "--no-compile", *requirements
        )
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _pip(*arguments: str) -> str:
    return _run("pip", "--disable-pip-version-check", "--no-input", *arguments)


def _run(module: str, *arguments: str) -> str:
    done = subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        raise Unavailable(f"{module} failed: {lines[-1][:400]}")
    return done.stdout
