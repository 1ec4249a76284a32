"""`convfuzz backends`: what can run here, and what the others lack."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from convfuzz.harness.adapter.processor import usable_cores
from convfuzz.harness.backends.registry import (
    BUILT_IN,
    DEFAULT_IF_WORKING,
    BackendSpec,
    has_nvidia_driver,
    registered,
)
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.options.settings import load_settings
from convfuzz.harness.options.specs import resolve
from convfuzz.harness.worker.runtime import Unavailable

from . import console


def list_backends(specs: Sequence[str], setup: bool) -> int:
    """Exit status 2 if a backend that was named cannot start."""
    settings = load_settings(Path.cwd())
    builds = [
        resolve(spec, settings) for spec in dict.fromkeys(specs or [*BUILT_IN, *registered(), *settings.backends])
    ]
    with ThreadPoolExecutor(usable_cores()) as pool:
        states = list(pool.map(lambda build: _state(build, setup), builds))
    rows = [
        (build.spec, "unavailable", "", state)
        if isinstance(state, str)
        else (build.spec, "ready", state.get("version", ""), build.adapter_class.about)
        for build, state in zip(builds, states, strict=True)
    ]
    console.table(("backend", "state", "version", ""), rows)
    for build, state in zip(builds, states, strict=True):
        for name, value in state.items() if isinstance(state, dict) else ():
            if name == "clash":
                console.say(f"warning: {build.spec}: {value}", "yellow")
            elif value.startswith("no: ") or (specs and name != "version"):
                console.say(f"{build.spec} {name}: {value}")
    return 2 if specs and any(isinstance(state, str) for state in states) else 0


def _state(build: BackendSpec, setup: bool) -> dict[str, str] | str:
    """The backend's description of itself, or why it cannot start."""
    try:
        adapter = build.make()
        if setup:
            adapter.setup()
        with closing(Backend(build.spec, adapter)) as backend:
            backend.start()
    except Unavailable as error:
        driverless = build.adapter in DEFAULT_IF_WORKING and not has_nvidia_driver()
        return f"no NVIDIA driver on this machine; {error}" if driverless else str(error)
    return backend.details
