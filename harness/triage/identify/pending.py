"""A failure that nothing known explains, on its way to triage."""

from dataclasses import dataclass

from convfuzz.corpus.severity import severity_of
from convfuzz.harness.adapter import Adapter, Outcome, Variant
from convfuzz.harness.execution.judging import Failure, JudgedCase
from convfuzz.harness.execution.packing import pack_case

Group = tuple[str, str, tuple[str, ...], str, str, bool]


@dataclass(eq=False)
class PendingFailure:
    """`shared` means that the other build of a comparison has it too. `source` names a replayed case."""

    backend: str
    kind: str
    ops: list[str]
    rule: str
    signature: str
    shared: bool
    variant: str
    message: str
    stderr: str
    size: int
    case: str
    source: str = ""
    severity: str = ""
    """That of the case as it stands. Shrinking may show that it is worse."""

    @classmethod
    def of(cls, backend: str, judged: JudgedCase, failure: Failure, shared: bool, source: str) -> "PendingFailure":
        return cls(
            backend,
            failure.kind,
            list(judged.case.ops),
            "".join(judged.rules[:1]),
            failure.signature,
            shared,
            failure.variant.name,
            failure.outcome.message[:1000],
            failure.outcome.stderr[-2000:],
            judged.elements,
            pack_case(judged.case),
            source,
            severity_of(failure.kind, is_ordinary=judged.is_ordinary, absurd=judged.is_absurd),
        )

    @property
    def group(self) -> Group:
        """Failures of one group may well have one cause."""
        return self.backend, self.kind, tuple(self.ops), self.rule, self.signature, self.shared

    def remembered(self, adapter: Adapter, judged: JudgedCase) -> Failure:
        """All that is left of the failure, if it does not happen again."""
        offered = adapter.variants(judged.case, judged.verdict)
        variant = next((each for each in offered if each.name == self.variant), Variant(self.variant))
        message = self.message or f"one run gave a {self.kind.replace('_', ' ')} that no later run repeated"
        return Failure(self.kind, variant, Outcome("crash", message=message, stderr=self.stderr), self.signature)
