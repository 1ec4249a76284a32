"""What passes between the campaign and the processes that do its work. It is all plain data."""

from dataclasses import dataclass, field, fields
from typing import Literal

from convfuzz.corpus.known import Defect, Description
from convfuzz.harness.execution.packing import pack_case, unpack_case
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.identify.causes import Cause, PendingFailure
from convfuzz.reports.record import Finding, Results


@dataclass
class PackedDefect:
    description: Description
    case: str

    @classmethod
    def of(cls, defect: Defect) -> "PackedDefect":
        description = Description(*(getattr(defect, each.name) for each in fields(Description)))
        return cls(description, pack_case(defect.case))

    def unpacked(self) -> Defect:
        return Defect(**vars(self.description), case=unpack_case(self.case))


@dataclass
class Setup:
    """What every worker needs to know once."""

    options: Options
    defects: list[PackedDefect]


@dataclass
class Hello:
    """A worker's answer to the setup: the backends that started, and why the others did not."""

    names: dict[str, str] = field(default_factory=dict)
    details: dict[str, dict[str, str]] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass
class Item:
    """A stored case. `defect` is the id of the corpus entry that it comes from."""

    source: str
    case: str
    defect: str = ""
    backends: list[str] = field(default_factory=list)
    """The backends to run it on, if not all."""


@dataclass(eq=False)
class WorkUnit:
    """A fuzz unit draws `count` cases as batch `index`; a sweep unit takes `count` of `op` from `index` on."""

    work: Literal["fuzz", "sweep", "replay", "triage"]
    index: int = 0
    count: int = 0
    op: str = ""
    number: int | None = None
    """Its place among the generated units of all shards."""
    items: list[Item] = field(default_factory=list)
    pending: PendingFailure | None = None
    backends: list[str] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    hanging: list[Cause] = field(default_factory=list)
    """Hangs that await triage, without conditions: cases like them are put off."""
    seconds: float | None = None


@dataclass
class Found:
    finding: Finding
    case: str
    cause: Cause | None = None


@dataclass
class UnitResult:
    """What a unit gave. `counts` maps "<backend> <id>" to further failures that a finding explains.

    `extensions` are further conditions under which an existing finding shows.
    """

    results: Results = field(default_factory=Results)
    found: list[Found] = field(default_factory=list)
    extensions: list[Cause] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    pending_failures: list[PendingFailure] = field(default_factory=list)
    digests: str = ""
    """For each generated case that ran, its digest and its geometry's, in hexadecimal."""
    cut_short: bool = False
    """Time ran out, or the run was interrupted, before the unit was done."""
    steps: int = 0
    seconds: float = 0.0
