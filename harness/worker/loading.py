"""Imports a user's module or file in a worker, and reads what its code raises."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from .runtime import Unavailable

_ALIAS = "_backend_under_test"
"""Under its own name, a file called onnx.py or torch.py would replace the library that it wraps."""
_NOT_THE_USERS = re.compile(rf"/(?:site|dist)-packages/|/lib/python3|^<|^{re.escape(str(Path(__file__).parents[1]))}/")
_DECLINING = {"NotImplementedError", "BackendIsNotSupposedToImplementIt", "SkipTest", "RuntimeImplementationError"}


def load(source: str, folders: Sequence[str] = ()) -> ModuleType:
    """`source` is a module's name or a file's absolute path. Installed modules come before those in `folders`."""
    own = [os.path.dirname(source)] if os.path.isabs(source) else []
    sys.path += [*own, *folders, os.getcwd()]
    try:
        return _import_file(Path(source)) if own else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise Unavailable(f"{sys.executable} has no module {source}, nor has the current folder") from None
        place = last_own_frame(error)
        where = f" ({place.filename}, line {place.lineno})" if place else ""
        if isinstance(error, ModuleNotFoundError):
            where += f"; the interpreter is {sys.executable}, and @/path/to/python after the backend names another"
        raise Unavailable(f"importing {source} failed: {type(error).__name__}: {error}{where}") from None


def last_own_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Where it left the user's code, which is neither installed nor convfuzz's."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return next((each for each in frames if not _NOT_THE_USERS.search(each.filename)), None)


def place_in_package(file: Path) -> tuple[Path, str]:
    """The folder from which a file is imported, and the name that it has there."""
    parts = [] if file.stem == "__init__" else [file.stem]
    folder = file.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        parts.insert(0, folder.name)
        folder = folder.parent
    return folder, ".".join(parts)


def _import_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(_ALIAS, file)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[_ALIAS] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except ImportError:
        folder, name = place_in_package(file)
        if folder == file.parent:
            raise
        sys.path.insert(0, str(folder))  # Or an installed release of the package would be tested in its place.
        return importlib.import_module(name)
    return module


def described(module: ModuleType, source: str) -> dict[str, str]:
    package = sys.modules.get(module.__name__.partition(".")[0])
    details = {
        "version": str(getattr(module, "__version__", getattr(package, "__version__", "unknown"))),
        "library": str(getattr(module, "__file__", None) or source),
    }
    if os.path.isabs(source) and module.__name__ != _ALIAS:
        details["imported as"] = module.__name__
    return details


def declined(error: BaseException) -> str:
    """The reason, if this is how a backend says that it does not support a case."""
    kind = type(error)
    if _DECLINING.isdisjoint(base.__name__ for base in kind.__mro__):
        return ""
    return str(error).partition("\n")[0][:120] or kind.__name__
