"""torch with the faults of `planted_torch/`, and which of them each finding of a run is owed to."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from attribution import Attribution, fails_without_faults
from planted_torch.faults import FAULTS

from convfuzz.corpus.formats.case_file import read_case
from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.torch.cpu import TorchCpu
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles import Case
from convfuzz.reports.record import Finding

NAME = "planted-torch"
OPS = tuple(dict.fromkeys(fault.ops[0] for fault in FAULTS))

_FOLDER = str(Path(__file__).resolve().with_name("planted_torch"))
SETTINGS = f"""
[tool.convfuzz]
op = {json.dumps(OPS)}

[tool.convfuzz.backends.{NAME}]
spec = "torch-cpu"
env = {{ PYTHONPATH = {json.dumps(_FOLDER, ensure_ascii=False)} }}
"""
"""A pyproject.toml that names the backend, and holds a run to the operators that have faults."""


class PlantedTorch:
    """One worker, whose faults are switched between its calls."""

    def __init__(self, backend: Backend, listing: Path) -> None:
        self._backend, self._listing = backend, listing

    def having(self, *names: str) -> Backend:
        self._listing.write_text(" ".join(names), encoding="utf-8")
        return self._backend

    def faults_of(self, case: Case, kind: str, variant: str) -> tuple[str, ...]:
        """Those that, each on its own, make the case fail in that way."""
        judged = JudgedCase(case)
        return tuple(
            each.name for each in FAULTS if self.having(each.name).probe(judged, variant=variant).failure(kind)
        )


@contextmanager
def started() -> Iterator[PlantedTorch]:
    with tempfile.NamedTemporaryFile() as listing:
        adapter = TorchCpu(Build(env={"PYTHONPATH": _FOLDER, "ACTIVE_FAULTS": listing.name}))
        with closing(Backend(NAME, adapter)) as backend:
            backend.start()
            yield PlantedTorch(backend, Path(listing.name))


def attribute(findings: list[Finding], folder: Path) -> Iterator[Attribution]:
    with started() as torch:
        for finding in findings:
            case = read_case(folder / finding.path / "case.json")
            if fails_without_faults(torch.having(), finding, case):
                yield Attribution(finding, inherited=True)
            else:
                yield Attribution(finding, torch.faults_of(case, finding.kind, finding.variants[0]))
