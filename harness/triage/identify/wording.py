"""A finding in words."""

from collections.abc import Sequence
from itertools import groupby

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.features import ABSURD
from convfuzz.harness.execution.judging import Failure, JudgedCase
from convfuzz.oracles import Case, Invalid, Rule, Unspecified

from .describe import describe
from .explain import Explanation

_DOES = {
    "wrong_value": "gives wrong values",
    "wrong_shape": "gives the wrong shape",
    "wrong_dtype": "gives the wrong type",
    "crash": "crashes",
    "memory": "has a memory fault",
    "hang": "hangs",
    "refused_valid": "refuses a valid input",
    "accepted_invalid": "accepts an input",
    "error_class": "gives a misleading error, of class {}, for an input",
}


def summary(kind: str, signature: str, ops: Sequence[str], rule: str | None, explanation: Explanation) -> str:
    conditions, irrelevant = explanation.conditions, explanation.irrelevant
    text = f"{' → '.join(ops)} {_DOES[kind].format(signature)}"
    if rule:
        text += f" {'that' if text.endswith('input') else 'on an input that'} breaks {rule}"
    elif kind == "accepted_invalid":
        text += " that it promises to reject"
    prefix = f"{ops[0]} " if len(ops) == 1 else "\0"
    clauses = [
        _clause(feature.removeprefix(prefix), list(bounds))
        for feature, bounds in groupby(conditions, key=lambda condition: condition.feature)
    ]
    if clauses:
        text += f" when {_listed(clauses, 'and')}"
    if explanation.particular:
        text += ", for particular values"
    if irrelevant:
        text += f"; {_listed(irrelevant, 'and')} {'do' if len(irrelevant) > 1 else 'does'} not matter"
    return f"{text}."


def _clause(feature: str, bounds: Sequence[Condition]) -> str:
    least = next((bound.least for bound in bounds if bound.least is not None), None)
    most = next((bound.most for bound in bounds if bound.most is not None), None)
    if among := bounds[0].among:
        return f"{feature} is {_listed(among, 'or')}"
    if least == ABSURD:
        return f"{feature} is absurd ({_amount(least)} or more)"
    if least == most:
        return f"{feature} = {_amount(least)}"
    if least is not None and most is not None:
        return f"{feature} is {_amount(least)} to {_amount(most)}"
    return f"{feature} ≥ {_amount(least)}" if most is None else f"{feature} ≤ {_amount(most)}"


def _amount(number: int | None) -> str:
    for offset, suffix in (0, ""), (1, "-1"):
        if number and number > 1 << 20 and (number + offset).bit_count() == 1:
            return f"2^{(number + offset).bit_length() - 1}{suffix}"
    return str(number)


def _listed(items: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def expectation(judged: JudgedCase, failure: Failure) -> str:
    verdict = judged.verdict
    if isinstance(verdict, Invalid):
        classes = _listed(sorted(verdict.classes), "or")
        return f"An error of class {classes}, because the input breaks {verdict.rule}: {Rule(verdict.rule).text}."
    if isinstance(verdict, Unspecified):
        reason = verdict.reason.rstrip(".")
        if failure.kind == "accepted_invalid":
            return f"An error, as the library promises: {failure.remark.rstrip('.')}."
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
    return f"{name}: {due.dtype}{list(due.shape)}{values}. The input breaks no rule."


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
    return "\n".join([f"It passes with {label}:", *changed])
