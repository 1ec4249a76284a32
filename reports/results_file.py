"""Writing and reading `results.json`."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from convfuzz.corpus.formats.documents import read_json
from convfuzz.corpus.formats.errors import Mismatch, quoted
from convfuzz.corpus.formats.schema import check_format, from_plain, to_plain
from convfuzz.corpus.formats.spelling import spelled
from convfuzz.corpus.severity import KINDS, SEVERITIES, THRESHOLDS

from .causes import regroup
from .record import FORMAT, Finding, Fixed, Results

FILE_NAME = "results.json"

_FOLDER = re.compile(r"findings/[^./\\\x00-\x1f][^/\\\x00-\x1f]*")
_MASK = re.compile(r"[0-9a-fA-F]+")
_REQUIRED = ("format", "backends", "findings")


def results_text(results: Results) -> str:
    return _laid_out(to_plain(results), levels=3) + "\n"


def results_path(run: Path) -> Path:
    """A run is named by its output folder, or by its results file, whatever that is called."""
    return run / FILE_NAME if os.path.isdir(run) else run


def read_results(run: Path) -> Results:
    plain = read_json(path := results_path(run))
    try:
        check_format(plain, FORMAT)
        for key in _REQUIRED:
            if not isinstance(plain, dict) or key not in plain:
                raise Mismatch(f"does not hold the results of a run: the key {quoted(key)} is missing")
        results = from_plain(Results, plain, str(path))
        _check(results)
    except Mismatch as mismatch:
        raise mismatch.bad_input(str(path)) from None
    regroup(results)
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


def _check(results: Results) -> None:
    results.fail_on = spelled(results.fail_on, THRESHOLDS, "kind or severity", "fail_on")
    lists: dict[str, Iterable[Finding | Fixed]] = {
        "findings": results.findings,
        "fixed": results.fixed,
        "unseen": results.unseen,
    }
    for name, entries in lists.items():
        for position, entry in enumerate(entries):
            entry.kind = spelled(entry.kind, KINDS, "kind", name, position, "kind")
            if entry.severity:
                entry.severity = spelled(entry.severity, SEVERITIES, "severity", name, position, "severity")
    for position, finding in enumerate(results.findings):
        # Merging copies these folders, so a path must not lead anywhere else.
        if not _FOLDER.fullmatch(finding.path):
            raise Mismatch(f"expected findings/<name>, found {quoted(finding.path)}", "findings", position, "path")
        if finding.backend not in results.backends:
            raise Mismatch(f"{quoted(finding.backend)} is not among the backends", "findings", position, "backend")
    for spec, backend in results.backends.items():
        for op, cell in backend.operators.items():
            for feature, mask in cell.pairs.items():
                if not _MASK.fullmatch(mask) or int(mask, 16) >> len(results.features):
                    cause = f"expected a hexadecimal mask of {len(results.features)} bits, found {quoted(mask)}"
                    raise Mismatch(cause, "backends", spec, "operators", op, "pairs", feature)
