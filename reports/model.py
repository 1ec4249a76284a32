"""What `convfuzz check` says of a model, in the words that every form of report shares."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from convfuzz.corpus.severity import reaches, severity_of

from .record import Difference, ModelCheck, ModelFix, ModelRun, NodeFailure, Results
from .text import clipped, counted, listed

WRONG = ("wrong_value", "wrong_shape", "wrong_dtype")

RESULT_WORDS = {
    "agrees": "agrees",
    "departs": "departs",
    "cannot_run": "cannot run",
    "unspecified": "differs",
    "inconclusive": "inconclusive",
    "not_taken": "nodes only",
}
_LONGEST_NAME = 80
_MOST_NAMES = 5


def verdict(model: ModelCheck) -> str:
    """In a few words."""
    if model.verdict == "wrong":
        return f"{model.model} is computed wrongly on {_all(_wrong_backends(model))}"
    if model.verdict == "invalid":
        return f"{model.model} is not a valid model"
    if model.verdict == "cannot_run":
        stopped = [run.backend for run in model.runs if run.result == "cannot_run"]
        if stopped:
            return f"{model.model} cannot be run on {_all(stopped)}"
        return f"{model.model} has nodes that fail to run on {_all(failure.backend for failure in model.failures)}"
    if model.verdict == "undecided":
        return f"{model.model} is not shown to be computed correctly"
    if whole := [run.backend for run in model.runs if run.result != "not_taken"]:
        return f"{model.model} is computed correctly on {_all(whole)}"
    return f"The checked nodes of {model.model} are computed correctly on {_all(run.backend for run in model.runs)}"


def last_line(model: ModelCheck) -> str:
    """The verdict, with its grounds and what `--fix` did."""
    text = verdict(model)
    if model.verdict in ("wrong", "cannot_run"):
        text += _grounds(model)
    elif model.verdict == "invalid":
        node, rule = next(iter(model.invalid.items()))
        text += f": {names([node])} breaks {rule}"
    elif model.verdict == "undecided":
        doubts = (f"on {run.backend}, {run.detail}" for run in model.runs if run.result == "inconclusive")
        text += f": {next(doubts, 'the check did not do all its work')}"
    else:
        text += _reservations(model)
    return f"{text}. {fix_sentence(model.fix)}" if model.fix else f"{text}."


def fix_sentence(fix: ModelFix) -> str:
    if not fix.path:
        return f"--fix wrote nothing: {fix.detail}."
    if not fix.complete:
        rest = f" at {names(list(fix.left))}" if fix.left else f" {fix.detail}".rstrip()
        return f"{fix.path} is written with {names(list(fix.rewritten))} cured, but still fails{rest}."
    if fix.detail:
        return f"{fix.path} is written, and {fix.detail}."
    return f"{fix.path} is written, means the same, and is verified."


def extent(model: ModelCheck) -> str:
    return (
        f"{model.lifted:,} of {counted(model.nodes, 'node')} checked one by one, in {counted(model.distinct, 'case')}"
    )


def run_name(run: ModelRun) -> str:
    return f"{run.backend} ({run.variant})" if run.variant else run.backend


def run_text(run: ModelRun) -> str:
    """What stands beside a run's result."""
    parts = [f"output {difference_text(run.output)}"] if run.output else []
    place = names(run.nodes, run.ops) if run.nodes else ""
    if run.result == "departs" and run.departure:
        together = ", taken together" if len(run.nodes) > 1 else ""
        parts.append(f"first at {place}{together}, where {difference_text(run.departure)}")
    elif run.result == "unspecified":
        parts.append(f"{place} relies on unspecified behaviour")
    elif place:
        parts.append(f"it stops at {place}")
    return "; ".join(filter(None, [*parts, run.detail]))


def difference_text(found: Difference) -> str:
    name = repr(clipped(found.tensor, _LONGEST_NAME))
    if found.mismatch:
        return f"{name} {found.mismatch}"
    if not found.largest:
        return f"{name} is exact"
    allowed = "anything" if found.tolerance is None else f"{found.tolerance:.2g}"
    return f"{name} is off by {found.largest:.3g} in values up to {found.scale:.3g} (rounding explains {allowed})"


def failure_facts(failure: NodeFailure) -> dict[str, str]:
    facts = {
        "cause": failure.title + (f" ({failure.status}, {failure.cause})" if failure.cause else ""),
        "releases": failure.releases,
        "workaround": failure.workaround or "None is known.",
    }
    return {name: text for name, text in facts.items() if text}


