"""Settings from `[tool.convfuzz]` in the nearest pyproject.toml."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..corpus.documents import BadInput, read_text
from ..corpus.schema import from_plain


@dataclass
class NamedBackend:
    """`spec` is the backend that this one is a build of."""

    spec: str = ""
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Settings:
    """Each is the default of the flag of the same name. Relative paths start from `root`, where the file lies."""

    backend: list[str] = field(default_factory=list)
    op: list[str] = field(default_factory=list)
    only: str | None = None
    cases: int | None = None
    budget: str | None = None
    seed: int | None = None
    workers: int | None = None
    out: str | None = None
    corpus: str | None = None
    fail_on: str | None = None
    backends: dict[str, NamedBackend] = field(default_factory=dict)
    root: str = "."

    def path(self, value: str | None) -> Path | None:
        return None if value is None else Path(self.root) / Path(value).expanduser()


def load_settings(start: Path) -> Settings:
    for folder in (start, *start.parents):
        if (path := folder / "pyproject.toml").is_file():
            try:
                tools = tomllib.loads(read_text(path)).get("tool", {})
            except (ValueError, RecursionError) as error:
                raise BadInput(f"{path}: is not valid TOML: {error}") from None
            if isinstance(tools, dict) and "convfuzz" in tools:
                return _settings(tools["convfuzz"], path)
    return Settings()


def _settings(table: Any, path: Path) -> Settings:
    if isinstance(table, dict):
        table = {key.lower().replace("-", "_"): value for key, value in table.items()} | {"root": str(path.parent)}
        table |= {key: [table[key]] for key in ("backend", "op") if isinstance(table.get(key), str)}
        if type(table.get("budget")) in (int, float):
            table["budget"] = f"{table['budget']}s"
    return from_plain(Settings, table, f"{path}: [tool.convfuzz]", strict=True)
