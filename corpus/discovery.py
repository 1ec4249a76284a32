"""Finding the saved cases under the paths that a user names."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from convfuzz.oracles.model import Array, Case

from .formats.case_file import read_case
from .formats.documents import unreadable, visible_children
from .formats.errors import BadInput
from .onnx.folder import DATA_SET, MODEL, read_test_data

CASE_FILE = "case.json"
_RESULTS = "results.json"
_REPORT = "report.md"


@dataclass(frozen=True, eq=False)
class Stored:
    """`source` is the case's file or its own folder. `outputs` are those saved beside it, which nobody has checked."""

    source: str
    case: Case
    outputs: Mapping[str, Array] = field(default_factory=dict)


def find_cases(paths: Iterable[str | os.PathLike[str]], *, skip: Path | None = None) -> Iterator[Stored | BadInput]:
    """Each path's cases in order of name, read as they are asked for. Each file that cannot be used gives one error.

    The folder `skip` is not searched.
    """
    for given in paths:
        path = os.fspath(given)
        empty = True
        for found in _under(path, skip):
            empty = False
            yield found
        if empty:
            yield BadInput(f"{path}: holds no case: expected case files (*.json), findings or ONNX test data")


def _under(path: str, skip: Path | None) -> Iterator[Stored | BadInput]:
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        yield unreadable(Path(path), error)
        return
    if os.path.basename(path).lower() == _RESULTS:
        yield BadInput(f"{path}: holds a run's results, not a case; name its folder to replay the findings")
    else:
        yield from _walk(path, skip)


def _walk(root: str, skip: Path | None) -> Iterator[Stored | BadInput]:
    seen = {os.path.realpath(skip)} if skip else set()
    # Each entry is a path, and the source to report if it is a file.
    pending = [(root, root)]
    while pending:
        path, source = pending.pop()
        if not os.path.isdir(path):
            yield from _read(path, source)
        elif (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            try:
                pending += reversed(_entries(path))
            except BadInput as problem:
                yield problem


def _entries(folder: str) -> list[tuple[str, str]]:
    names = [child.name for child in visible_children(Path(folder))]
    lowered = {name.lower() for name in names}
    own = next((wanted for wanted in (CASE_FILE, MODEL) if wanted in lowered), None)
    models = [name for name in lowered if name.endswith(".onnx")]
    has_data = any(map(DATA_SET.fullmatch, names))
    if own is None and has_data:
        if not models:
            raise BadInput(f"{folder}: has test data but no {MODEL}")
        own = models[0] if len(models) == 1 else None
    is_finding = own == CASE_FILE and _REPORT in lowered
    is_test_data = has_data and own not in (None, CASE_FILE)
    entries = []
    for name in names:
        path, lower = os.path.join(folder, name), name.lower()
        if lower == own:
            entries.append((path, folder))
        elif is_finding or lower == _RESULTS or DATA_SET.fullmatch(name):
            continue
        elif lower.endswith(".onnx"):
            # Beside a case file the model is the same case, and beside `model.onnx` a by-product of running it.
            if own is None:
                entries.append((path, path))
        elif (lower.endswith(".json") and not is_test_data) or os.path.isdir(path):
            entries.append((path, path))
    return entries


def _read(path: str, source: str) -> Iterator[Stored | BadInput]:
    if path.lower().endswith(".onnx"):
        # Only the first case goes by `source`; later ones go by their data set.
        for found in read_test_data(Path(path)):
            if isinstance(found, BadInput):
                yield found
            else:
                yield Stored(source or os.path.join(os.path.dirname(path), found.name), found.case, found.outputs)
                source = ""
        return
    try:
        case = read_case(Path(path))
    except BadInput as problem:
        yield problem
    else:
        yield Stored(source, case)
