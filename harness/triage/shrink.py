"""Shrinks a failing case by turning each knob towards its simplest value."""

from collections.abc import Callable

from ..judging import Subject
from .knob import Knob
from .knobs import knobs_of
from .probing import Answer, Prober


def shrink(prober: Prober, trail: list[Subject], *, recognised: Callable[[Subject], bool]) -> None:
    """Leave the smallest case found in `prober.subject`, and the steps to it in `trail`, also when `Spent` is raised.

    Stop early, after a full pass or a restatement, at a case that is `recognised`.
    """
    visited = {prober.subject.case.digest}
    progressed = True
    while progressed:
        progressed = False
        knobs, done = knobs_of(prober.subject.case), set()
        while name := next((name for name in knobs if name not in done), None):
            if simpler := _simpler(prober, knobs[name], visited):
                prober.subject, progressed = simpler, True
                visited.add(simpler.case.digest)
                trail.append(simpler)
                if knobs[name].restates and recognised(simpler):
                    return
                knobs = knobs_of(prober.subject.case)
            else:
                done.add(name)
        if recognised(prober.subject):
            return


def _simpler(prober: Prober, knob: Knob, visited: set[bytes]) -> Subject | None:
    for value in knob.simpler:
        for case in knob.turned(value):
            if (
                case.digest not in visited
                and (found := prober.ask(case, restated=knob.restates))
                and found[1] is Answer.FAILS
            ):
                return found[0]
    return None
