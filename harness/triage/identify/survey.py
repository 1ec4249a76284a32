"""Finds under which instruction sets, engines and thread counts a case fails."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from convfuzz.harness.adapter import Variant
from convfuzz.harness.adapter.processor import LEVELS
from convfuzz.harness.adapter.spread import is_for_kernels
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.deaths import BAD_ACCESS, stray_access
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.execution.siblings import sibling, siblings, with_heap_guarded
from convfuzz.harness.worker.traits import FEW_THREADS

INSTRUCTION_SET, THREADS = "instruction set", "threads"

_ASPECTS = {"instruction_set": INSTRUCTION_SET, "engine": "engine", "threads": THREADS}
_SURE_OF_A_DEATH = 3
_MOST_ATTEMPTS = 10
_HASTE_FOR_HANGS = 0.25


@dataclass
class Survey:
    """`failure` is the one to show. An aspect is given if it has several values, in the backend's order."""

    failure: Failure
    fails_under: dict[str, list[str]] = field(default_factory=dict)
    passes_under: dict[str, list[str]] = field(default_factory=dict)


def plainest(backend: Backend, judged: JudgedCase, failure: Failure) -> Failure:
    """The same failure with as little as it needs. Sampling may have met it under any of a variant's siblings.

    A crash keeps its guarded heap, under which it comes at once.
    """
    for variant in backend.adapter.variants(judged.case, judged.verdict):
        if variant.stands_for == failure.variant.name:
            return _alike(failure, _trial(backend, judged, failure, variant), variant) or failure
    aspects = ["gradients", *_ASPECTS, *([] if failure.kind == "crash" else ["guards_heap"])]
    for aspect in aspects:
        for variant in siblings(backend.adapter, judged, failure.variant, aspect):
            if variant == failure.variant:
                break
            if alike := _alike(failure, _trial(backend, judged, failure, variant), variant):
                failure = alike
                break
    return failure


def genuine(backend: Backend, judged: JudgedCase, failure: Failure) -> Failure | None:
    """For a stand-in's failure, that of the variant which it stands for, if there is one. Any other is itself."""
    if not (name := failure.variant.stands_for):
        return failure
    failures = backend.probe(judged, variant=name).failures
    return next((each for each in failures if (each.kind, each.variant.name) == (failure.kind, name)), None)


def overrun_of(backend: Backend, judged: JudgedCase, variant: Variant) -> Failure | None:
    """The crash that a variant's case has with guard pages on the heap."""
    for guarded in with_heap_guarded(backend.adapter, judged, variant):
        trial = backend.probe(judged, variant=guarded.name, patience=_HASTE_FOR_HANGS)
        for failure in trial.failures:
            if (failure.kind, failure.variant, failure.signature) == ("crash", guarded, BAD_ACCESS):
                return failure
    return None


def overreading_kernels(backend: Backend, judged: JudgedCase, failure: Failure) -> tuple[str, ...]:
    """The kernels that ran, if the failure is a read outside a heap buffer that does no harm without guard pages."""
    if not (failure.kind == "crash" and failure.outcome.paths and stray_access(failure.outcome) == "read"):
        return ()
    plain = sibling(backend.adapter, judged, failure.variant, guards_heap=False)
    if plain is None or backend.probe(judged, variant=plain.name).failures:
        return ()
    return tuple(sorted(failure.outcome.paths))


