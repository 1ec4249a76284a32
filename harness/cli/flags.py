"""The flags that all campaigns share, as they were typed."""

from pathlib import Path
from typing import NamedTuple


class Flags(NamedTuple):
    backends: list[str] | None
    workers: int | None
    out: Path | None
    corpora: list[Path] | None
    no_corpus: bool
    fail_on: str | None
    baseline: str | None = None
    hosts: list[str] | None = None
    ops: list[str] | None = None
    shard: str | None = None
    resume: bool = False
    previous: Path | None = None
