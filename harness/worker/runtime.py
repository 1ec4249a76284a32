"""What a worker module offers, and how it says what happened.

A worker module imports its runtime at the top, which happens once, and defines `start(options) -> Runtime`, which
runs in each forked worker. So threads and devices belong in `start`. An optional `preload(options)` runs once, before
any fork, for imports that depend on the options and for warming up. Any exception other than those below is a
harness error: wrap only the library's own call when you raise `Rejected`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from .wire import Typed

MAX_OUTPUT_BYTES = 64 << 20
"""Larger outputs travel as their type and shape alone."""


class Reply(NamedTuple):
    """A run's outputs.

    `shapes` holds, as `(dtype, shape)`, the outputs that have no values; a size or a whole shape that the runtime
    leaves open is None. `fusions` says, for each rewrite that was watched for, whether it fired. `paths` names
    the kernels that ran.
    """

    outputs: Mapping[str, Typed]
    shapes: Mapping[str, tuple[str, Any]] = {}
    fusions: Mapping[str, bool] = {}
    paths: Sequence[str] = ()


class Runtime(Protocol):
    def describe(self) -> dict[str, str]:
        """`version`, and what else tells this build from another: `library`, `commit`, `device`."""

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        """Run one request. `arrays` are read-only, and shared by the request's variants."""


class TakesValueSets(Protocol):
    """The runtime of an adapter that `takes_values_for` some tensor."""

    def run_each(
        self, job: Mapping[str, Any], sets: Sequence[Mapping[str, Typed]], variant: str
    ) -> Iterable[Mapping[str, Typed]]:
        """Prepare the kernels once, and give the outputs of a first forward pass for each of these sets of arrays."""


class Stopped(Exception):
    """A run that gave no outputs. `replace` asks for a fresh worker, because this one can no longer be trusted."""

    status = "harness_error"
    paths: Sequence[str] = ()

    def __init__(self, message: str, *, phase: str = "", replace: bool = False) -> None:
        super().__init__(message)
        self.phase = phase
        self.replace = replace


class Rejected(Stopped):
    """The library refused the input. Start the message with the native exception's type."""

    status = "rejected"


class Unsupported(Stopped):
    """The backend cannot be asked this, or has no kernel for it. The message is a reason that many cases share."""

    status = "unsupported"


class Exhausted(Stopped):
    """The library ran out of memory."""

    status = "resource"


class MemoryFault(Stopped):
    """The library wrote outside its tensors, left output unwritten or changed an input."""

    status = "memory"


class DeviceFault(Stopped):
    """The device or its context died, though the process lives."""

    status = "crash"


class Unavailable(Exception):
    """The backend cannot start here. The message says what is missing and how to get it."""
