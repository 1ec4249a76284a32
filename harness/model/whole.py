"""Puts a whole model to each backend that can take one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache

from convfuzz.corpus.formats.errors import Mismatch
from convfuzz.corpus.onnx.lifting import Lifted
from convfuzz.corpus.onnx.network import Network
from convfuzz.harness.backends.registry import BackendSpec
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import Case
from convfuzz.oracles.model import Array
from convfuzz.reports.record import ModelRun

from .departures import Examiner
from .reference import Reference
from .runner import Runner

_WITNESS = BackendSpec("ort-cpu", "ort-cpu")


@dataclass
class Whole:
    """`cases` has the nodes at which a run departs, with the very data on which they did, for triage to explain."""

    runs: list[ModelRun] = field(default_factory=list)
    cases: list[tuple[ModelRun, Case]] = field(default_factory=list)
    reference: Reference | None = None

    @property
    def trusted(self) -> dict[str, str]:
        if self.reference is None:
            return {}
        return {self.reference.network.labels[index]: why for index, why in sorted(self.reference.trusted.items())}


def run_whole(
    lifted: Lifted, given: Mapping[str, Array], backends: Sequence[BackendSpec], say: Callable[[str], object]
) -> Whole:
    """A backend that cannot start is left out: the campaign says why."""
    whole, model = Whole(), lifted.lifter.values.model
    takers = [backend for backend in backends if backend.sketch().model_job(model) is not None]
    obstacle = ""
    try:
        whole.reference = Reference(Network(lifted, given)) if takers else None
    except Mismatch as mismatch:
        obstacle = f"the whole model was not run: {mismatch}"
    with ExitStack() as stack:

        @cache
        def witness() -> Examiner | None:
            assert whole.reference is not None
            with suppress(Unavailable):
                runner = stack.enter_context(closing(Runner(_WITNESS.make(), model)))
                return Examiner(whole.reference, runner, runner.variants[0])
            return None

        for backend in backends:
            if backend not in takers:
                whole.runs.append(ModelRun(backend.spec, result="not_taken", detail="it runs no whole ONNX model"))
            elif obstacle:
                whole.runs.append(ModelRun(backend.spec, result="inconclusive", detail=obstacle))
            else:
                say(f"Running the whole model on {backend.spec}")
                with suppress(Unavailable), closing(Runner(backend.make(), model)) as runner:
                    whole.runs += _runs_on(backend.spec, runner, whole, witness)
    return whole


def _runs_on(spec: str, runner: Runner, whole: Whole, witness: Callable[[], Examiner | None]) -> Iterator[ModelRun]:
    assert whole.reference is not None
    for variant in runner.variants:
        run, departure = Examiner(whole.reference, runner, variant, witness).examine(spec)
        if len(runner.variants) == 1:
            run.variant = ""
        if departure and not any((each.backend, each.nodes) == (spec, run.nodes) for each, _ in whole.cases):
            network = whole.reference.network
            activations = {**network.feeds, **departure.given}
            with suppress(Mismatch):  # The oracle lacks one of the operators.
                whole.cases.append((run, network.lifter.case_with(departure.nodes, activations)))
        yield run
