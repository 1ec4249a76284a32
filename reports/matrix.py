"""How each operator stands on each backend."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from .record import Cell, Finding, Results, Tally

State = Literal["failed", "passed", "partial", "unjudged", "unsupported", "untested"]

VALID_CASES = "verdict: valid"

MARKS: dict[State, str] = {
    "passed": "✓",
    "partial": "◐",
    "failed": "✗",
    "unjudged": "?",
    "unsupported": "∅",
    "untested": "·",
}
STATE_MEANINGS: dict[State, str] = {
    "passed": "every judged case passed",
    "partial": "passed where supported",
    "failed": "some cases failed",
    "unjudged": "no case had a result to check",
    "unsupported": "unsupported",
    "untested": "untested",
}


def state_of(tally: Tally) -> State:
    if tally.failed:
        return "failed"
    if tally.passed:
        return "partial" if tally.unsupported else "passed"
    if tally.unspecified or tally.inconclusive:
        return "unjudged"
    return "unsupported" if tally.unsupported else "untested"


def tally_text(tally: Tally) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in vars(tally).items() if number) or "no cases"


@dataclass
class Standing:
    """One operator or chain on one backend. A chain's failures may have shrunk to a finding of one of its operators."""

    cell: Cell = field(default_factory=Cell)
    findings: list[Finding] = field(default_factory=list)

    @property
    def state(self) -> State:
        state = "failed" if self.findings else state_of(self.cell.total)
        # Refusing bad input is no pass for an operator that the backend cannot compute.
        if state == "partial" and state_of(self.cell.features.get(VALID_CASES, Tally())) == "unsupported":
            return "unsupported"
        return state


def matrix(results: Results) -> dict[str, dict[str, Standing]]:
    """Standings by operator or chain, then by backend."""
    found = defaultdict(list)
    for finding in results.findings:
        found["+".join(finding.ops), finding.backend].append(finding)
    ran = {op for backend in results.backends.values() for op in backend.operators} | {op for op, _ in found}
    return {
        op: {
            spec: Standing(backend.operators.get(op, Cell()), found.get((op, spec), []))
            for spec, backend in results.backends.items()
        }
        for op in dict.fromkeys([*results.operators, *sorted(ran)])
    }