def survey(backend: Backend, judged: JudgedCase, failure: Failure, *, flaky: bool, known: bool = False) -> Survey:
    """Change one aspect at a time. A crash is tried with a guarded heap, since without one it may pass by luck.

    Threads cost most, so a `known` defect that shows on one is not tried on more.
    """
    failure = probed = plainest(backend, judged, failure)
    if failure.signature == BAD_ACCESS and not failure.variant.guards_heap:
        guarded = sibling(backend.adapter, judged, failure.variant, guards_heap=True)
        probed = (guarded and _alike(failure, _trial(backend, judged, failure, guarded), guarded)) or failure
    failure = genuine(backend, judged, failure) or failure
    found = Survey(_without_guards(backend, judged, failure) if failure.variant.guards_heap else failure)
    is_of_checks = not is_for_kernels(judged.case, judged.verdict)
    for aspect, name in _ASPECTS.items():
        variants = siblings(backend.adapter, judged, probed.variant, aspect)
        is_moot = aspect == "threads" and not failure.variant.is_confined and (failure.kind == "hang" or is_of_checks)
        if len(variants) < 2 or is_moot or (aspect == "threads" and known and failure.variant.threads == 1):
            continue
        for variant in variants:
            fails = variant == probed.variant or _fails(backend, judged, probed, variant, flaky)
            if fails is not None:
                side = found.fails_under if fails else found.passes_under
                side.setdefault(name, []).append(str(getattr(variant.circumstances, aspect)))
    return found


def confinements(found: Survey) -> Iterator[str]:
    """For a title: the instruction sets and thread counts that fail, where others pass."""
    if INSTRUCTION_SET in found.passes_under:
        yield _levels(found.fails_under[INSTRUCTION_SET], found.passes_under[INSTRUCTION_SET])
    if THREADS in found.passes_under:
        counts, passing = (list(map(int, side[THREADS])) for side in (found.fails_under, found.passes_under))
        if counts[0] == 1 and found.failure.kind == "crash":
            return  # With more threads, an overrun may only land in the next one's memory.
        if passing == [1]:
            yield "several threads"
        elif len(counts) > 1 and counts[0] > passing[-1]:
            yield f"{counts[0]} threads or more"
        else:
            yield "one thread" if counts == [1] else f"{' or '.join(map(str, counts))} threads"


def _levels(failing: list[str], passing: list[str]) -> str:
    """Both run from the highest down."""
    if len(failing) < 3:
        return " and ".join(failing)
    order = [level.label for level in LEVELS]
    if order.index(failing[-1]) < order.index(passing[0]):
        return f"{failing[-1]} and above"
    if order.index(failing[0]) > order.index(passing[-1]):
        return f"{failing[0]} and below"
    return f"{len(failing)} levels from {failing[-1]} to {failing[0]}"


def _without_guards(backend: Backend, judged: JudgedCase, failure: Failure) -> Failure:
    """The same crash, if it surely comes without them too."""
    plain = sibling(backend.adapter, judged, failure.variant, guards_heap=False)
    unguarded = None
    for _ in range(_SURE_OF_A_DEATH if plain else 0):
        assert plain is not None
        if not (unguarded := _alike(failure, backend.probe(judged, variant=plain.name, fresh=True), plain)):
            break
    return unguarded or failure


def _fails(backend: Backend, judged: JudgedCase, failure: Failure, variant: Variant, flaky: bool) -> bool | None:
    """None if the variant says nothing: it cannot run the case, or fails in another way.

    A run on many threads is too costly to repeat, so a flaky failure is not said to pass there.
    """
    is_costly = variant.threads > FEW_THREADS
    for _ in range(_MOST_ATTEMPTS if flaky and failure.kind != "hang" and not is_costly else 1):
        trial = _trial(backend, judged, failure, variant)
        if _alike(failure, trial, variant):
            return True
        if not trial.passes_with(variant.name, failure):
            return None
    return None if flaky and is_costly else False


def _trial(backend: Backend, judged: JudgedCase, failure: Failure, variant: Variant) -> Trial:
    return backend.probe(judged, variant=variant.name, patience=_HASTE_FOR_HANGS if failure.kind == "hang" else 1)


def _alike(failure: Failure, trial: Trial, variant: Variant) -> Failure | None:
    wanted = failure.kind, failure.signature, variant
    return next((each for each in trial.failures if (each.kind, each.signature, each.variant) == wanted), None)
