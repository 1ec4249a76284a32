"""The parts that every backend has, on the harness's side. An adapter never imports its runtime."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.harness.worker import declared
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.harness.worker.wire import Typed
from convfuzz.oracles import Case, Node, Tensor, judge
from convfuzz.oracles.model.rules import ErrorClass
from convfuzz.oracles.model.verdict import Arithmetic, Verdict
from convfuzz.oracles.model.zones import Convention
from convfuzz.strategies.support import UNLIMITED, BadDeclaration, Support

from .outcome import Outcome

if TYPE_CHECKING:
    from onnx import ModelProto

SMALL_CONV = Case(
    (Node("Conv", ("x", "w")),),
    {"x": Tensor(np.ones((1, 1, 2, 2), np.float32)), "w": Tensor(np.ones((1, 1, 1, 1), np.float32), constant=True)},
    opset=11,
)


@dataclass(frozen=True)
class Build:
    """Which build of a runtime to load. `version` is set by `NAME==VERSION`, `python` by `NAME@PYTHON`."""

    python: str | None = None
    version: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)


def check_keys(options: Mapping[str, Any], known: tuple[str, ...]) -> None:
    """Raise `Unavailable` if a build has an option that its backend does not take."""
    for key in options:
        if key not in known:
            raise Unavailable(f"unknown option {key!r}{suggestion(key, known) or '; this backend takes none'}")


@dataclass(frozen=True)
class Launch:
    """How a worker starts: `module`, by its full name, under `python`, or else `command`.

    A command finds its socket on file descriptor 3. The resident memory of a worker and its children is always
    capped; `cap_address_space` makes huge allocations fail at once too, for runtimes that reserve no huge ranges.
    `prefix` is a tool that runs the interpreter, such as a sanitizer; it must follow forks and leave file descriptors
    open. `slowdown` multiplies the deadlines. `cpuid_library` hides the CPUID bits that `env` lists. If the runtime
    reads both only after its import, `shares_import` lets further workers be forks of the main one's import.
    """

    module: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    command: Sequence[str] = ()
    python: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    cap_address_space: bool = False
    prefix: Sequence[str] = ()
    slowdown: float = 1.0
    cpuid_library: str = ""
    shares_import: bool = False
    memory: int = 2 << 30
    """Bytes that a worker may use beyond what it holds when it has started."""


class Circumstances(NamedTuple):
    """What a variant runs: some `kernels`, such as a library's, and all that a cause may or may not need beside."""

    kernels: str
    gradients: bool = False
    engine: str = ""
    instruction_set: str = ""
    threads: int = 1
    guards_heap: bool = False


@dataclass(frozen=True)
class Variant:
    """One way to run a case. `share` is the seeded fraction of generated cases that take it; triage takes them all.

    A death that only a `guarded` variant suffers is a memory fault. An `optimised` variant must agree with the first
    one even where the result is unspecified. A variant that only `observes` is run for its `fusions`, and not judged.
    One that names a `worker` runs in that process, which `Adapter.launch_worker` describes, and not in the main one.
    One with a share of 0 runs only when it is asked for by name. One that `stands_for` another is a cheap imitation
    of that: triage works on it where it can, and reports only what the other does too.
    """

    name: str
    share: float = 1.0
    guarded: bool = False
    optimised: bool = False
    observes: bool = False
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    worker: str = ""
    circumstances: Circumstances | None = None
    stands_for: str = ""

    @property
    def guards_heap(self) -> bool:
        return self.circumstances is not None and self.circumstances.guards_heap

    @property
    def threads(self) -> int:
        return self.circumstances.threads if self.circumstances else 1

    @property
    def is_confined(self) -> bool:
        """Whether it takes several threads, or a lower instruction set than the machine's own."""
        return self.circumstances is not None and (self.threads > 1 or bool(self.worker))


RULE = "rule "
"""Begins the name of a switch that is so small that all it gets wrong in one way is one defect."""


class Switch(NamedTuple):
    """A part of the runtime that a variant turns on, and the variant `off` does not. Corpora store the `name`."""

    name: str
    off: str
    label: str
    workaround: str
    is_engine: bool = False
    """It is one of several alternatives, each with its own kernels and limits. What another does says nothing of it."""


class RuntimeCall(NamedTuple):
    """A case as the runtime's own users would write it: the function's name, and the whole call."""

    name: str
    text: str


