"""The results of a run, as `results.json` holds them. Reports read this record and nothing else."""

from dataclasses import dataclass, field
from operator import not_
from typing import Annotated, Literal

from pydantic import Field

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.formats.schema import AnyCase, Boolean, DictOf, IfPresent, Integer, ListOf, Number
from convfuzz.corpus.severity import KINDS

FORMAT = 1

Since = Literal["corpus", "baseline", "previous run"]


@dataclass
class Tally:
    """Cases by result.

    `unspecified` ones ran and only had to survive. `inconclusive` ones ran out of memory, or had too loose a tolerance.
    """

    passed: Integer = 0
    failed: Integer = 0
    unspecified: Integer = 0
    unsupported: Integer = 0
    inconclusive: Integer = 0

    @property
    def judged(self) -> int:
        return self.passed + self.failed + self.unspecified

    @property
    def offered(self) -> int:
        return self.judged + self.unsupported + self.inconclusive

    def add(self, other: "Tally") -> None:
        self.passed += other.passed
        self.failed += other.failed
        self.unspecified += other.unspecified
        self.unsupported += other.unsupported
        self.inconclusive += other.inconclusive


@dataclass
class Cell:
    """One operator or chain on one backend.

    `features` is keyed by the entries of `Results.features`. `pairs` gives, for each feature, those that were executed
    together with it, as a hexadecimal mask in which bit i stands for `Results.features[i]`.
    """

    total: Tally = field(default_factory=Tally)
    features: DictOf[Tally] = field(default_factory=dict)
    pairs: DictOf[str] = field(default_factory=dict)
    starved: Integer = 0
    """The inconclusive cases that are too small to need much memory."""


@dataclass
class RuleTally:
    """What a backend did with cases that break one rule alone. Keys are error classes, or "unclassified"."""

    rejected: DictOf[Integer] = field(default_factory=dict)
    messages: DictOf[str] = field(default_factory=dict)
    accepted: Integer = 0
    died: Integer = 0
    unsupported: Integer = 0


@dataclass
class Fusion:
    sampled: Integer = 0
    fired: Integer = 0


@dataclass
class Extension:
    """Input that the specification forbids and the runtime takes on purpose. `evidence` says where it says so."""

    evidence: str = ""
    count: Integer = 0


@dataclass
class LeftOut:
    """What a backend's declaration of support kept from it."""

    features: ListOf[str] = field(default_factory=list)
    by_operator: DictOf[str] = field(default_factory=dict)
    operators: ListOf[str] = field(default_factory=list)
    """Those of the run, and the chains, of which it takes no case."""
    cases: DictOf[Integer] = field(default_factory=dict)
    """By reason, those that came its way all the same: stored ones, and those that were drawn for others."""


@dataclass
class BackendResults:
    version: str = ""
    executions: Integer = 0
    rejections: Integer = 0
    unclassified: Integer = 0
    name: str = ""
    details: DictOf[str] = field(default_factory=dict)
    """The library file, commit and device that were loaded. `checks`, if present, says what alone is checked."""
    may_idle: Boolean = False
    """It was not asked for by name, so judging nothing is no fault."""
    offered: Integer = 0
    """Generated cases in this backend's share."""
    avoided: Integer = 0
    """Of those, the ones left out because they were likely to meet a known hang or crash."""
    emulated: Integer = 0
    too_loose: Integer = 0
    """Valid cases that are inconclusive, because their tolerance would also pass a wrong result."""
    lost_workers: Integer = 0
    """Workers killed from outside. Their cases ran again."""
    unsupported: DictOf[Integer] = field(default_factory=dict)
    variants: DictOf[Integer] = field(default_factory=dict)
    paths: DictOf[Integer] = field(default_factory=dict)
    """Executions by the kernel that ran."""
    failed_paths: DictOf[Integer] = field(default_factory=dict)
    """Those of them that failed, by the kernels that can be at fault."""
    operators: DictOf[Cell] = field(default_factory=dict)
    rules: DictOf[RuleTally] = field(default_factory=dict)
    fusions: DictOf[Fusion] = field(default_factory=dict)
    extensions: DictOf[Extension] = field(default_factory=dict)
    left_out: IfPresent[LeftOut | None] = None


