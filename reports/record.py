"""The results of a run, as `results.json` holds them. Reports read this record and nothing else."""

from dataclasses import dataclass, field
from typing import Literal

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.known import KINDS

FORMAT = 1


@dataclass
class Tally:
    """Cases by result. `unspecified` ones ran and only had to survive; `inconclusive` ones ran out of memory."""

    passed: int = 0
    failed: int = 0
    unspecified: int = 0
    unsupported: int = 0
    inconclusive: int = 0


@dataclass
class Cell:
    """One operator or chain on one backend.

    `features` is keyed by the entries of `Results.features`. `pairs` gives, for each feature, those that were executed
    together with it, as a hexadecimal mask in which bit i stands for `Results.features[i]`.
    """

    total: Tally = field(default_factory=Tally)
    features: dict[str, Tally] = field(default_factory=dict)
    pairs: dict[str, str] = field(default_factory=dict)


@dataclass
class RuleTally:
    """What a backend did with cases that break one rule alone. Keys are error classes, or "unclassified"."""

    rejected: dict[str, int] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    accepted: int = 0
    died: int = 0
    unsupported: int = 0


@dataclass
class Fusion:
    sampled: int = 0
    fired: int = 0


@dataclass
class BackendResults:
    version: str = ""
    executions: int = 0
    rejections: int = 0
    unclassified: int = 0
    name: str = ""
    details: dict[str, str] = field(default_factory=dict)
    """The library file, commit and device that were loaded. `checks`, if present, says what alone is checked."""
    may_idle: bool = False
    """It was not asked for by name, or the cases were the user's own, so judging nothing is no fault."""
    offered: int = 0
    """Generated cases in this backend's share."""
    avoided: int = 0
    """Of those, the ones left out because a known crash or hang explains them."""
    emulated: int = 0
    lost_workers: int = 0
    """Workers killed from outside. Their cases ran again."""
    unsupported: dict[str, int] = field(default_factory=dict)
    variants: dict[str, int] = field(default_factory=dict)
    operators: dict[str, Cell] = field(default_factory=dict)
    rules: dict[str, RuleTally] = field(default_factory=dict)
    fusions: dict[str, Fusion] = field(default_factory=dict)


@dataclass
class Excerpt:
    """Expected beside actual, for a window along `axes` that starts at `origin` and holds the worst element.

    Values are text, so that NaN and 64-bit integers survive JSON. `excess` is each element's error as a fraction of
    the worst, and 0 where it is within tolerance. If the shapes differ it is empty, and each side shows its start.
    """

    output: str
    expected_shape: list[int]
    actual_shape: list[int]
    origin: list[int] = field(default_factory=list)
    expected: list[list[str]] = field(default_factory=list)
    actual: list[list[str]] = field(default_factory=list)
    excess: list[list[float]] = field(default_factory=list)
    axes: list[int] = field(default_factory=list)


@dataclass
class Finding:
    """One defect of one backend. Several builds of a backend may each have a finding with the same id."""

    id: str
    backend: str
    kind: str
    ops: list[str]
    rule: str | None = None
    status: Literal["new", "known"] = "new"
    flaky: bool = False
    count: int = 1
    path: str = ""
    summary: str = ""
    """A sentence that states the conditions which matter."""
    conditions: list[Condition] = field(default_factory=list)
    irrelevant: list[str] = field(default_factory=list)
    """Features that were changed without effect."""
    case: str = ""
    """The smallest failing case, in a line per node and tensor."""
    neighbour: str = ""
    """The nearest input that passes, as a change to that case."""
    expected: str = ""
    """What should have happened, and why."""
    observed: str = ""
    excerpt: Excerpt | None = None
    variants: list[str] = field(default_factory=list)
    passing_variants: list[str] = field(default_factory=list)
    repeats: int = 0
    attempts: int = 0
    """It failed `repeats` times in `attempts` runs, each alone in a fresh worker."""
    shrunk: bool = True
    absurd: bool = False
    """It takes sizes that no real model has."""
    emulated: bool = False
    signal: str = ""
    signature: str = ""
    """What tells one crash from another: its assertion, its sanitizer summary or its kind of signal."""
    stderr: str = ""
    backtrace: list[str] = field(default_factory=list)
    reproducers: dict[str, str] = field(default_factory=dict)
    note: str = ""
    link: str = ""
    found_after: float = 0.0
    """Seconds from the start of the run."""


@dataclass
class Fixed:
    """A defect that the corpus, the baseline build or the previous run has, and that this backend no longer shows."""

    id: str
    backend: str
    kind: str
    ops: list[str]
    summary: str = ""
    link: str = ""
    since: Literal["corpus", "baseline", "previous run"] = "corpus"


@dataclass
class Replay:
    source: str
    backend: str
    result: str
    detail: str = ""


@dataclass
class Divergence:
    """Backends differ where the result is unspecified. `behaviours` says what each did with the smallest example."""

    ops: list[str]
    reason: str
    count: int = 0
    example: str = ""
    size: int = 0
    behaviours: dict[str, str] = field(default_factory=dict)


@dataclass
class Sweep:
    """Every geometry of `op` within `bounds`: `total` of them, of which the three counts were run."""

    op: str
    bounds: dict[str, str]
    total: int
    valid: int = 0
    invalid: int = 0
    unspecified: int = 0


@dataclass
class ModelCheck:
    """What `convfuzz check` made of a model. The maps go from a node's name to the reason."""

    model: str
    nodes: int = 0
    lifted: int = 0
    distinct: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    unspecified: dict[str, str] = field(default_factory=dict)


@dataclass
class Session:
    """One invocation. Merged and resumed results have several."""

    command: str = ""
    started: str = ""
    """ISO 8601, in UTC."""
    seconds: float = 0.0
    seed: int | None = None
    workers: int = 1
    shard: str = ""
    hardware: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    triage_seconds: float = 0.0
    ended: Literal["complete", "interrupted", "unfinished"] = "unfinished"

    @property
    def resumes(self) -> bool:
        """Whether it carries on the session before it."""
        return "--resume" in self.command.split()


@dataclass
class PastRun:
    """An earlier run. `findings` holds "<backend> <id>" for each that it had."""

    started: str
    cases: int
    findings: list[str] = field(default_factory=list)


@dataclass
class Results:
    format: int = FORMAT
    cases: int = 0
    geometries: int = 0
    harness_errors: int = 0
    backends: dict[str, BackendResults] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    replays: list[Replay] = field(default_factory=list)
    fixed: list[Fixed] = field(default_factory=list)
    unseen: list[Fixed] = field(default_factory=list)
    """Findings of the previous run that this one neither met nor put to the test again."""
    operators: list[str] = field(default_factory=list)
    """The operators and chains that were selected, whether or not a case of each ran."""
    features: list[str] = field(default_factory=list)
    """The coverage vocabulary, each entry as "group: value", such as "dtype: float16" or "window: dilated"."""
    unavailable: dict[str, str] = field(default_factory=dict)
    """Default backends that could not start, and why."""
    baseline: str = ""
    fail_on: str = KINDS[-1]
    """The least kind of new finding that fails the run."""
    untriaged: int = 0
    """Failures like some finding in backend, kind, operators and rule, which no finding explains and triage left."""
    divergences: list[Divergence] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)
    model: ModelCheck | None = None
    errors: list[str] = field(default_factory=list)
    """The first few harness errors."""
    warnings: list[str] = field(default_factory=list)
    sessions: list[Session] = field(default_factory=list)
    history: list[PastRun] = field(default_factory=list)
    """Earlier runs, oldest first."""
