"""From the SPECs that a user names to the backends of a run."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from convfuzz.harness.adapter.cuda import has_nvidia_driver
from convfuzz.harness.backends.registry import (
    BUILT_IN,
    DEFAULT,
    DEFAULT_IF_WORKING,
    FORMS,
    OF_A_MODULE,
    BackendSpec,
    registered,
)
from convfuzz.harness.errors import UsageError, spelled

from .declaring import checked
from .settings import Settings

_ONNX = "onnx"
_NO_DRIVER = "this machine has no NVIDIA driver"
_CUDA = "cuda"
"""Stands for those CUDA backends that work, unless the user has a backend of that name."""


@dataclass(frozen=True)
class Lineup:
    """The backends of a run. `absent` holds default ones that cannot work on this machine, and why."""

    backends: list[BackendSpec]
    baseline: str = ""
    by_default: bool = False
    absent: dict[str, str] = field(default_factory=dict)


def line_up(specs: Sequence[str], baseline: str | None, settings: Settings, *, local: bool = True) -> Lineup:
    asked = specs or settings.backend
    named = [spec for spec in asked if not _means_all_cuda(spec, settings)]
    backends: list[BackendSpec] = []
    for spec in named if asked else DEFAULT:
        backend = resolve(spec, settings, local=local)
        if not any(_is_same(backend, other) for other in backends):
            backends.append(backend)
    absent = {}
    if not asked or len(named) < len(asked):
        others = [name for name in DEFAULT_IF_WORKING if name not in (baseline, *map(str.casefold, named))]
        if has_nvidia_driver() or not local:
            backends += [BackendSpec(name, name, optional=True) for name in others]
        elif backends:
            absent = dict.fromkeys(others, _NO_DRIVER)
        else:
            raise UsageError(f"no CUDA backend can start: {_NO_DRIVER}")
    if baseline:
        if any(backend.spec == baseline for backend in backends):
            raise UsageError(
                f"the baseline {baseline} is also the build under test; name the other build with --backend"
            )
        backends.append(resolve(baseline, settings, local=local))
    return Lineup(backends, baseline or "", not asked, absent)


def _means_all_cuda(spec: str, settings: Settings) -> bool:
    return spec.casefold() == _CUDA and _CUDA not in map(str.casefold, [*settings.backends, *registered()])


def _is_same(one: BackendSpec, other: BackendSpec) -> bool:
    return one.spec.casefold() == other.spec.casefold() and replace(one, spec=other.spec) == other


def resolve(spec: str, settings: Settings, *, local: bool = True) -> BackendSpec:
    """Paths are checked and made absolute if the backend runs on this host, which `local` says."""
    if name := next((name for name in settings.backends if name.casefold() == spec.casefold()), None):
        entry, root = settings.backends[name], settings.file.parent
        with settings.blamed(f"backends.{name}"):
            backend = _parse(entry.spec or name, root, local, ())
            python = _interpreter(entry.python, root, local) if entry.python else backend.python
        return replace(
            backend,
            spec=spec,
            python=python,
            env=entry.env,
            options=backend.options | entry.options,
            supports=checked(entry.supports).to_plain(),
        )
    if spec in settings.backend:
        with settings.blamed("backend"):
            return _parse(spec, settings.file.parent, local, tuple(settings.backends))
    return _parse(spec, Path.cwd(), local, tuple(settings.backends))


def _parse(spec: str, root: Path, local: bool, named: tuple[str, ...]) -> BackendSpec:
    prefix, colon, target = spec.partition(":")
    if colon and (prefix := prefix.lower()) in OF_A_MODULE:
        module, python = (target, "") if target.endswith(".py") or "@" not in target else target.rsplit("@", 1)
        options = {"module": _module(prefix, module, root, local)}
        return BackendSpec(spec, prefix, _interpreter(python, root, local) if python else None, options=options)
    name, separator, detail = (*re.split("(@|==)", spec, maxsplit=1), "", "")[:3]
    if separator and not detail:
        raise UsageError(f"backend {spec!r} lacks {'an interpreter' if separator == '@' else 'a version'} at its end")
    outside: Mapping[str, str] = {} if name.lower() in BUILT_IN else registered()
    try:
        name = spelled(name, [*BUILT_IN, *outside, *named], "backend")
    except UsageError as error:
        if name.endswith(".py") and not colon:
            raise UsageError(f"backend {spec!r}: write fn:{spec} for functions, or onnx:{spec} for a runtime") from None
        forms = ", ".join(FORMS)
        raise UsageError(f"{error}{'' if str(error).endswith('?') else '.'} A backend may also be {forms}") from None
    if name in named and name not in BUILT_IN:
        raise UsageError(f"backend {spec!r}: give the interpreter or version in [tool.convfuzz.backends.{name}]")
    interpreter = _interpreter(detail, root, local) if separator == "@" else None
    if name in BUILT_IN:
        return BackendSpec(spec, name, interpreter, detail.strip() if separator == "==" else None)
    if separator == "==":
        raise UsageError(f"backend {spec!r}: convfuzz cannot install releases of {name}; use {name}@/path/to/python")
    return BackendSpec(spec, _ONNX, interpreter, options={"module": outside[name]})


def _module(prefix: str, module: str, root: Path, local: bool) -> str:
    if not module:
        raise UsageError(f"backend '{prefix}:' lacks a module's name or a file's path")
    if not local or not (module.endswith(".py") or os.sep in module):
        return module
    if not os.path.isfile(path := root / os.path.expanduser(module)):
        raise UsageError(f"backend {prefix}:{module}: there is no such file")
    return str(path.absolute())


def _interpreter(python: str, root: Path, local: bool) -> str:
    if not local:
        return python
    # Not resolved: a virtual environment's interpreter is a link, and is known by where the link lies.
    path = root / os.path.expanduser(python)
    if os.path.exists(path / "bin" / "python"):
        path = path / "bin" / "python"
    if found := shutil.which(path.absolute()) or (os.sep not in python and shutil.which(python)):
        return str(found)
    raise UsageError(f"there is no interpreter at {python}")
