"""Finds the parts of a merge that did the same work: a copy of a folder, or a shard that was run again."""

import re
from collections.abc import Sequence

from .record import BackendResults, Results
from .status import history_key
from .validity import cut_short, own_problems

_FLAGS_BESIDE_THE_WORK = re.compile(r" (--out|--workers|-n)[ =](?:'[^']*'|[^ '])+| --resume")


def without_repeats(parts: Sequence[Results]) -> list[Results]:
    """`parts` in their places. Of each repeat, only the findings that the fuller part lacks are left."""
    distinct: list[Results] = []
    result = list(parts)
    for position, part in sorted(enumerate(parts), key=lambda entry: _fullness(entry[1]), reverse=True):
        if original := next((other for other in distinct if _repeats(part, other)), None):
            result[position] = _remainder(part, original)
        else:
            distinct.append(part)
    return result


def _fullness(part: Results) -> tuple[object, ...]:
    runs = sum(not session.resumes for session in part.sessions)
    return runs, not cut_short(part), not own_problems(part), part.cases


def _repeats(part: Results, other: Results) -> bool:
    if not part.sessions:
        return False
    is_in_a_merge = len(part.sessions) < len(other.sessions) and all(each in other.sessions for each in part.sessions)
    return is_in_a_merge or _work(part) == _work(other)


def _work(part: Results) -> tuple[object, ...]:
    """The same cases on another build or processor are other work."""
    asked = {(each.seed, each.shard, _FLAGS_BESIDE_THE_WORK.sub("", each.command)) for each in part.sessions}
    builds = {spec: (backend.version, backend.details) for spec, backend in part.backends.items()}
    return asked, builds, part.operators or part.replays


def _remainder(part: Results, original: Results) -> Results:
    had = {(history_key(finding), finding.status) for finding in original.findings}
    session = part.sessions[0]
    name = f"Shard {session.shard}" if session.shard else f"The run begun at {session.started}"
    return Results(
        backends={
            spec: BackendResults(each.version, name=each.name, details=each.details, may_idle=True)
            for spec, each in part.backends.items()
        },
        findings=[each for each in part.findings if (history_key(each), each.status) not in had],
        fail_on=part.fail_on,
        warnings=[f"{name} was given twice, and counts once."],
    )