class Extension(NamedTuple):
    """Input that the specification forbids and the runtime takes on purpose. `evidence` says where it says so.

    `meaning` restates a case in the specification's terms, and returns an equal case if it does not use the extension.
    """

    name: str
    evidence: str
    meaning: Callable[[Case], Case]


@dataclass(frozen=True, slots=True)
class Request:
    """A case in the worker's terms. `job` is plain JSON. `emulated` marks one that took more than the direct call.

    `patience` multiplies its deadline.
    """

    job: Mapping[str, Any]
    arrays: Mapping[str, Typed]
    emulated: bool = False
    patience: float = 1.0


@dataclass(frozen=True)
class Symptom:
    """What a reproducer has to show: a finding's `kind`, under `variant`, with `summary` for its opening comment."""

    kind: str
    variant: Variant
    outcome: Outcome
    summary: str
    details: Mapping[str, str]
    """What the worker's `describe` gave."""
    preamble: str = ""
    """What `Adapter.preamble` gave."""

    @property
    def raised(self) -> str:
        """The type of the exception, where the runtime refused the case."""
        return self.outcome.message.partition(":")[0] if self.outcome.status == "rejected" else ""


class Adapter(ABC):
    name: str
    """The backend's name in finding ids and in the corpus: no path and no version."""
    about: ClassVar[str]
    """One line for `convfuzz backends`."""
    package: ClassVar[str | None] = None
    """The distribution that `NAME==VERSION` installs into an environment of its own. With None, `launch` sees to it."""
    patterns: ClassVar[Sequence[tuple[str, ErrorClass]]] = ()
    """Regular expressions for the library's messages. The first that is found gives the class."""
    extensions: Sequence[Extension] = ()
    """Accepting these is no defect, so long as the result is that of the case which they mean."""
    conventions: frozenset[Convention] = frozenset()
    """How the library's own documentation settles what the specification leaves open. It is held to that."""
    declarable: Sequence[Arithmetic] = ()
    """What its option `arithmetic` could allow besides. An error within one of these is reported as rounding."""
    heap_fill: ClassVar[bytes] = b""
    """The bytes with which the worker's allocator fills fresh and freed memory."""
    vendor_ops: ClassVar[tuple[str, ...]] = ()
    """Operators of the vendor's own domain, which are generated only when this backend takes part."""
    op_synonyms: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Its users' own names for operators, which `--op` takes too when this backend takes part."""
    takes_chains: ClassVar[bool] = True
    takes_models: ClassVar[bool] = True
    """It reads ONNX models, so that an opset can matter to it."""
    takes_styles: ClassVar[bool] = False
    """It writes its calls in a case's style. Cases are given styles only when such a backend takes part."""
    starts_a_device: ClassVar[bool] = False
    """A fresh worker takes seconds, so none is started as a mere precaution."""
    deadline: float = 1.0
    """CPU seconds after which a small case is suspected of hanging. Confirmation allows several times as long."""
    share: float = 1.0
    """The fraction of generated cases that this backend takes when it runs beside a faster one."""
    supports: Support = UNLIMITED
    """The cases that it can take. It is read after `started`, and the user's settings and flags narrow it."""
    assumes: Support = UNLIMITED
    """Further limits, each of which holds only if nobody states another, as float32 does for a plain function."""
    prefers: Support = UNLIMITED
    """Where cases are drawn for it. Others are still sent, and it or its runtime must decline them by itself."""

    def __init__(self, build: Build) -> None:
        self.build = build

    @property
    def has_unknown_speed(self) -> bool:
        """Whether deadlines must grow with the times that it takes. So they must for a user's own backend, whose name
        has a prefix, and for a user's own build, which may be one for debugging.
        """
        return ":" in self.name or bool(self.build.python and not self.build.version)

    def setup(self) -> None:  # noqa: B027 - most backends need nothing
        """Install what the backend needs and can be had without root, or raise `Unavailable`."""

    def installed_version(self) -> str | None:
        """A glance that loads no runtime. It may raise `Unavailable`, and gives None if only a start can tell."""
        try:
            return metadata.version(self.package) if self.package else None
        except metadata.PackageNotFoundError:
            return None  # A build may go by another name, or by none.

    @abstractmethod
    def launch(self) -> Launch:
        """Prepare what the worker needs, or raise `Unavailable`. Several processes may call this at once."""

    def started(self, details: Mapping[str, str]) -> None:
        """Learn what the worker's `describe` gave, before the first request. `details` become the backend's."""
        self.details: Mapping[str, str] = {name: text for name, text in details.items() if name != declared.DETAIL}
        if declared.DETAIL in details:
            try:
                self.supports &= Support.from_plain(json.loads(details[declared.DETAIL]))
            except BadDeclaration as error:
                raise Unavailable(f"{declared.ATTRIBUTE}: {error}") from None

    def launch_worker(self, name: str) -> Launch:
        """The worker that a variant names, when it is first needed. `Unavailable` takes its variants out."""
        raise NotImplementedError

    def worker_started(self, name: str, details: Mapping[str, str]) -> None:  # noqa: B027 - most check nothing
        """Raise `Unavailable` if such a worker's `describe` shows that it is not what was asked for."""

    @abstractmethod
    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        """The variants that can differ on this case, the plainest first. The first has a share of 1."""

    @abstractmethod
    def request(self, case: Case, verdict: Verdict) -> Request:
        """Translate the case, bad input untouched, or raise `Unsupported`.

        Outputs come back under the case's own names. A second run and gradients are given by backends that can.
        """

    @abstractmethod
    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        """Files by name. `repro.py` is one; it exits non-zero while the defect is there, and 0 once it is fixed."""

    def model_job(self, model: "ModelProto") -> Mapping[str, Any] | None:
        """What its worker needs beside the keys of `onnx_job` to run a user's whole model, or None if it cannot."""
        return None

    def model_variants(self) -> Sequence[Variant]:
        """Those under which a whole model runs: the plainest, and the first that is optimised."""
        plainest, *others = self.variants(SMALL_CONV, judge(SMALL_CONV))
        return [plainest, *[each for each in others if each.optimised and not (each.worker or each.observes)][:1]]

    def preamble(self, variant: Variant, kind: str, *, level_matters: bool) -> str:
        """The start of a `repro.py`, before any import of the runtime, that sets up a variant's circumstances."""
        return ""

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        """The documented limit that explains a rejection, recognised from the case's own features."""
        return None

    def arithmetic(self, case: Case, variant: Variant, outcome: Outcome) -> Arithmetic:
        """That of the kernels which ran, where the runtime chooses among kinds."""
        return variant.arithmetic

    def promise(self, case: Case, verdict: Verdict) -> str | None:
        """Where the specification is silent: the library's own promise to reject this case."""
        return None

    def classify(self, message: str) -> ErrorClass | None:
        return next((found for pattern, found in self.patterns if re.search(pattern, message)), None)

    def gist(self, message: str) -> str:
        """A rejection's message without the parts that all have."""
        return message

    def switch(self, variant: Variant) -> Switch | None:
        if not variant.optimised:
            return None
        return Switch("optimiser", "unoptimised", "optimiser on", "Turn graph optimisation off.")

    def rewrites(self, case: Case, variant: Variant) -> Sequence[Switch]:
        """The parts of that variant's switch which can be turned off alone for this case, the narrowest first."""
        return ()

    def call(self, case: Case, verdict: Verdict) -> RuntimeCall | None:
        """None for a runtime that speaks ONNX."""
        return None

    def advice(self, case: Case, verdict: Verdict) -> str:
        """What its user might do about a failure that nothing cures."""
        return ""

    def own_words(self, text: str) -> str:
        """A phrase about a case, with ONNX's names put as the runtime puts them."""
        return text

    def is_generated(self, path: str) -> bool:
        """Whether that kernel's code is generated anew for each geometry. The search gives such kernels more cases."""
        return False

    def kernel_key(self, case: Case, verdict: Verdict) -> Hashable | None:
        """If one case with this key is unsupported at load time, so are all, and the others are not sent."""
        return None

    def takes_values_for(self, case: Case, tensor: str) -> bool:
        """Whether its worker's `run_each` can give that tensor further values.

        That pays where preparing a kernel costs far more than running it.
        """
        return False

    def array_of(self, request: Request, tensor: str) -> str:
        """The array that holds such a tensor as it stands. In a bundle, `3/x` is tensor `x` of case 3."""
        raise NotImplementedError

    def bundle_key(self, case: Case) -> tuple[Hashable, Hashable] | None:
        """For valid cases that can share a request: what they must have in common, and which kernels this one needs.

        A case is bundled only once one with the same kernels has passed alone, and is run alone if its bundle fails.
        """
        return None

    def bundle(self, cases: Sequence[Case]) -> Request:
        """One request for many cases, for the variants with a share of 1.

        Output `y` of case 3 comes back as `3/y`, and the paths of its kernels start likewise.
        """
        raise NotImplementedError
