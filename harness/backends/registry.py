"""From a backend's SPEC to its adapter."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from convfuzz.harness.adapter.base import Adapter, Build
from convfuzz.harness.adapter.environments import interpreter_for
from convfuzz.harness.errors import UsageError, spelled
from convfuzz.harness.options.settings import Settings

BUILT_IN = {
    "ort-cpu": "ort.adapter:OrtCpu",
    "ort-cuda": "ort.adapter:OrtCuda",
    "torch-cpu": "torch.adapter:TorchCpu",
    "torch-cuda": "torch.adapter:TorchCuda",
    "torch-meta": "torch.adapter:TorchMeta",
    "torch-compile": "torch.adapter:TorchCompile",
    "ort-web-wasm": "ort_web.adapter:OrtWebWasm",
    "ort-web-webgl": "ort_web.adapter:OrtWebWebgl",
    "ort-web-webgpu": "ort_web.adapter:OrtWebWebgpu",
    "acl-neon": "acl.adapter:AclNeon",
    "acl-cl": "acl.adapter:AclCl",
    "openvino": "openvino.adapter:OpenVino",
    "onnx-reference": "onnx.adapter:OnnxReference",
    "onnx-shape-inference": "onnx.adapter:OnnxShapeInference",
}
DEFAULT = ("ort-cpu", "torch-cpu")
DEFAULT_IF_WORKING = ("ort-cuda", "torch-cuda")

_ONNX = "onnx"
_ENTRY_POINTS = "convfuzz.backends"
_NVIDIA_DRIVER = ("/dev/nvidiactl", "/proc/driver/nvidia/version", "/dev/dxg")


@dataclass(frozen=True)
class BackendSpec:
    """A resolved SPEC, as plain data that another host can act on. An `optional` one may fail to start."""

    spec: str
    adapter: str
    python: str | None = None
    version: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    optional: bool = False

    @property
    def adapter_class(self) -> type[Adapter]:
        module, name = BUILT_IN.get(self.adapter, "onnx.adapter:OnnxBackend").split(":")
        found: type[Adapter] = getattr(import_module(f".{module}", __package__), name)
        return found

    def sketch(self) -> Adapter:
        """An adapter to ask questions of. Unlike `make`, it builds no environment."""
        return self.adapter_class(Build(self.python, self.version, self.env, self.options))

    def make(self) -> Adapter:
        if self.version and (package := self.adapter_class.package):
            return replace(self, python=interpreter_for(package, self.version)).sketch()
        return self.sketch()


def registered() -> dict[str, str]:
    """The ONNX backend modules that installed packages offer, by name."""
    return {entry.name: entry.value for entry in entry_points(group=_ENTRY_POINTS)}


def has_nvidia_driver() -> bool:
    return any(map(os.path.exists, _NVIDIA_DRIVER))


def resolve(spec: str, settings: Settings, *, local: bool = True) -> BackendSpec:
    """Paths are checked and made absolute if the backend runs on this host, which `local` says."""
    if name := next((name for name in settings.backends if name.casefold() == spec.casefold()), None):
        entry, root = settings.backends[name], settings.file.parent
        with settings.blamed(f"backends.{name}"):
            choice = _parse(entry.spec or name, root, local, ())
            python = _interpreter(entry.python, root, local) if entry.python else choice.python
        return replace(choice, spec=spec, python=python, env=entry.env, options=choice.options | entry.options)
    if spec in settings.backend:
        with settings.blamed("backend"):
            return _parse(spec, settings.file.parent, local, tuple(settings.backends))
    return _parse(spec, Path.cwd(), local, tuple(settings.backends))


def _parse(spec: str, root: Path, local: bool, named: tuple[str, ...]) -> BackendSpec:
    if spec[: len(_ONNX) + 1].lower() == f"{_ONNX}:":
        target = spec[len(_ONNX) + 1 :]
        module, python = (target, "") if target.endswith(".py") or "@" not in target else target.rsplit("@", 1)
        options = {"module": _module(module, root, local)}
        return BackendSpec(spec, _ONNX, _interpreter(python, root, local) if python else None, options=options)
    name, separator, detail = (*re.split("(@|==)", spec, maxsplit=1), "", "")[:3]
    if separator and not detail:
        raise UsageError(f"backend {spec!r} lacks {'an interpreter' if separator == '@' else 'a version'} at its end")
    outside: Mapping[str, str] = {} if name.lower() in BUILT_IN else registered()
    name = spelled(name, [*BUILT_IN, *outside, *named], "backend")
    if name in named and name not in BUILT_IN:
        raise UsageError(f"backend {spec!r}: give the interpreter or version in [tool.convfuzz.backends.{name}]")
    interpreter = _interpreter(detail, root, local) if separator == "@" else None
    if name in BUILT_IN:
        return BackendSpec(spec, name, interpreter, detail.strip() if separator == "==" else None)
    if separator == "==":
        raise UsageError(f"backend {spec!r}: convfuzz cannot install releases of {name}; use {name}@/path/to/python")
    return BackendSpec(spec, _ONNX, interpreter, options={"module": outside[name]})


def _module(module: str, root: Path, local: bool) -> str:
    if not module:
        raise UsageError("backend 'onnx:' lacks a module's name or a file's path")
    if not local or not (module.endswith(".py") or os.sep in module):
        return module
    if not os.path.isfile(path := root / os.path.expanduser(module)):
        raise UsageError(f"backend onnx:{module}: there is no such file")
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
