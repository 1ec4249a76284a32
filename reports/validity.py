"""Whether a run did the work that its colour claims, and the headline that follows."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Literal

from .left_out import commonest_reason
from .model import verdict
from .record import BackendResults, Cell, Results, Session, Tally
from .status import failing
from .text import counted, listed, percent

State = Literal["broken", "failed", "partial", "passed"]

_LEAST_DECLINED = 5
"""Fewer valid cases may all be unsupported by chance."""
_LEAST_STARVED = 3
_STARVED_SHARE = 0.1
"""Real runtimes give up on under 1% of an operator's cases, and those are huge."""
_UNJUDGED = ("unsupported", "inconclusive")
_HEADLINE_REASONS = 3
_SHARDS_NAMED = 3
_SHARD = re.compile(r"(\d{1,9})/(\d{1,9})")


def headline(results: Results) -> tuple[State, str]:
    """For a model it is the model's verdict, unless that is good and the run's own is not."""
    state, text = run_headline(results)
    model = results.model
    if not (model and model.verdict) or results.harness_errors:
        return state, text
    if model.verdict in ("wrong", "cannot_run"):
        return "failed", verdict(model)
    if state != "passed":
        return state, text
    return "passed" if model.verdict == "correct" else "partial", verdict(model)


def run_headline(results: Results) -> tuple[State, str]:
    reasons = problems(results)
    why = "; ".join(reasons[:_HEADLINE_REASONS])
    if len(reasons) > _HEADLINE_REASONS:
        why += f"; and {counted(len(reasons) - _HEADLINE_REASONS, 'more problem')}"
    count = len(failing(results))
    if count and not results.harness_errors:
        verdict = f"{counted(count, 'new cause')} {'fails' if count == 1 else 'fail'} the run"
        return "failed", f"{verdict}. Also, {why}" if reasons else verdict
    if reasons:
        return "broken", f"Not a valid run: {why}"
    if gaps(results):
        return "partial", "No failing cause in a partial merge"
    if cut_short(results):
        return "partial", "No failing cause so far"
    new = any(finding.status == "new" and finding.backend != results.baseline for finding in results.findings)
    return "passed", f"No new cause as bad as {results.fail_on}" if new else "No new causes"


def problems(results: Results) -> list[str]:
    """Why the run cannot be trusted, whatever it found."""
    return own_problems(results) + ([] if results.partial else gaps(results))


def own_problems(results: Results) -> list[str]:
    """Those that the results have when they are taken as one run, with no more to come."""
    reasons = []
    if results.harness_errors:
        reasons.append(counted(results.harness_errors, "harness error"))
    if not results.backends:
        reasons.append("no backend ran")
    reasons += _budget_problems(results)
    idle = idle_backends(results)
    for spec, backend in results.backends.items():
        if starvation := _starvation(backend):
            reasons.append(f"{spec} {starvation}")
        elif spec in idle:
            reasons.append(f"{spec} judged nothing{_why_idle(backend, results)}")
        elif _declines_valid_cases(backend, results):
            declined = _valid_cases(backend).unsupported
            reasons.append(f"{spec} declined all {declined:,} valid cases{_commonest_reason(backend)}")
    return reasons + results.shortfalls


def gaps(results: Results) -> list[str]:
    """What keeps a merge from being the whole campaign. `--partial` allows these."""
    if not results.merged:
        return []
    reasons = list(_missing_shards(results.sessions))
    endings = _last_sessions(results)
    for session in endings:
        name = f"shard {session.shard}" if session.shard else f"the run begun at {session.started}"
        if session.ended == "unfinished":
            reasons.append(f"{name} was killed before its end, or is still going")
        elif session.ended == "interrupted" and len(endings) > 1:
            reasons.append(f"{name} was interrupted before its end")
    said = own_problems(results)
    for name, own in results.invalid_parts.items():
        reasons += [f"{name} is not a valid run: {problem}" for problem in own if problem not in said]
    return reasons


def cut_short(results: Results) -> str:
    """A sentence if part of the work was not done."""
    if results.partial and (reasons := gaps(results)):
        return f"This is a partial merge: {'; '.join(reasons)}."
    endings = {session.ended for session in _last_sessions(results)}
    if "unfinished" in endings:
        return "The run is unfinished: it is still going, or was killed. These are the results so far."
    if "interrupted" in endings:
        return "The run was interrupted. These are the results so far."
    return ""


