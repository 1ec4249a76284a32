"""What a finding should have given and what it gave, in words."""

from convfuzz.harness.execution.judging import Failure, JudgedCase
from convfuzz.oracles.model import Case, Invalid, Rule, Unspecified

from .describe import describe
from .titles import listed


def expectation(judged: JudgedCase, failure: Failure) -> str:
    verdict = (failure.meaning or judged).verdict_under(failure.variant.arithmetic)
    if isinstance(verdict, Invalid):
        classes = listed(sorted(verdict.classes), "or")
        return f"An error of class {classes}, because the input breaks {verdict.rule}: {Rule(verdict.rule).text}."
    if isinstance(verdict, Unspecified):
        reason = verdict.reason.rstrip(".")
        if failure.kind == "accepted_invalid":
            return f"An error, as the library promises: {failure.remark.rstrip('.')}."
        if failure.reading:
            results = _defensible(verdict, failure)
            return f"An error, or {results}. No reading of the specification gives another ({reason})."
        if failure.remark and failure.kind != "memory":
            return f"A result that agrees with the backend's own; the specification leaves it open ({reason})."
        return f"An error or a result made from the input; the specification leaves it open ({reason})."
    if failure.kind == "wrong_value" and failure.remark:
        return "A gradient that is the adjoint of the backend's own forward pass."
    name = failure.output or judged.case.outputs[0]
    due = verdict.outputs[name]
    values = ""
    if due.values is not None:
        values = ", with the specification's values " + ("exactly" if due.bound is None else "up to rounding")
    standing = "uses an extension of the runtime" if failure.meaning else "breaks no rule"
    return f"{name}: {due.dtype}{list(due.shape)}{values}. The input {standing}."


def _defensible(verdict: Unspecified, failure: Failure) -> str:
    results = []
    for reading in verdict.readings:
        due = reading.outputs[failure.output]
        results.append(f"{due.dtype}{list(due.shape)}" + (f" as if {reading.text}" if reading.text else ""))
    return f"{failure.output}: {', or '.join(results)}"


def observation(failure: Failure, wrong: int) -> str:
    """`wrong` counts the elements that are out of tolerance."""
    outcome = failure.outcome
    remark = f"{failure.remark}. " if failure.remark and failure.kind != "accepted_invalid" else ""
    if outcome.status == "rejected":
        named = f"an error of class {failure.signature}" if failure.kind == "error_class" else "an error"
        return f"It raised {named}: {outcome.message[:1500]}"
    if outcome.status != "ok":
        return f"{remark}{outcome.message[:1].upper()}{outcome.message[1:1500].rstrip('.')}."
    name = failure.output or next(iter(outcome.outputs), "")
    if (output := outcome.outputs.get(name)) is None:
        return f"It returned no output {name}."
    shape = "" if output.shape is None else str(list(output.shape)).replace("None", "?")
    count = f", with {wrong} wrong element{'s' * (wrong > 1)}" if wrong else ""
    return f"{remark}It returned {name}: {output.dtype}{shape}{count}."


def difference(label: str, failing: Case, passing: Case) -> str:
    """The change, and the lines of the description that it alters."""
    before = describe(failing).splitlines()
    changed = [line for line in describe(passing).splitlines() if line not in before]
    return "\n".join([f"It passes with {label}:", *(changed or describe(passing).splitlines())])