@dataclass
class Excerpt:
    """Expected beside actual, for a window along `axes` that starts at `origin` and holds the worst element.

    Values are text, so that NaN and 64-bit integers survive JSON. `excess` is each element's error as a fraction of
    the worst, and 0 where it is within tolerance. If the shapes differ it is empty, and each side shows its start.
    """

    output: str
    expected_shape: ListOf[Integer]
    actual_shape: ListOf[Integer]
    origin: ListOf[Integer] = field(default_factory=list)
    expected: ListOf[ListOf[str]] = field(default_factory=list)
    actual: ListOf[ListOf[str]] = field(default_factory=list)
    excess: ListOf[ListOf[Number]] = field(default_factory=list)
    axes: ListOf[Integer] = field(default_factory=list)


@dataclass
class Quotation:
    """A sentence of ONNX's specification of that `version` of an operator. `part` is empty for its main text."""

    text: str
    op: str
    version: Integer
    part: str = ""


@dataclass
class Finding:
    """One symptom of a cause. Several builds of a backend may each have a finding with the same id."""

    id: str
    backend: str
    kind: str
    ops: ListOf[str]
    rule: str | None = None
    status: AnyCase[Literal["new", "known"]] = "new"
    flaky: Boolean = False
    count: Integer = 1
    path: str = ""
    summary: str = ""
    """Its title."""
    conditions: ListOf[Condition] = field(default_factory=list)
    irrelevant: ListOf[str] = field(default_factory=list)
    """Only results of earlier releases have any."""
    case: str = ""
    """The smallest failing case, in a line per node and tensor."""
    neighbour: str = ""
    """The nearest input that passes, as a change to that case."""
    expected: str = ""
    """What should have happened, and why."""
    observed: str = ""
    excerpt: Excerpt | None = None
    variants: ListOf[str] = field(default_factory=list)
    passing_variants: ListOf[str] = field(default_factory=list)
    paths: ListOf[str] = field(default_factory=list)
    """The kernels that can be at fault in the smallest case."""
    fails_under: DictOf[ListOf[str]] = field(default_factory=dict)
    passes_under: DictOf[ListOf[str]] = field(default_factory=dict)
    """The values that were tried of "instruction set", "engine" and "threads", by what the smallest case did."""
    repeats: Integer = 0
    attempts: Integer = 0
    """It failed `repeats` times in `attempts` runs, each alone in a fresh worker."""
    shrunk: Boolean = True
    absurd: Boolean = False
    """It takes sizes that no real model has."""
    emulated: Boolean = False
    signal: str = ""
    signature: str = ""
    """What tells it from others of its kind: a pattern of wrong values, a message, an assertion or a signal."""
    stderr: str = ""
    backtrace: ListOf[str] = field(default_factory=list)
    reproducers: DictOf[str] = field(default_factory=dict)
    note: str = ""
    link: str = ""
    found_after: Number = 0.0
    """Seconds from the start of the run."""
    cause: str = ""
    key: str = ""
    """The id that triage gives its cause. It differs from `cause` where a corpus has merged or split causes."""
    aliases: ListOf[str] = field(default_factory=list)
    """Ids under which earlier runs had it."""
    severity: str = ""
    cures: ListOf[Condition] | None = None
    """What it needs: without any one of these the case passes. None in results of earlier releases."""
    limits: ListOf[Condition] = field(default_factory=list)
    """Further conditions: amounts above which the case passes too, and settings that it cannot do without."""
    call: str = ""
    """The smallest case in one line, in the runtime's own terms."""
    right: str = ""
    got: str = ""
    workaround: str = ""
    varies: Boolean = False
    """The wrong values differ from run to run."""
    specification: Annotated[ListOf[Quotation], Field(exclude_if=not_)] = field(default_factory=list)
    """The sentences that it breaks."""


