"""`convfuzz backends`: what can run here, and what the others lack."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from convfuzz.harness.adapter.cuda import has_nvidia_driver
from convfuzz.harness.adapter.processor import usable_cores
from convfuzz.harness.backends.registry import BUILT_IN, DEFAULT, FORMS, BackendSpec, registered
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.options.settings import load_settings
from convfuzz.harness.options.specs import resolve
from convfuzz.harness.worker.runtime import Unavailable

from . import console


class _State(NamedTuple):
    """`details` are a backend's description of itself."""

    word: Literal["ready", "installed", "unavailable"]
    text: str
    details: dict[str, str]


def list_backends(specs: Sequence[str], setup: bool) -> int:
    """Exit status 2 if a backend that was named cannot start."""
    settings = load_settings(Path.cwd())
    builds = [
        resolve(spec, settings) for spec in dict.fromkeys(specs or [*BUILT_IN, *registered(), *settings.backends])
    ]
    # Starting a runtime takes seconds, so the bare command starts only the default ones and the user's own.
    glanced = set() if specs or setup else set(BUILT_IN).difference(DEFAULT, settings.backends)
    with ThreadPoolExecutor(max(usable_cores(), len(DEFAULT) + 1)) as pool:
        waiting = {build.spec: pool.submit(_state, build, setup, build.spec in glanced) for build in builds}
        states = {spec: state.result() for spec, state in waiting.items()}
    rows: list[tuple[str, ...]] = [
        (spec, state.word, state.details.get("version", ""), state.text) for spec, state in states.items()
    ]
    if not specs:
        rows += [(form, "", "", about) for form, about in FORMS.items()]
    console.table(("backend", "state", "version", ""), rows)
    if any(state.word == "installed" for state in states.values()):
        console.say("`convfuzz backends NAME` starts one that is installed, to show that it works.")
    for spec, state in states.items():
        for name, value in state.details.items():
            if name == "clash":
                console.say(f"warning: {spec}: {value}", "yellow")
            elif value.startswith("no: ") or (specs and name != "version"):
                console.say(f"{spec} {name}: {value}")
    return 2 if specs and any(state.word == "unavailable" for state in states.values()) else 0


def _state(build: BackendSpec, setup: bool, glance: bool) -> _State:
    needs_gpu = build.adapter.endswith("-cuda")
    lacks = ["no NVIDIA driver on this machine"] if needs_gpu and not has_nvidia_driver() else []
    if glance and lacks:
        return _State("unavailable", lacks[0], {})
    try:
        adapter = build.make()
        if glance and not needs_gpu and (version := adapter.installed_version()):
            return _State("installed", adapter.about, {"version": version})
        if setup:
            adapter.setup()
        with closing(Backend(build.spec, adapter)) as backend:
            backend.start()
    except Unavailable as error:
        return _State("unavailable", "; ".join([*lacks, str(error)]), {})
    return _State("ready", adapter.about, backend.details)
