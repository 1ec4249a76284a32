"""The pytest plugin of an xdist worker. Its one item does units of work, and sends a test report for each.

What a unit should do depends on what earlier ones found, so it cannot be known at collection. The units arrive over a
channel of the worker's own gateway.
"""

import gc
import json
import queue
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pytest

from convfuzz.corpus.formats.schema import from_plain, to_plain

from .messages import Hello, Setup, UnitResult, WorkUnit
from .pool import BackendPool

STOP = "stop"
"""Asks a worker to end its unit early. `None` asks it to leave."""

_HEARTBEAT_SECONDS = 2.0
_ALLOCATIONS_PER_COLLECTION = 50_000


class CampaignItem(pytest.Item):
    def runtest(self) -> None:
        self._given: dict[str, Any] = self.config.workerinput  # type: ignore[attr-defined]
        self._units: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._given["convfuzz_channel"].setcallback(self._hear, endmarker=None)
        setup = from_plain(Setup, json.loads(self._given["convfuzz_setup"]))
        with closing(BackendPool(setup, self._stop.is_set)) as pool:
            with self._heartbeat():
                hello = pool.start()
            self._report(hello)
            while True:
                with self._heartbeat():
                    if (message := self._units.get()) is None:
                        return
                    result = pool.perform(from_plain(WorkUnit, json.loads(message)), setup.options)
                self._report(result)

    def _hear(self, message: str | None) -> None:
        if message in (STOP, None):
            self._stop.set()
        if message != STOP:
            self._units.put(message)

    def _report(self, answer: Hello | UnitResult) -> None:
        properties = [("worker", self._given["workerid"]), ("answer", json.dumps(to_plain(answer)))]
        report = pytest.TestReport(self.nodeid, self.location, {}, "passed", None, "call", user_properties=properties)
        self.ihook.pytest_runtest_logreport(report=report)

    @contextmanager
    def _heartbeat(self) -> Iterator[None]:
        """It ends before a report is sent, because two threads must not share a socket."""
        done = threading.Event()

        def beat() -> None:
            with suppress(OSError):
                while not done.wait(_HEARTBEAT_SECONDS):
                    self._given["convfuzz_channel"].send(True)

        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield
        finally:
            done.set()
            heart.join()


def collect_seldom() -> None:
    """A unit, and the taking in of its result, allocate many small objects and few cycles."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> bool | None:
    workerinput = getattr(session.config, "workerinput", None)
    if workerinput is None:
        return None
    if workerinput["convfuzz_local"]:
        # Ctrl-C reaches the whole process group, and it is for the controller to say what follows.
        for signum in signal.SIGINT, signal.SIGTERM:
            signal.signal(signum, lambda *_: None)
    collect_seldom()
    session.items = [CampaignItem.from_parent(session, name="campaign")]
    session.testscollected = 1
    session.config.hook.pytest_collection_finish(session=session)
    return True