def node_lists(model: ModelCheck) -> list[tuple[str, dict[str, list[str]], bool]]:
    """Each list's title, its nodes by reason, and whether it needs the reader's attention."""
    fix = model.fix or ModelFix()
    lists = [
        (f"Rewritten in {fix.path}", fix.rewritten, True),
        ("Not cured by a rewrite", fix.left, True),
        ("Nodes that break a rule", model.invalid, True),
        ("Nodes that rely on unspecified behaviour", model.unspecified, True),
        ("Not judged in the whole model", model.trusted, True),
        ("Skipped in the node-by-node check", model.skipped, False),
    ]
    return [(title, _by_reason(nodes), is_notable) for title, nodes, is_notable in lists if nodes]


def names(nodes: list[str], ops: Sequence[str] = ()) -> str:
    """With each one's operator, unless the name has it."""
    shown = [repr(clipped(node, _LONGEST_NAME)) for node in nodes]
    for place, op in zip(range(len(shown)), ops, strict=False):
        if op not in shown[place]:
            shown[place] += f" ({op})"
    if len(shown) > _MOST_NAMES:
        return f"the {len(shown):,} nodes from {shown[0]} to {shown[-1]}" if ops else f"nodes {listed(shown)}"
    return f"node {shown[0]}" if len(shown) == 1 else f"nodes {', '.join(shown[:-1])} and {shown[-1]}"


def unexplained(results: Results) -> list[ModelRun]:
    """The whole-model defects that no failing node, and so no cause, accounts for. They are new."""
    if not (model := results.model):
        return []
    found = []
    for run in model.runs:
        is_defect = (run.result == "departs" and not run.detail) or run.kind in ("crash", "memory")
        if is_defect and not _explanations(run, model):
            severity = severity_of(run.kind, is_ordinary=True, absurd=False)
            if reaches(results.fail_on, run.kind, severity):
                found.append(run)
    return found


def model_status(results: Results) -> int:
    """The exit status that the model itself calls for, beside its causes."""
    if not (model := results.model):
        return 0
    if unexplained(results) or (model.fix and not model.fix.complete):
        return 1
    if not model.strict or model.verdict == "correct":
        return 0
    return 1 if model.verdict in ("wrong", "cannot_run") else 2


def _by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    nodes = defaultdict(list)
    for node, reason in reasons.items():
        nodes[reason].append(node)
    return dict(sorted(nodes.items(), key=lambda entry: -len(entry[1])))


def _explanations(run: ModelRun, model: ModelCheck) -> list[NodeFailure]:
    own = [failure for failure in model.failures if failure.backend == run.backend]
    return [failure for failure in own if not set(failure.nodes).isdisjoint(run.nodes)]


def _wrong_backends(model: ModelCheck) -> list[str]:
    departing = [run.backend for run in model.runs if run.result == "departs"]
    return departing + [failure.backend for failure in model.failures if failure.kind in WRONG]


def _grounds(model: ModelCheck) -> str:
    is_wrong = model.verdict == "wrong"
    failures = [failure for failure in model.failures if (failure.kind in WRONG) == is_wrong]
    runs = [run for run in model.runs if run.result == ("departs" if is_wrong else "cannot_run")]
    alone = [run for run in runs if not _explanations(run, model)]
    groups = [*(failure.nodes for failure in failures), *(run.nodes for run in alone)]
    nodes = list(dict.fromkeys(node for group in groups or [run.nodes for run in runs] for node in group))
    text = f", at {names(nodes)}" if nodes else ""
    if failures and not alone and all(failure.status == "known" for failure in failures):
        text += ", by a known defect" if len(failures) == 1 else ", by known defects"
    stopped = [run.backend for run in model.runs if run.result == "cannot_run"]
    if others := [backend for backend in stopped if is_wrong and backend not in _wrong_backends(model)]:
        text += f", and cannot be run on {_all(others)}"
    return text


def _reservations(model: ModelCheck) -> str:
    text = ""
    apart = [run.backend for run in model.runs if run.result == "not_taken"]
    if apart and len(apart) < len(model.runs):
        text += f", as are its checked nodes on {_all(apart)}"
    if model.unspecified:
        text += f"; runtimes may differ at {names(list(model.unspecified))}, which the specification leaves open"
    if trusted := [node for node in model.trusted if node not in model.unspecified]:
        text += f"; {names(trusted)} could not be judged"
    return text


def _all(backends: Iterable[str]) -> str:
    *others, last = dict.fromkeys(backends) or ["no backend"]
    return f"{', '.join(others)} and {last}" if others else last
