"""Addresses within the HTML report. They stay the same from run to run."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import urlencode

from .record import Results
from .text import printable


def anchor(prefix: str, backend: str, id: str) -> str:
    """The element id of a cause or a finding."""
    return f"{prefix}-{_on_backend(backend, id)}"


def names(backend: str, ids: Iterable[str]) -> str:
    """What a link may call an element with these ids, after its prefix: each with the backend, and alone."""
    return " ".join(sorted({name for id in ids for name in (_on_backend(backend, id), _escaped(id))}))


def former_findings(results: Results) -> dict[tuple[str, str], list[str]]:
    """The ids of the fixed and unseen findings, by backend and cause. Links to them lead to that cause."""
    current = {(cause.backend, alias): cause.id for cause in results.causes for alias in cause.aliases}
    ids = defaultdict(list)
    for entry in *results.fixed, *results.unseen:
        cause = current.get((entry.backend, entry.cause), entry.cause)
        ids[entry.backend, cause].append(entry.id)
    return dict(ids)


def view(section: str, **query: str) -> str:
    return f"#{section}?{urlencode({key: printable(value) for key, value in query.items()})}"


def _on_backend(backend: str, id: str) -> str:
    return _escaped(f"{backend}-{id.removeprefix(backend + '-')}")


def _escaped(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]", lambda match: f"_{ord(match[0]):x}_", name)
