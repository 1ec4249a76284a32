"""What a backend did with a case, and the kinds of failure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from convfuzz.oracles.model import Array

Status = Literal["ok", "rejected", "unsupported", "crash", "hang", "memory", "resource", "harness_error"]


@dataclass(eq=False, slots=True)
class Output:
    """`values` is None if the backend gives none, and a shape or a size is None if the backend leaves it open."""

    dtype: str
    shape: tuple[int | None, ...] | None
    values: Array | None = None


@dataclass(eq=False, slots=True)
class Outcome:
    status: Status
    outputs: Mapping[str, Output] = field(default_factory=dict)
    message: str = ""
    phase: str = ""
    signal: str = ""
    """How the worker ended, such as "SIGSEGV" or "exit status 1"."""
    stderr: str = ""
    fusions: Mapping[str, bool] = field(default_factory=dict)
    paths: tuple[str, ...] = ()
    """The kernels that ran, each with its pass."""
