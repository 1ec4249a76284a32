"""What lets the reproducer of a user's own backend run on another machine: its source, and its environment."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from convfuzz.harness.worker.loading import place_in_package

from .base import Symptom

_MOST_BYTES = 200_000
"""More than this is a runtime, which its users install."""
_INSTALLED = re.compile(r"/(?:site|dist)-packages/")
_ABSOLUTE = re.compile(r"(?<![\w.~/$})\]])/(?!/)[\w.][^\s:;,'\"()]*")
_SYSTEM_LIBRARY = re.compile(r"(?<![^\s:])(?:/usr)?/lib(?:64)?/(?:[\w-]+-linux-gnu/)?(?=[^/\s:]+(?:[\s:]|$))")


@dataclass(frozen=True)
class Project:
    """The user's own code. Every path but `root` starts from that folder.

    The code is imported as `module`, or else from the file `entry`, with `folders` on the path. An installed module has
    no `entry`. `sources` are the files that a reproducer carries.
    """

    root: Path
    module: str
    entry: str
    folders: Sequence[str]
    sources: Mapping[str, bytes]
    env: Mapping[str, str]
    ahead: bool = False
    """The folders come before installed packages."""

    @property
    def plain_env(self) -> dict[str, str]:
        """The variables that name no place on this machine."""
        return {name: value for name, value in self._env().items() if name not in self.placed_env}

    @property
    def placed_env(self) -> dict[str, str]:
        """The others, with `{root}` and `{home}` for those folders, and `{elsewhere}` for any other."""
        placed = {name: self._without_places(value) for name, value in self._env().items()}
        return {name: value for name, value in placed.items() if value != self._env()[name]}

    def scrubbed(self, symptom: Symptom) -> Symptom:
        """With no absolute path in the runtime's message."""
        message = re.sub(r"\{(?:root|home|elsewhere)\}", "...", self._without_places(symptom.outcome.message))
        return replace(symptom, outcome=replace(symptom.outcome, message=message))

    def _env(self) -> dict[str, str]:
        """The loader finds the system's own libraries by name."""
        env = dict(self.env)
        if "LD_PRELOAD" in env:
            env["LD_PRELOAD"] = _SYSTEM_LIBRARY.sub("", env["LD_PRELOAD"])
        return env

    def _without_places(self, text: str) -> str:
        for name, folder in ("root", str(self.root)), ("home", os.path.expanduser("~")):
            if folder != os.sep:
                text = re.sub(rf"(?<![\w./}}]){re.escape(folder)}(?![\w.-])", f"{{{name}}}", text)
        return _ABSOLUTE.sub(lambda path: f"{{elsewhere}}/{os.path.basename(path[0].rstrip('/'))}", text)


def project_of(source: str, details: Mapping[str, str], env: Mapping[str, str], folders: Sequence[str] = ()) -> Project:
    """`source` and `folders` are what the worker was to load, and `details` say what it found."""
    here = Path.cwd()
    file = Path(os.path.abspath(source if os.path.isabs(source) else details.get("library", source)))
    module = "" if os.path.isabs(source) else source
    if module and (_INSTALLED.search(str(file)) or not file.is_file()):
        return Project(here, module, "", ["."], {}, env)
    top, name = place_in_package(file)
    if module:
        top = file.parents[min(module.count(".") + (file.stem == "__init__"), len(file.parents) - 1)]
    elif details.get("imported as") == name:
        module = name
    root = here if top.is_relative_to(here) else top
    candidates = dict.fromkeys([top if module else file.parent, top, *map(Path, folders), here])
    searched = [each for each in candidates if each.is_relative_to(root) and not _INSTALLED.search(f"{each}/")]
    sources = _sources(file, module, searched)
    return Project(
        root,
        module,
        str(file.relative_to(root)),
        [str(folder.relative_to(root)) for folder in searched],
        {str(path.relative_to(root)): text for path, text in sources.items()},
        env,
        ahead=bool(module) and os.path.isabs(source),
    )


def _sources(file: Path, module: str, folders: Sequence[Path]) -> dict[Path, bytes]:
    """The file, and all that it imports from `folders`, even inside a function. If that is too much, the file alone."""
    sources: dict[Path, bytes] = {}
    waiting = [file, *_files_of(module.split("."), folders)]
    while waiting:
        path = waiting.pop(0)
        if path in sources or path.suffix != ".py":
            continue
        try:
            sources[path] = path.read_bytes()
            waiting += _imported(path, ast.parse(sources[path]), folders)
        except (OSError, SyntaxError, ValueError):
            continue  # The reproducer will say that it could not run, if it needs this file.
        if sum(map(len, sources.values())) > _MOST_BYTES:
            alone = sources.get(file, b"")
            return {file: alone} if 0 < len(alone) <= _MOST_BYTES and "." not in module else {}
    return sources


def _imported(path: Path, tree: ast.Module, folders: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name.split("."), folders)
        elif isinstance(node, ast.ImportFrom):
            starts = path.parents[node.level - 1 : node.level] if node.level else folders
            starts = [start for start in starts if any(map(start.is_relative_to, folders))]
            for alias in node.names:
                yield from _files_of([*filter(None, (node.module or "").split(".")), alias.name], starts)


def _files_of(parts: Sequence[str], folders: Sequence[Path]) -> Iterator[Path]:
    """Those that importing a dotted name runs: each package on the way, and the module."""
    for folder in folders:
        for part in filter(str.isidentifier, parts):
            yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
            folder /= part
