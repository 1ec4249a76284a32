"""Writing and reading `results.json`."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..corpus.documents import BadInput, quoted, read_json, suggestion
from ..corpus.schema import Mismatch, from_plain, to_plain
from .record import FORMAT, KINDS, Finding, Fixed, Results

FILE_NAME = "results.json"

_FOLDER = re.compile(r"findings/[^./\\\x00-\x1f][^/\\\x00-\x1f]*")
_MASK = re.compile(r"[0-9a-fA-F]+")
_REQUIRED = ("format", "backends", "findings")


def results_text(results: Results) -> str:
    return _laid_out(to_plain(results), levels=3) + "\n"


def read_results(folder_or_file: Path) -> Results:
    path = folder_or_file / FILE_NAME if folder_or_file.is_dir() else folder_or_file
    plain = read_json(path)
    version = plain.get("format") if isinstance(plain, dict) else None
    if type(version) is int and version > FORMAT:
        raise BadInput(f"{path}: has format {version}, and this convfuzz reads format {FORMAT}; upgrade convfuzz")
    for key in _REQUIRED:
        if not isinstance(plain, dict) or key not in plain:
            raise BadInput(f"{path}: does not hold the results of a run: the key {quoted(key)} is missing")
    results = from_plain(Results, plain, str(path))
    for mismatch in _mismatches(results):
        raise mismatch.bad_input(str(path))
    return results


def _laid_out(plain: Any, levels: int, indent: str = "") -> str:
    """Only the outer levels get a line per member: a run rewrites this file often, and coverage is most of it."""
    if not (levels and plain and isinstance(plain, dict | list)):
        return json.dumps(plain, allow_nan=False)
    inner = indent + "  "
    if isinstance(plain, dict):
        brackets, members = "{}", [(f"{json.dumps(key)}: ", value) for key, value in plain.items()]
    else:
        brackets, members = "[]", [("", value) for value in plain]
    lines = ",\n".join(inner + label + _laid_out(value, levels - 1, inner) for label, value in members)
    return f"{brackets[0]}\n{lines}\n{indent}{brackets[1]}"


def _mismatches(results: Results) -> Iterable[Mismatch]:
    if results.format != FORMAT:
        yield Mismatch(f"unknown format {results.format}", "format")
    yield from _unknown_kind(results.fail_on, "fail_on")
    lists: dict[str, Iterable[Finding | Fixed]] = {
        "findings": results.findings,
        "fixed": results.fixed,
        "unseen": results.unseen,
    }
    for name, entries in lists.items():
        for position, entry in enumerate(entries):
            yield from _unknown_kind(entry.kind, name, position, "kind")
    for position, finding in enumerate(results.findings):
        # Merging copies these folders, so a path must not lead anywhere else.
        if not _FOLDER.fullmatch(finding.path):
            yield Mismatch(f"expected findings/<name>, found {quoted(finding.path)}", "findings", position, "path")
        if finding.backend not in results.backends:
            yield Mismatch(f"{quoted(finding.backend)} is not among the backends", "findings", position, "backend")
    for spec, backend in results.backends.items():
        for op, cell in backend.operators.items():
            for feature, mask in cell.pairs.items():
                if not _MASK.fullmatch(mask) or int(mask, 16) >> len(results.features):
                    cause = f"expected a hexadecimal mask of {len(results.features)} bits, found {quoted(mask)}"
                    yield Mismatch(cause, "backends", spec, "operators", op, "pairs", feature)


def _unknown_kind(kind: str, *steps: str | int) -> Iterable[Mismatch]:
    if kind not in KINDS:
        yield Mismatch(f"unknown kind {quoted(kind)}{suggestion(kind, KINDS)}", *steps)
