"""Learns how to call a module's functions. They run in forks, since one may crash, hang or start a device."""

from __future__ import annotations

import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from convfuzz.harness.worker.runtime import Unavailable

from .calling import Function
from .finding import functions_in
from .first_calls import Fit, best_way, first_call
from .signatures import Parameter, parameters_of

_FIRST_CALL_SECONDS = 40
"""Enough to compile a kernel, and well within the time that a worker has to start."""


class Entry(NamedTuple):
    """How one function is called. `seconds` is the CPU time of its first call, and `works` says that it returned."""

    attribute: str
    parameters: list[Parameter]
    kind: str
    seconds: float = 0.0
    works: bool = True


def entries_from(plain: Mapping[str, Any]) -> dict[str, Entry]:
    entries = {name: Entry(*fields) for name, fields in plain.items()}
    return {name: each._replace(parameters=[Parameter(*p) for p in each.parameters]) for name, each in entries.items()}


def survey(module: ModuleType, chosen: Mapping[str, str], kinds: Sequence[str]) -> dict[str, Entry]:
    """`chosen` are the user's functions, if any, and `kinds` those of the arrays to try."""
    attributes = functions_in(module, chosen)
    parameters = {name: parameters_of(name, getattr(module, each)) for name, each in attributes.items()}
    entries, calls = {}, _FirstCalls()
    for name, attribute in attributes.items():
        best, works = best_way(getattr(module, attribute), parameters[name], kinds, partial(calls.fit, name))
        seconds = calls.seconds.get((name, best.kind), 0.0)
        entries[name] = Entry(attribute, list(best.parameters), best.kind, seconds, works)
    return entries


class _FirstCalls:
    def __init__(self) -> None:
        self.seconds: dict[tuple[str, str], float] = {}
        self._has_hung = False

    def fit(self, name: str, function: Function) -> Fit:
        def call() -> tuple[Fit, float]:
            signal.alarm(1 if self._has_hung else _FIRST_CALL_SECONDS)
            return first_call(name, function), sum(os.times()[:4])

        if function.kind != "numpy" and not _imports_torch():
            return Fit.WRONG_TYPE
        try:
            fit, self.seconds[name, function.kind] = in_a_fork(call)
        except Died as death:
            self._has_hung |= death.status == -signal.SIGALRM
            return Fit.FAILS
        return Fit(fit)


def _imports_torch() -> bool:
    try:
        import torch  # noqa: F401 - once, for all the forks
    except ImportError:
        return False
    return True


class Died(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def in_a_fork(work: Callable[[], Any]) -> Any:
    """What `work` returns, by way of JSON. Raises `Died`, or the `Unavailable` that it raised."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            try:
                answer = {"result": work()}
            except Unavailable as error:
                answer = {"unavailable": str(error)}
            with open(writing, "w") as pipe:
                print(json.dumps(answer), file=pipe)
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        line = pipe.readline()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if not line:
        raise Died(status)
    answer = json.loads(line)
    if "unavailable" in answer:
        raise Unavailable(answer["unavailable"])
    return answer["result"]
