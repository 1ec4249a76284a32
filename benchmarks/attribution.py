"""Says which planted faults each finding of a run is owed to, by running its saved case again."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import planted

from convfuzz.corpus.formats.case_file import read_case
from convfuzz.corpus.onnx.model import to_model
from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.onnx.adapter import OnnxBackend
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles import Case, judge
from convfuzz.reports.record import Finding


@dataclass(frozen=True)
class Attribution:
    """An `inherited` finding fails in the same way without the faults, so none gets the credit for it."""

    finding: Finding
    faults: tuple[str, ...] = ()
    inherited: bool = False

    @property
    def is_false_alarm(self):
        return not self.faults and not self.inherited


def started(file_name: str) -> Backend:
    adapter = OnnxBackend(Build(options={"module": str(Path(__file__).resolve().with_name(file_name))}))
    backend = Backend(adapter.name, adapter)
    backend.start()
    return backend


def faults_of(case: Case) -> tuple[str, ...]:
    runs = [case, case.second_run()] if case.rerun else [case]
    inputs = [[run.tensors[name].data for name in case.feeds] for run in runs]
    return tuple(fault.name for fault in planted.triggered(to_model(case, judge(case)), inputs))


def attribute(findings: list[Finding], folder: Path) -> Iterator[Attribution]:
    with closing(started("unplanted.py")) as plain:
        for finding in findings:
            case = read_case(folder / finding.path / "case.json")
            if fails_without_faults(plain, finding, case):
                yield Attribution(finding, inherited=True)
            else:
                yield _attribute_in_a_child(finding, case)


def fails_without_faults(plain: Backend, finding: Finding, case: Case) -> bool:
    # A failure that comes and goes gets more chances to show that it is onnxruntime's own.
    attempts = 10 if finding.flaky else 1
    for _ in range(attempts):
        trial = plain.probe(JudgedCase(case), fresh=True)
        if trial.failures:
            return any(trial.failure(kind) for kind in (finding.kind, "crash", "hang"))
    return False


def _attribute_in_a_child(finding: Finding, case: Case) -> Attribution:
    """Only onnxruntime can kill the child, since harmful faults are not set off."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        try:
            return Attribution(finding, pool.submit(faults_of, case).result())
        except BrokenProcessPool:
            return Attribution(finding, inherited=True)
