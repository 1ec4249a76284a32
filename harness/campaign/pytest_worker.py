"""The pytest plugin of an xdist worker. Each run of its item does one unit of work, whose harvest goes in the report.

What a unit should do depends on what earlier ones found, so it cannot be known at collection. The item receives its
order over a channel of the worker's own gateway.
"""

import gc
import json
import queue
import signal
import threading
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from convfuzz.corpus.formats.schema import from_plain, to_plain

from .messages import Setup, WorkUnit
from .pool import BackendPool

STOP = "stop"
_HEARTBEAT_SECONDS = 2.0
_ALLOCATIONS_PER_COLLECTION = 50_000


class _Line:
    """The worker's end of the channel."""

    def __init__(self, channel: Any) -> None:
        self.pool: BackendPool | None = None
        self._channel = channel
        self._orders: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._stop = threading.Event()
        channel.setcallback(self._hear, endmarker=None)

    def _hear(self, message: str | None) -> None:
        if message in (STOP, None):
            self._stop.set()
        if message != STOP:
            self._orders.put(message)

    def serve(self) -> str:
        """Do the next order. The heartbeat ends before the report is sent: two threads must not share a socket."""
        done = threading.Event()
        heart = threading.Thread(target=self._beat, args=(done,), daemon=True)
        heart.start()
        try:
            if (message := self._orders.get()) is None:
                self._orders.put(None)
                return ""
            if self.pool is None:
                self.pool = BackendPool(from_plain(Setup, json.loads(message)), self._stop.is_set)
                return json.dumps(to_plain(self.pool.start()))
            return json.dumps(to_plain(self.pool.perform(from_plain(WorkUnit, json.loads(message)))))
        finally:
            done.set()
            heart.join()

    def _beat(self, done: threading.Event) -> None:
        with suppress(OSError):
            while not done.wait(_HEARTBEAT_SECONDS):
                self._channel.send(True)


_LINE = pytest.StashKey[_Line]()


class UnitItem(pytest.Item):
    def runtest(self) -> None:
        self.user_properties = [("answer", self.config.stash[_LINE].serve())]

    def teardown(self) -> None:
        self.user_properties = []


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> bool | None:
    workerinput = getattr(session.config, "workerinput", None)
    if workerinput is None:
        return None
    if workerinput["convfuzz_local"]:
        # Ctrl-C reaches the whole process group, and it is for the controller to say what follows.
        for signum in signal.SIGINT, signal.SIGTERM:
            signal.signal(signum, lambda *_: None)
    # A unit allocates many small objects and few cycles.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    session.config.stash[_LINE] = _Line(workerinput["convfuzz_channel"])
    # Two take turns, because pytest tears an item down only when another follows it.
    session.items = [UnitItem.from_parent(session, name=f"unit-{turn}") for turn in ("even", "odd")]
    session.testscollected = len(session.items)
    session.config.hook.pytest_collection_finish(session=session)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    try:
        return (yield)
    finally:
        if (line := session.config.stash.get(_LINE, None)) and line.pool:
            line.pool.close()
