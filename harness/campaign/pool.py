"""One set of running backends, on which units of work are done."""

import io
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import format_exc

from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.packing import unpack_case
from convfuzz.harness.options.machine import versions
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.entries import Entries
from convfuzz.harness.triage.identify.describe import describe
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.strategies.support import Support

from .job import Job
from .messages import Hello, Setup, UnitResult, WorkUnit


class BackendPool:
    def __init__(self, setup: Setup, interrupted: Callable[[], bool] = lambda: False) -> None:
        self._lineup = setup.options.lineup
        self._interrupted = interrupted
        self.backends: dict[str, Backend] = {}
        self._defects = [packed.unpacked() for packed in setup.defects]
        self._entries: dict[str, Entries] = {}

    def start(self) -> Hello:
        """Load all the runtimes at once."""
        hello = Hello(versions=versions())
        for wanted in self._lineup.backends:
            try:
                self.backends[wanted.spec] = Backend(wanted.spec, wanted.make(), Support.restored(wanted.supports))
            except Unavailable as error:
                hello.unavailable[wanted.spec] = str(error)
        for spec, backend in list(self.backends.items()):
            try:
                backend.start()
                hello.names[spec], hello.details[spec] = backend.adapter.name, backend.details
                hello.limits[spec] = backend.limits.to_plain()
                self._entries[spec] = Entries(backend, self._defects)
            except Unavailable as error:
                hello.unavailable[spec] = str(error)
                self.backends.pop(spec).close()
        return hello

    def close(self) -> None:
        for backend in self.backends.values():
            backend.close()

    def perform(self, unit: WorkUnit, options: Options) -> UnitResult:
        began = time.monotonic()
        job = Job(unit, options, self.backends, self._entries, self._interrupted)
        try:
            with _logging_to(job.result):
                getattr(job, unit.work)()
        except Exception:
            about = f" {unit.index}"
            if unit.pending:
                about = f"\n{describe(unpack_case(unit.pending[-len(job.result.pending) - 1].case))}"
            job.result.results.harness_errors += 1
            job.result.results.errors.append(f"in {unit.work} unit{about}\n{format_exc()}")
            for backend in self.backends.values():
                backend.retire()
        for spec, backend in self.backends.items():
            backend.retire_suspects()
            if lost := backend.take_lost_workers():
                job.results(spec).lost_workers = lost
            if missing := backend.missing_workers:
                job.results(spec).details |= missing
        job.result.cut_short = job.stopped()
        job.result.seconds = time.monotonic() - began
        return job.result


@contextmanager
def _logging_to(result: UnitResult) -> Iterator[None]:
    """Triage's reasons travel with the result, since this host may not be the one with the output folder."""
    logger, text = logging.getLogger("convfuzz.harness.triage"), io.StringIO()
    handler = logging.StreamHandler(text)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        result.log = text.getvalue()
