"""Shrinks a failing case by changing each thing about it towards its simplest value."""

from collections.abc import Callable, Iterator

from convfuzz.harness.triage.identify.error_patterns import errs_elsewhere
from convfuzz.harness.triage.probing import Answer, Probe, Prober

from .mutation import Mutation
from .mutations import mutations_of


def shrink(prober: Prober, alike: Callable[[Probe], bool], *, only_restating: bool = False) -> Iterator[bool]:
    """Move the prober to ever simpler cases that fail, and are `alike`. Yield after each, and True after a full pass.

    A mutation that only restates the case is taken even if the result is not alike.
    """
    visited = {prober.judged.case.digest}
    progressed = True
    while progressed:
        progressed = False
        mutations, done = mutations_of(prober.judged.case), set()
        while name := next((name for name in mutations if name not in done), None):
            mutation = mutations[name]
            simpler = None
            if mutation.restates or not only_restating:
                simpler = _simpler(prober, mutation, visited, alike)
            if simpler is None:
                done.add(name)
                continue
            assert simpler.failure is not None
            prober.judged, prober.failure, progressed = simpler.judged, simpler.failure, True
            visited.add(simpler.judged.case.digest)
            mutations = mutations_of(simpler.judged.case)
            yield False
        yield True


def _simpler(prober: Prober, mutation: Mutation, visited: set[bytes], alike: Callable[[Probe], bool]) -> Probe | None:
    for value in mutation.simpler:
        for case in mutation.candidates(value):
            probe = None if case.digest in visited or prober.backend.limits.strict.outside(case) else prober.ask(case)
            if not (probe and probe.answer is Answer.FAILS):
                continue
            assert probe.failure is not None
            is_another_defect = mutation.changes_kernel and errs_elsewhere(prober.failure, probe.failure)
            if not is_another_defect and (mutation.restates or alike(probe)):
                return probe
    return None
