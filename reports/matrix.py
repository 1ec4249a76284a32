"""How each operator stands on each backend."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from .left_out import lacks
from .record import Cause, Cell, Results, Tally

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
    "unjudged": "most cases had no result to check",
    "unsupported": "unsupported",
    "untested": "untested",
}


def state_of(tally: Tally) -> State:
    if tally.failed:
        return "failed"
    if _is_mostly_inconclusive(tally):
        return "unjudged"
    if tally.passed:
        return "partial" if tally.unsupported else "passed"
    if tally.unspecified:
        return "unjudged"
    return "unsupported" if tally.unsupported else "untested"


def _is_mostly_inconclusive(tally: Tally) -> bool:
    return tally.inconclusive > tally.passed + tally.failed + tally.unspecified


def tally_text(tally: Tally) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in vars(tally).items() if number) or "no cases"


@dataclass
class Standing:
    """One operator or chain on one backend. A chain's failures may belong to a cause in one of its operators."""

    cell: Cell = field(default_factory=Cell)
    causes: list[Cause] = field(default_factory=list)
    is_left_out: bool = False

    @property
    def state(self) -> State:
        state = "failed" if self.causes else state_of(self.cell.total)
        if state == "untested" and self.is_left_out:
            return "unsupported"
        if state not in ("passed", "partial"):
            return state
        # Refusing bad input is no pass for an operator that the backend cannot compute.
        valid = state_of(self.cell.features.get(VALID_CASES, Tally()))
        return valid if valid in ("unsupported", "unjudged") else state


def matrix(results: Results) -> dict[str, dict[str, Standing]]:
    """Standings by operator or chain, then by backend. A cause counts wherever it has a finding."""
    chains = {(finding.backend, finding.id): "+".join(finding.ops) for finding in results.findings}
    found = defaultdict(list)
    for cause in results.causes:
        for op in {chains[cause.backend, id] for id in cause.findings}:
            found[op, cause.backend].append(cause)
    ran = {op for backend in results.backends.values() for op in backend.operators} | {op for op, _ in found}
    return {
        op: {
            spec: Standing(backend.operators.get(op, Cell()), found.get((op, spec), []), lacks(backend, op))
            for spec, backend in results.backends.items()
        }
        for op in dict.fromkeys([*results.operators, *sorted(ran)])
    }
