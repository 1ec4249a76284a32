"""Where units of work are done: one set of running backends."""

import time
from collections.abc import Callable
from traceback import format_exc

from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.packing import unpack_case
from convfuzz.harness.options.machine import versions
from convfuzz.harness.triage.identify.describe import describe
from convfuzz.harness.worker.runtime import Unavailable

from .job import Job
from .messages import Hello, Setup, UnitResult, WorkUnit


class BackendPool:
    def __init__(self, setup: Setup, interrupted: Callable[[], bool] = lambda: False) -> None:
        self.setup = setup
        self.interrupted = interrupted
        self.backends: dict[str, Backend] = {}
        self.defects = [packed.unpacked() for packed in setup.defects]

    def start(self) -> Hello:
        """Load all the runtimes at once."""
        hello = Hello(versions=versions())
        for choice in self.setup.backends:
            try:
                self.backends[choice.spec] = Backend(choice.spec, choice.make())
            except Unavailable as error:
                hello.unavailable[choice.spec] = str(error)
        for spec, backend in list(self.backends.items()):
            try:
                backend.start()
                hello.names[spec], hello.details[spec] = backend.adapter.name, backend.details
            except Unavailable as error:
                hello.unavailable[spec] = str(error)
                self.backends.pop(spec).close()
        return hello

    def close(self) -> None:
        for backend in self.backends.values():
            backend.close()

    def perform(self, order: WorkUnit) -> UnitResult:
        began = time.monotonic()
        job = Job(order, self.backends, self.defects, self.setup.baseline, self.interrupted)
        try:
            getattr(job, order.work)()
        except Exception:
            about = f"\n{describe(unpack_case(order.pending.case))}" if order.pending else f" {order.index}"
            job.harvest.results.harness_errors += 1
            job.harvest.results.errors.append(f"in {order.work} unit{about}\n{format_exc()}")
            for backend in self.backends.values():
                backend.retire()
        for spec, backend in self.backends.items():
            if order.work != "fuzz" and backend.restarts_quickly:
                backend.retire()  # Failing cases may have damaged it.
            if lost := backend.take_lost_workers():
                job.results(spec).lost_workers = lost
        job.harvest.cut_short |= order.work != "triage" and job.stopped()
        job.harvest.seconds = time.monotonic() - began
        return job.harvest
