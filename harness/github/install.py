"""Installs convfuzz into the job's Python. It runs before that, so it imports only the standard library."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

_SOURCE = Path(__file__).resolve().parents[2]
_OLDEST_PYTHON = (3, 11)
_RUNTIMES = ("onnxruntime", "torch")
_MODULES = {"opencv": "cv2", "litert": "ai_edge_litert"}
"""Of the extras that are imported under another name."""


def requirements(wanted: Sequence[str]) -> list[str]:
    """What convfuzz needs, less the runtimes that are not wanted or can be imported already.

    Left to itself, pip would put a release in place of the build under test, if that is older than convfuzz asks for
    or goes by another name, as onnxruntime-gpu does.
    """
    import tomllib  # An older Python lacks it, and must get as far as the message in `main`.

    project = tomllib.loads((_SOURCE / "pyproject.toml").read_text())["project"]
    groups: dict[str, list[str]] = dict(project["optional-dependencies"])
    needed = []
    for requirement in project["dependencies"]:
        name = re.split(r"[^\w.-]", requirement)[0]
        if name in _RUNTIMES:
            groups[name] = [requirement]
        else:
            needed.append(requirement)
    for name in wanted:
        if name not in groups:
            sys.exit(f"convfuzz: the input runtimes takes {', '.join(sorted(groups))}, not {name!r}")
        module = find_spec(_MODULES.get(name, name))
        if module is None or module.origin is None:  # A mere folder of that name has no origin.
            needed += groups[name]
    return needed


def main() -> int:
    if sys.version_info[:2] < _OLDEST_PYTHON:
        sys.exit(f"convfuzz needs Python 3.11 or later, and {sys.executable} is older: use actions/setup-python")
    needed = requirements(os.environ["CONVFUZZ_RUNTIMES"].lower().replace(",", " ").split())
    pip = [sys.executable, "-P", "-m", "pip", "install", "--quiet"]
    return subprocess.call([*pip, *needed]) or subprocess.call([*pip, "--no-deps", str(_SOURCE)])


if __name__ == "__main__":
    sys.exit(main())
