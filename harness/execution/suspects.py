"""Narrows the kernels that ran in a failing execution to those that can be at fault."""

from collections.abc import Iterable
from itertools import pairwise

from convfuzz.harness.adapter import Variant
from convfuzz.harness.worker.kernel_log import calls_the_next
from convfuzz.oracles.model import Case, gradient_name

from .judging import Failure, Trial

_DATA, _WEIGHTS = "backward_data", "backward_weights"
_BACKWARD = frozenset({"backward", _DATA, _WEIGHTS})


def suspected_paths(trial: Trial, failures: Iterable[Failure]) -> list[str]:
    """For each failure: the kernels of the pass that went wrong, without those that passed under another variant.

    A step that would leave no suspect is skipped.
    """
    troubled = {failure.variant.name for failure in trial.failures}.union(trial.loose_variants)
    passed = [(variant, outcome.paths) for variant, outcome in trial.runs if variant.name not in troubled]
    # With guard pages on the heap an overrun mostly kills at once, and otherwise only when some buffer is freed.
    guarded_deaths = [outcome for variant, outcome in trial.runs if variant.guards_heap and outcome.status == "crash"]
    caught = {path for outcome in guarded_deaths for path in outcome.paths}
    suspects: list[str] = []
    for failure in failures:
        paths = list(failure.outcome.paths)
        if failure.outcome.status == "crash":
            paths = [path for path in paths if path in caught] or paths
        callers = {path: before for before, path in pairwise(failure.outcome.paths) if calls_the_next(before)}
        case = trial.judged.case
        paths = [path for path in paths if _may_give(callers.get(path, path), failure.output, case)] or paths
        cleared = {path for variant, ran in passed if _would_show(variant, failure) for path in ran}
        suspects += [path for path in paths if path not in cleared] or paths
    return list(dict.fromkeys(suspects))


def _would_show(variant: Variant, failure: Failure) -> bool:
    """A kernel may fail with one thread count alone, and may overrun an unguarded heap without dying."""
    threads = {each.circumstances.threads if each.circumstances else 1 for each in (variant, failure.variant)}
    return len(threads) == 1 and (variant.guards_heap or failure.outcome.status != "crash")


def _may_give(path: str, output: str, case: Case) -> bool:
    """Whether a kernel takes part in this output, by the word for its pass. A death has no output."""
    if not output:
        return True
    passes = _BACKWARD.intersection(path.split())
    if not output.startswith(gradient_name("")):
        return not passes
    if output == gradient_name(case.nodes[0].inputs[0]):
        return bool(passes - {_WEIGHTS})
    # A parameter's gradient comes through the later nodes' gradients of their data.
    return bool(passes - {_DATA} if len(case.nodes) == 1 else passes)
