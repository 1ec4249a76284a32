"""How ONNX Runtime is configured: by the user for a build, and by us for each variant."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from convfuzz.harness.adapter import check_keys
from convfuzz.harness.worker.cuda import DEVICE_MEMORY_CAP
from convfuzz.harness.worker.runtime import Unavailable

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

_CUDA_OPTIONS = {"use_tf32": "0", "gpu_mem_limit": str(DEVICE_MEMORY_CAP)}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One variant's session. Without the `arena`, each tensor is its own allocation, which a sanitizer can watch."""

    optimise: bool
    threads: int = 1
    arena: bool = False
    fence: Literal["start", "end"] | None = None
    observes: bool = False
    disabled: tuple[str, ...] = ()
    """Rewrites that the optimiser leaves out."""
    inputs_on: str = ""
    """A device. Otherwise a kernel there sees only the runtime's copy of an input, and a change to that goes unseen."""
    provider_options: Mapping[str, str] = field(default_factory=dict)
    """These override the provider's own."""


@dataclass(frozen=True)
class Provider:
    """The execution provider under test, its options, and the session's configuration entries."""

    name: str
    options: Mapping[str, str]
    session: Mapping[str, str]

    @classmethod
    def configured(cls, default: str, options: Mapping[str, Any]) -> Self:
        """Read a build's options, or raise `Unavailable`. The user's entries override ours."""
        check_keys(options, ("provider", "provider_options", "session"))
        name = options.get("provider", default)
        if not isinstance(name, str):
            raise Unavailable(f"option provider must be a name such as {CUDA}, not {name!r}")
        if not name.endswith("ExecutionProvider"):
            name += "ExecutionProvider"
        ours = _CUDA_OPTIONS if name == CUDA else {}
        session = {} if name == CPU else {"session.disable_cpu_ep_fallback": "1"}
        return cls(name, ours | _entries(options, "provider_options"), session | _entries(options, "session"))

    @property
    def env(self) -> dict[str, str]:
        """For the providers that have no `use_tf32`, such as TensorRT."""
        return {} if self.name in (CPU, CUDA) else {"NVIDIA_TF32_OVERRIDE": "0"}


def _entries(options: Mapping[str, Any], key: str) -> dict[str, str]:
    table = options.get(key, {})
    if not isinstance(table, Mapping):
        raise Unavailable(f"option {key} must be a table of names and values, not {table!r}")
    return _flattened(table, "")


def _flattened(table: Mapping[str, Any], prefix: str) -> dict[str, str]:
    """The runtime's keys hold dots, which TOML turns into nested tables unless they are quoted."""
    entries: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            entries |= _flattened(value, f"{prefix}{key}.")
        else:
            entries[prefix + key] = str(int(value) if isinstance(value, bool) else value)
    return entries