@dataclass
class Cause:
    """What one change to a runtime would fix. It is new if any of its findings is. The first gives its title."""

    id: str
    backend: str
    title: str = ""
    status: AnyCase[Literal["new", "known"]] = "new"
    severity: str = ""
    findings: ListOf[str] = field(default_factory=list)
    aliases: ListOf[str] = field(default_factory=list)
    paths: ListOf[str] = field(default_factory=list)
    """The kernels of all its findings."""


@dataclass
class Fixed:
    """A finding of the user's corpus, the baseline build or the previous run, which this backend no longer shows."""

    id: str
    backend: str
    kind: str
    ops: ListOf[str]
    summary: str = ""
    link: str = ""
    since: AnyCase[Since] = "corpus"
    cause: str = ""
    severity: str = ""


@dataclass
class Replay:
    source: str
    backend: str
    result: str
    detail: str = ""
    origin: str = ""
    """The corpus entry or the earlier finding whose case this is."""
    finding: str | None = None
    cause: str | None = None


@dataclass
class Divergence:
    """Backends differ where the result is unspecified. `behaviours` says what each did with the smallest example."""

    ops: ListOf[str]
    reason: str
    count: Integer = 0
    example: str = ""
    size: Integer = 0
    behaviours: DictOf[str] = field(default_factory=dict)


@dataclass
class Sweep:
    """Every geometry of `op` within `bounds`: `total` of them, of which the three counts were run."""

    op: str
    bounds: DictOf[str]
    total: Integer
    valid: Integer = 0
    invalid: Integer = 0
    unspecified: Integer = 0


@dataclass
class Difference:
    """A backend's tensor against the right one. `scale` is the largest right magnitude, and `largest` the error.

    `tolerance` is what rounding can explain, or None if that is anything. A `mismatch` is what no number can say.
    """

    tensor: str
    largest: Number = 0.0
    scale: Number = 0.0
    tolerance: Number | None = None
    mismatch: str = ""


@dataclass
class ModelRun:
    """The whole model under one variant of a backend.

    `output` is its worst output. `nodes` are the first that depart, together, or the first that it cannot run.
    `departure` is their result against the right one for the same inputs.
    """

    backend: str
    variant: str = ""
    result: AnyCase[Literal["agrees", "departs", "cannot_run", "unspecified", "inconclusive", "not_taken"]] = "agrees"
    kind: str = ""
    output: Difference | None = None
    nodes: ListOf[str] = field(default_factory=list)
    ops: ListOf[str] = field(default_factory=list)
    departure: Difference | None = None
    detail: str = ""


@dataclass
class NodeFailure:
    """The nodes that fail on a backend for one cause. `cause` is empty if triage gave none."""

    backend: str
    nodes: ListOf[str]
    kind: str
    cause: str = ""
    title: str = ""
    status: AnyCase[Literal["new", "known"]] = "new"
    releases: str = ""
    workaround: str = ""


@dataclass
class ModelFix:
    """What `--fix` did. `path` is empty if it wrote nothing. The maps go from a node's name to a sentence."""

    path: str = ""
    complete: Boolean = False
    rewritten: DictOf[str] = field(default_factory=dict)
    left: DictOf[str] = field(default_factory=dict)
    detail: str = ""


@dataclass
class ModelCheck:
    """What `convfuzz check` made of a model. The maps go from a node's name to the reason.

    `skipped` nodes were not lifted, and `trusted` ones not judged in the whole model. Earlier releases gave no verdict.
    """

    model: str
    nodes: Integer = 0
    lifted: Integer = 0
    distinct: Integer = 0
    skipped: DictOf[str] = field(default_factory=dict)
    unspecified: DictOf[str] = field(default_factory=dict)
    invalid: DictOf[str] = field(default_factory=dict)
    trusted: DictOf[str] = field(default_factory=dict)
    notes: ListOf[str] = field(default_factory=list)
    runs: ListOf[ModelRun] = field(default_factory=list)
    failures: ListOf[NodeFailure] = field(default_factory=list)
    verdict: AnyCase[Literal["", "wrong", "invalid", "cannot_run", "undecided", "correct"]] = ""
    strict: Boolean = False
    fix: ModelFix | None = None


