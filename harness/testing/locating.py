"""From functions and modules of this process to backends, whose workers import them again by name."""

import os
import sys
import sysconfig
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from convfuzz.harness.backends.fn.options import Options
from convfuzz.harness.backends.fn.worker.finding import name_within
from convfuzz.harness.backends.fn.worker.signatures import NAMES
from convfuzz.harness.options.settings import NamedBackend
from convfuzz.harness.worker.loading import place_in_package

Functions = Callable[..., Any] | Mapping[str, Callable[..., Any]] | ModuleType


def torch_name(function: Callable[..., Any], given: str | None = None) -> str:
    if not callable(function):
        raise TypeError(f"expected a function, not {function!r:.80}")
    own = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    if given is None and (given := name_within(own)) is None:
        raise ValueError(f"the name {own} does not say which function it is; give one of {NAMES}")
    Options.read({"functions": {given: own}})
    return given


def named_backends(given: Functions, caller: Mapping[str, Any]) -> dict[str, NamedBackend]:
    """By the names that a suite's items show. `caller` holds the globals of the module that asks."""
    if isinstance(given, ModuleType):
        return {f"fn:{given.__name__}": _backend(given, {})}
    backends = {}
    for name, function in given.items() if isinstance(given, Mapping) else [(None, given)]:
        name = torch_name(function, name)
        module, attribute = _place_of(function, name, caller)
        backends[f"fn:{module.__name__}.{attribute}"] = _backend(module, {name: attribute})
    return backends


def _place_of(function: Callable[..., Any], name: str, caller: Mapping[str, Any]) -> tuple[ModuleType, str]:
    """Its own module if that holds it, or else the caller's."""
    for module_name in getattr(function, "__module__", None), caller.get("__name__"):
        module = sys.modules.get(module_name or "")
        attributes = [key for key, value in vars(module).items() if value is function] if module else []
        if module and attributes:
            return module, name if name in attributes else attributes[0]
    raise ValueError(
        f"a worker process cannot import {function!r:.80}; assign it to a name at the top level of a module, "
        "or test it in this process with call_function"
    )


def _backend(module: ModuleType, functions: Mapping[str, str]) -> NamedBackend:
    """A package's module goes by its name, so that it is imported once. Any other of the user's goes by its file."""
    source, file = module.__name__, getattr(module, "__file__", None) or ""
    if file.endswith(".py") and not _is_installed(file):
        folder, name = place_in_package(Path(file))
        if folder == Path(file).parent or name != module.__name__:
            source = file
    elif source == "__main__":
        raise ValueError("a worker process cannot import a function of an interactive session; put it in a file")
    folders = [os.path.abspath(folder) for folder in sys.path if os.path.isdir(folder) and not _is_installed(folder)]
    return NamedBackend(f"fn:{source}", options={"functions": functions, "folders": folders})


def _is_installed(path: str) -> bool:
    return any(Path(path).is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))
