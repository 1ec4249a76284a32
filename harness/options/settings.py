"""Settings from `[tool.convfuzz]` in the nearest pyproject.toml."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from convfuzz.corpus.formats.documents import read_toml
from convfuzz.corpus.formats.errors import Mismatch
from convfuzz.corpus.formats.schema import AnyCase, Boolean, Closed, DictOf, Integer, ListOf, check_format, from_plain
from convfuzz.corpus.severity import THRESHOLDS
from convfuzz.harness.adapter.processor import usable_cores
from convfuzz.harness.errors import UsageError, spelled

from .declaring import checked, declared_by
from .flags import SUPPORT

FORMAT = 1

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


@dataclass
class NamedBackend:
    """`spec` is the backend that this one is a build of."""

    spec: str = ""
    python: str | None = None
    env: DictOf[str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    supports: dict[str, Any] = field(default_factory=dict)


@dataclass
class Settings:
    """Each is the default of the flag of the same name. `file` is where they were read."""

    backend: ListOf[str] = field(default_factory=list)
    op: ListOf[str] = field(default_factory=list)
    only: AnyCase[Literal["valid", "adversarial"]] | None = None
    dtype: Any = None
    rank: Any = None
    opset: Any = None
    pad_mode: Any = None
    without: Any = None
    symmetric_pads: Boolean | None = None
    finite: Boolean | None = None
    ordinary_sizes: Boolean | None = None
    like: ListOf[str] = field(default_factory=list)
    dim: ListOf[str] = field(default_factory=list)
    cases: Integer | None = None
    budget: str | None = None
    seed: Integer | None = None
    workers: Integer | None = None
    out: str | None = None
    corpus: str | None = None
    fail_on: str | None = None
    backends: DictOf[Closed[NamedBackend]] = field(default_factory=dict)
    format: Integer = FORMAT
    file: Path = field(default=Path("pyproject.toml"), init=False)

    def path(self, value: str | None) -> Path | None:
        return self.file.parent / os.path.expanduser(value) if value else None

    @contextmanager
    def blamed(self, key: str) -> Iterator[None]:
        """A usage error inside comes from the setting `key`, and names the file."""
        try:
            yield
        except UsageError as error:
            raise UsageError(f"{self.file}: [tool.convfuzz]: {key}: {error}") from None


def load_settings(start: Path) -> Settings:
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        if not os.path.isfile(path):
            continue
        tools = read_toml(path).get("tool")
        if not isinstance(tools, dict):
            continue
        for name, table in tools.items():
            if name.lower() == "convfuzz":
                return _settings(table, path)
    return Settings()


def seconds_of(budget: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d*)?|\.\d+)\s*(s|m|min|h|)", budget.strip().lower())
    if not found or not float(found[1]):
        raise UsageError(f"--budget takes a time such as 300s, 10m or 2h, not {budget!r}")
    return float(found[1]) * _UNITS[found[2]]


def sizes_of(dims: Iterable[str]) -> dict[str, int]:
    sizes = {}
    for entry in dims:
        if not (found := re.fullmatch(r"(.+)=\s*(\d{1,18})", entry)):
            raise UsageError(f"--dim takes NAME=SIZE, such as batch=1, not {entry!r}")
        sizes[found[1].strip()] = int(found[2])
    return sizes


def check_number(flag: str, number: int | None) -> None:
    # Each worker holds its own runtimes, so a count of cases given to -n would exhaust the machine.
    ranges = {"cases": (1, 10**12), "seed": (0, 2**64 - 1), "workers": (1, max(64, 2 * usable_cores()))}
    least, most = ranges[flag]
    if number is not None and not least <= number <= most:
        raise UsageError(f"--{flag} must be from {least} to {most:,}, not {number}")


def _settings(table: Any, path: Path) -> Settings:
    where = f"{path}: [tool.convfuzz]"
    try:
        check_format(table, FORMAT)
    except Mismatch as mismatch:
        raise mismatch.bad_input(where) from None
    if isinstance(table, dict):
        table = {key: _in_full(key.lower(), value) for key, value in table.items()}
    settings = from_plain(Closed[Settings], table, where)
    settings.file = path
    _check(settings)
    return settings


def _in_full(key: str, value: Any) -> Any:
    """One name may stand for a list, and a number for seconds."""
    if key in ("backend", "op", "like", "dim") and isinstance(value, str):
        return [value]
    if key == "budget" and type(value) in (int, float):
        return f"{value}s"
    return value


def _check(settings: Settings) -> None:
    for key in "cases", "seed", "workers":
        with settings.blamed(key):
            check_number(key, getattr(settings, key))
    if settings.budget is not None:
        with settings.blamed("budget"):
            seconds_of(settings.budget)
            if settings.cases:
                raise UsageError("give cases or budget, not both")
    with settings.blamed("dim"):
        sizes_of(settings.dim)
    if settings.fail_on is not None:
        with settings.blamed("fail-on"):
            spelled(settings.fail_on, THRESHOLDS, "kind or severity")
    for key in SUPPORT:
        with settings.blamed(key.replace("_", "-")):
            declared_by(key, getattr(settings, key))
    for name, backend in settings.backends.items():
        with settings.blamed(f"backends.{name}.supports"):
            checked(backend.supports)
        with settings.blamed(f"backends.{name}.options"):
            try:
                json.dumps(backend.options, allow_nan=False)
            except (TypeError, ValueError):
                raise UsageError("a date, a time, inf or nan must be in quotes") from None