@dataclass
class Session:
    """One invocation. Merged and resumed results have several."""

    command: str = ""
    started: str = ""
    """ISO 8601, in UTC."""
    seconds: Number = 0.0
    seed: Integer | None = None
    workers: Integer = 1
    shard: str = ""
    hardware: DictOf[str] = field(default_factory=dict)
    versions: DictOf[str] = field(default_factory=dict)
    triage_seconds: Number = 0.0
    ended: AnyCase[Literal["complete", "interrupted", "unfinished"]] = "unfinished"
    budget: Number | None = None
    """The seconds that `--budget` gave it."""

    @property
    def resumes(self) -> bool:
        """Whether it carries on the session before it."""
        return "--resume" in self.command.split()


@dataclass
class PastRun:
    """An earlier run. The lists hold "<backend> <id>" for each that it had."""

    started: str
    cases: Integer
    findings: ListOf[str] = field(default_factory=list)
    causes: ListOf[str] = field(default_factory=list)


@dataclass
class Results:
    format: Integer = FORMAT
    cases: Integer = 0
    geometries: Integer = 0
    value_sets: Integer = 0
    """Further values for the inputs of those cases, that some backend got right."""
    harness_errors: Integer = 0
    backends: DictOf[BackendResults] = field(default_factory=dict)
    causes: ListOf[Cause] = field(default_factory=list)
    """Worst first. They follow from the findings."""
    findings: ListOf[Finding] = field(default_factory=list)
    replays: ListOf[Replay] = field(default_factory=list)
    fixed: ListOf[Fixed] = field(default_factory=list)
    unseen: ListOf[Fixed] = field(default_factory=list)
    """Findings of the previous run that this one neither met nor put to the test again."""
    closed: ListOf[str] = field(default_factory=list)
    """The ids of findings that earlier runs saw fixed. If one returns it is new, whatever the corpus says."""
    operators: ListOf[str] = field(default_factory=list)
    """The operators and chains that were selected, whether or not a case of each ran."""
    features: ListOf[str] = field(default_factory=list)
    """The coverage vocabulary, each entry as "group: value", such as "dtype: float16" or "window: dilated"."""
    unavailable: DictOf[str] = field(default_factory=dict)
    """Default backends that could not start, and why."""
    baseline: str = ""
    fail_on: str = KINDS[-1]
    """The least kind or severity of new finding that fails the run."""
    untriaged: Integer = 0
    """Failures that no finding explains, and that triage did not reach."""
    unexplained: Integer = 0
    """Those of them that might have failed the run."""
    shortfalls: ListOf[str] = field(default_factory=list)
    """Where a backend judged a far smaller share of its cases than in the previous run."""
    merged: Boolean = False
    """`convfuzz report` took these results for a whole campaign, so no shard may be missing."""
    partial: Boolean = False
    """`--partial` allowed that merge to have parts that are missing, unfinished or not valid."""
    invalid_parts: DictOf[ListOf[str]] = field(default_factory=dict)
    """The parts of a merge that were not valid runs by themselves, and why."""
    divergences: ListOf[Divergence] = field(default_factory=list)
    sweeps: ListOf[Sweep] = field(default_factory=list)
    model: ModelCheck | None = None
    errors: ListOf[str] = field(default_factory=list)
    """The first few harness errors."""
    warnings: ListOf[str] = field(default_factory=list)
    sessions: ListOf[Session] = field(default_factory=list)
    history: ListOf[PastRun] = field(default_factory=list)
    """Earlier runs, oldest first."""
