"""What passes between the campaign and the processes that do its work. It is all plain data."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal
from zlib import crc32

from convfuzz.corpus.known import Defect, Description
from convfuzz.harness.execution.packing import pack_case, unpack_case
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.findings import Found
from convfuzz.harness.triage.identify.fingerprint import Fingerprint
from convfuzz.harness.triage.identify.pending import PendingFailure
from convfuzz.reports.record import Results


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
    limits: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass
class Item:
    """A stored case. `origin` is the id of the corpus entry or the earlier finding that it comes from."""

    source: str
    case: str
    origin: str = ""
    backends: list[str] = field(default_factory=list)
    """The backends to run it on, if not all."""
    is_own_entry: bool = False
    """It is an entry of the user's corpus, so if it passes, a defect that the user had is fixed."""
    is_entry: bool = False
    is_layer: bool = False
    """It is one of a checked model's many layers, at its true size."""


@dataclass
class Forecast:
    """How often the cases that have all that a known hang or crash needs did fail so."""

    runs: int = 0
    failures: int = 0


@dataclass(frozen=True)
class UnexplainedHang:
    """One that awaits triage. `severity` is that of its case as drawn."""

    backend: str
    ops: tuple[str, ...]
    rule: str
    severity: str


@dataclass(frozen=True)
class Parent:
    """A case to mutate, and the variant under which it reached a kernel path. `cost` is in small passing cases."""

    case: str
    variant: str = ""
    cost: float = 1.0
    corners: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"{crc32(self.case.encode()):x}"

    def __deepcopy__(self, memo: object) -> "Parent":
        """It is frozen, and a checkpoint would copy thousands."""
        return self


@dataclass
class Brood:
    """`size` mutants of one parent, aimed at a `path` of a `backend` if it names one."""

    parent: Parent
    seed: str
    size: int
    backend: str = ""
    path: str = ""
    breeds: bool = True
    """They may become parents."""
    corners: tuple[str, ...] = ()
    """Those that they may be sent into, or out of."""
    kept: tuple[str, ...] = ()
    """Those in which they stay as the parent is."""
    spared: tuple[str, ...] = ()
    """The further variants that they seldom take, because those lead to paths that have had enough."""


@dataclass
class PathRecord:
    """The valid `cases` that reached a kernel path. Of the `mutants` aimed at it, `hits` did, at a `cost` for all."""

    cases: int = 0
    convolutions: int = 0
    """The cases that hold one."""
    minor: int = 0
    """Those that hold a minor operator."""
    corners: dict[str, int] = field(default_factory=dict)
    """The cases in each."""
    generated: bool = False
    """Its code is generated for each geometry."""
    fresh: int = 0
    """The cases that are no mutants."""
    further_runs: dict[str, float] = field(default_factory=dict)
    """The latest runs of its mutants under each variant. Those in `useful_runs` reached a path that was not full."""
    useful_runs: dict[str, float] = field(default_factory=dict)
    mutants: int = 0
    hits: int = 0
    cost: float = 0.0
    broods: int = 0
    parents: list[Parent] = field(default_factory=list)
    strays: dict[str, int] = field(default_factory=dict)
    """By their parent's key, the mutants that reached other paths."""


@dataclass(eq=False)
class WorkUnit:
    """A sweep unit takes `count` cases of `op` from `index` on.

    A fuzz unit runs `count` cases: its `broods`, `layers` of real networks, and batch `index` for the rest. It may
    have further `adversarial` ones beyond that count. One that `opens` a run starts no lower instruction set.
    """

    work: Literal["fuzz", "sweep", "replay", "triage"]
    index: int = 0
    count: int = 0
    op: str = ""
    number: int | None = None
    """Its place among the generated units of all shards."""
    broods: list[Brood] = field(default_factory=list)
    full: dict[str, list[str]] = field(default_factory=dict)
    """By backend, the paths that are far enough ahead to be worth no further run of a mutant."""
    layers: int = 0
    adversarial: int = 0
    opens: bool = False
    items: list[Item] = field(default_factory=list)
    pending: list[PendingFailure] = field(default_factory=list)
    backends: list[str] = field(default_factory=list)
    known: list[Fingerprint] = field(default_factory=list)
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    hanging: list[UnexplainedHang] = field(default_factory=list)
    """Cases like these are put off."""
    seconds: float | None = None

    @property
    def mutants(self) -> int:
        return sum(brood.size for brood in self.broods)


@dataclass
class Sighting:
    """A failure that a finding explains. `source` names the replayed case."""

    backend: str
    finding: str
    kind: str
    source: str = ""


@dataclass
class UnitResult:
    results: Results = field(default_factory=Results)
    found: list[Found] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    pending: list[PendingFailure] = field(default_factory=list)
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    """By "<backend> <finding>"."""
    paths: dict[str, dict[str, PathRecord]] = field(default_factory=dict)
    """By backend, then by path."""
    digests: str = ""
    """For each generated case that ran, its digest and its geometry's, in hexadecimal."""
    cut_short: bool = False
    """Time ran out, or the run was interrupted, before the unit was done."""
    log: str = ""
    steps: int = 0
    seconds: float = 0.0