def too_loose_share(backend: BackendResults) -> str:
    """How many of the valid cases that it computed are inconclusive for their tolerance."""
    computed = _valid_cases(backend).judged + backend.too_loose
    return f"{backend.too_loose:,} ({percent(backend.too_loose, computed)})" if backend.too_loose else "0"


def idle_backends(results: Results) -> list[str]:
    """The backends that had their chance and judged nothing, if they were named or no other judged anything either."""
    unreached = _unreached(results)
    return [spec for spec in _missed(results) if spec not in unreached]


def _missed(results: Results) -> list[str]:
    replayed = {replay.backend for replay in results.replays if replay.result not in _UNJUDGED}
    idle = [spec for spec, backend in results.backends.items() if not backend.executions and spec not in replayed]
    if len(idle) == len(results.backends) and (results.operators or results.replays):
        return idle
    return [spec for spec in idle if not results.backends[spec].may_idle]


def _unreached(results: Results) -> list[str]:
    """The backends whose work is missed because a time budget ended before they were offered any."""
    if not _spent_its_time(results):
        return []
    return [spec for spec in _missed(results) if not results.backends[spec].offered]


def _spent_its_time(results: Results) -> bool:
    return any(session.budget is not None and session.ended == "complete" for session in results.sessions)


def _budget_problems(results: Results) -> Iterator[str]:
    if _spent_its_time(results) and not results.cases:
        yield "the budget ended before any case was generated"
    elif unreached := _unreached(results):
        yield f"the budget ended before {listed(unreached)} got a case"
    # A merge names the part that left them.
    if results.unexplained and not (results.invalid_parts or results.partial):
        is_complete = all(session.ended == "complete" for session in _last_sessions(results))
        ending = "the budget ended" if is_complete else "the run stopped"
        yield f"{ending} with {counted(results.unexplained, 'unexplained failure')} untriaged"


def _why_idle(backend: BackendResults, results: Results) -> str:
    if backend.too_loose:
        return f", since the tolerance of {counted(backend.too_loose, 'case')} would also pass a wrong result"
    if results.cases and not backend.offered and not backend.unsupported:
        return ", since its share of so few cases was none"
    return _commonest_reason(backend)


def _commonest_reason(backend: BackendResults) -> str:
    reason = commonest_reason(backend)
    return f" ({reason})" if reason else ""


def _valid_cases(backend: BackendResults) -> Tally:
    total = Tally()
    for cell in backend.operators.values():
        total.add(cell.features.get("verdict: valid", Tally()))
    return total


def _declines_valid_cases(backend: BackendResults, results: Results) -> bool:
    """Rejecting bad input is no sign of life. A default backend may lack the chosen operators, if another has them."""
    valid = _valid_cases(backend)
    if valid.judged or valid.unsupported < _LEAST_DECLINED:
        return False
    return not backend.may_idle or not any(_valid_cases(each).judged for each in results.backends.values())


def _starvation(backend: BackendResults) -> str:
    starved = {op: cell for op, cell in backend.operators.items() if _is_starved([cell])}
    cells = list((starved or backend.operators).values())
    if not _is_starved(cells):
        return ""
    share = f"{sum(cell.starved for cell in cells):,} of {counted(_attempted(cells), 'case')}"
    where = f" of {listed(list(starved))}" if starved else ""
    return f"ran out of memory on tiny tensors, which left {share}{where} inconclusive"


def _is_starved(cells: list[Cell]) -> bool:
    return sum(cell.starved for cell in cells) >= max(_LEAST_STARVED, _STARVED_SHARE * _attempted(cells))


def _attempted(cells: list[Cell]) -> int:
    return sum(cell.total.judged + cell.total.inconclusive for cell in cells)


def _last_sessions(results: Results) -> list[Session]:
    """All but those that the next one resumed."""
    return [
        session
        for session, after in zip_longest(results.sessions, results.sessions[1:])
        if not (after and after.resumes and (after.seed, after.shard) == (session.seed, session.shard))
    ]


def _missing_shards(sessions: list[Session]) -> Iterator[str]:
    present = defaultdict(set)
    for session in sessions:
        if shard := _SHARD.fullmatch(session.shard):
            present[session.seed, int(shard[2])].add(int(shard[1]))
    for (seed, count), numbers in present.items():
        missing = (f"{number}/{count}" for number in range(1, count + 1) if number not in numbers)
        names = list(islice(missing, _SHARDS_NAMED))
        if not names:
            continue
        which = f"shard {names[0]}" if len(names) == 1 else f"shards {listed(names, count - len(numbers))}"
        yield f"the merge lacks {which}" + ("" if seed is None else f" of seed {seed}")
