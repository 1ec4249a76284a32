"""Shrinks a failing case by trying the simpler values of each mutation."""

from collections.abc import Callable

from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.probing import Answer, Prober

from .mutation import Mutation
from .mutations import mutations_of


def shrink(prober: Prober, trail: list[JudgedCase], *, recognised: Callable[[JudgedCase], bool]) -> None:
    """Leave the smallest case found in `prober.judged`, and the steps to it in `trail`, also when `Spent` is raised.

    Stop early, after a full pass or a restatement, at a case that is `recognised`.
    """
    visited = {prober.judged.case.digest}
    progressed = True
    while progressed:
        progressed = False
        mutations, done = mutations_of(prober.judged.case), set()
        while name := next((name for name in mutations if name not in done), None):
            if simpler := _simpler(prober, mutations[name], visited):
                prober.judged, progressed = simpler, True
                visited.add(simpler.case.digest)
                trail.append(simpler)
                if mutations[name].restates and recognised(simpler):
                    return
                mutations = mutations_of(prober.judged.case)
            else:
                done.add(name)
        if recognised(prober.judged):
            return


def _simpler(prober: Prober, mutation: Mutation, visited: set[bytes]) -> JudgedCase | None:
    for value in mutation.simpler:
        for case in mutation.candidates(value):
            if case.digest in visited:
                continue
            found = prober.ask(case, restated=mutation.restates)
            if found and found[1] is Answer.FAILS:
                return found[0]
    return None
