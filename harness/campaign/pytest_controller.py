"""Runs a campaign through pytest-xdist, on this machine or on others."""

import json
import os
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

import pytest

from convfuzz.corpus.formats.schema import from_plain, to_plain
from convfuzz.harness.errors import HarnessFailure, UsageError
from convfuzz.harness.options.parsing import LOCAL

from .campaign import Campaign
from .messages import Hello, Setup, UnitResult, WorkUnit
from .pytest_worker import STOP, collect_seldom

_WORKER_PLUGIN = f"{__package__}.pytest_worker"
_UNWANTED_PLUGINS = (
    *("cacheprovider", "terminal", "faulthandler", "tmpdir", "legacypath"),
    *("logging", "warnings", "unraisableexception"),
)
_SILENCE_SECONDS = 60.0
_BARREN_SESSIONS = 3


def drive(campaign: Campaign, setup: Setup, on_progress: Callable[[], None]) -> None:
    """A lost host's units go to the others. A lost local worker is replaced, in a new pytest session."""
    gateways, barren = list(setup.options.gateways), 0
    for name in "PYTEST_ADDOPTS", "PYTEST_PLUGINS":
        os.environ.pop(name, None)
    collect_seldom()
    while True:
        controller = _Controller(campaign, json.dumps(to_plain(setup), default=os.fspath), gateways, on_progress)
        controller.run()
        for index, why in sorted(controller.lost.items(), reverse=True):
            if gateways[index] != LOCAL and not campaign.started:
                raise UsageError(f"cannot start convfuzz on {gateways[index]}: {why}")
            campaign.writer.warn(f"A worker ({gateways[index]}) was lost, and its unit ran again: {why}")
            if gateways[index] != LOCAL:
                del gateways[index]
        if controller.finished or campaign.interrupted:
            return
        barren = 0 if controller.units_done else barren + 1
        if not gateways or barren >= _BARREN_SESSIONS:
            raise HarnessFailure(f"no worker is left: {'; '.join(controller.lost.values())}")


@dataclass
class _Worker:
    """`heard` is None while it has no reason to speak, because it waits for the others to start."""

    index: int
    node: Any
    channel: Any
    heard: float | None = None
    hello: Hello | None = None
    unit: WorkUnit | None = None


class _Controller:
    """A pytest plugin. With `--dist=each`, every worker runs the one item of `pytest_worker`."""

    def __init__(
        self, campaign: Campaign, setup: str, gateways: Sequence[str], on_progress: Callable[[], None]
    ) -> None:
        self._campaign, self._setup, self._gateways, self._on_progress = campaign, setup, gateways, on_progress
        self.lost: dict[int, str] = {}
        self.units_done = 0
        self.finished = False
        self._workers: dict[str, _Worker] = {}
        self._configured = 0
        self._greeted = self._closing = False
        self._error: BaseException | None = None
        self._sending = threading.Lock()

    def run(self) -> None:
        arguments = [
            f"--config-file={os.devnull}",
            "--rootdir=.",
            "--noconftest",
            "--disable-plugin-autoload",
            "--assert=plain",
            "--capture=no",
            *(word for name in _UNWANTED_PLUGINS for word in ("-p", f"no:{name}")),
            *("-p", "xdist.plugin", "-p", _WORKER_PLUGIN),
            "--dist=each",
            "--max-worker-restart=0",
            *(f"--tx={gateway}" for gateway in self._gateways),
        ]
        pytest.main(arguments, plugins=[self])
        if self._error:
            raise self._error

    def pytest_configure_node(self, node: Any) -> None:
        worker = _Worker(self._configured, node, node.gateway.newchannel())
        worker.channel.setcallback(lambda _: setattr(worker, "heard", monotonic()))
        local = bool(node.gateway.spec.popen)
        node.workerinput |= {"convfuzz_channel": worker.channel, "convfuzz_setup": self._setup, "convfuzz_local": local}
        self._workers[node.gateway.id] = worker
        self._configured += 1

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """xdist starts the gateways one by one, and has started all by now. Only from here is silence a fault."""
        self._expect_all()
        over = threading.Event()
        watchdog = threading.Thread(target=self._watch, args=(over,), daemon=True)
        watchdog.start()
        try:
            return (yield)
        finally:
            over.set()
            watchdog.join()

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._workers[node.gateway.id].heard = None
        if all(worker.heard is None for worker in self._workers.values()):
            self._expect_all()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        properties: dict[str, Any] = dict(report.user_properties)
        try:
            if report.failed and report.when == "call":
                raise HarnessFailure(f"a worker failed:\n{report.longreprtext}")
            if "answer" in properties:
                self._take(self._workers[properties["worker"]], json.loads(properties["answer"]))
                self._dispatch()
                self._on_progress()
        except Exception as error:
            self._error = self._error or error
            self._close()

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        worker = self._workers.pop(node.gateway.id, None)
        if worker is None:
            return
        if error:
            self.lost.setdefault(worker.index, str(error).strip().rpartition("\n")[2])
        if worker.unit:
            self._campaign.give_back(worker.unit)
        if not self._greeted or set(self._gateways) == {LOCAL}:
            self._close()
        self._dispatch()

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        if self._configured < len(self._gateways):
            self.lost[self._configured] = str(excinfo.value) or excinfo.typename
        else:
            self._error = self._error or excinfo.value
        self._close()
        return True

    def pytest_keyboard_interrupt(self) -> None:
        self._campaign.interrupted = True
        self._close()

    def _take(self, worker: _Worker, answer: Any) -> None:
        worker.heard = monotonic()
        if worker.unit is None:
            worker.hello = from_plain(Hello, answer)
            return
        unit, worker.unit = worker.unit, None
        result = from_plain(UnitResult, answer)
        if self._closing and result.cut_short and not self._error:
            self._campaign.give_back(unit)
        else:
            self._campaign.receive(unit, result)
            self.units_done += 1

    def _dispatch(self) -> None:
        workers = list(self._workers.values())
        hellos = [worker.hello for worker in workers if worker.hello]
        if self._closing or len(hellos) < len(workers):
            return
        if not self._greeted:
            self._campaign.greet(hellos)
            self._greeted = True
        for worker in workers:
            if worker.unit is None and (unit := self._campaign.next_unit()):
                worker.unit = unit
                self._send(worker, json.dumps(to_plain(unit)))
        if workers and not any(worker.unit for worker in workers):
            self.finished = True
            self._close()

    def _expect_all(self) -> None:
        for worker in self._workers.values():
            worker.heard = monotonic()

    def _watch(self, over: threading.Event) -> None:
        """Passes on an interruption, and cuts off a worker that has frozen."""
        told = False
        while not over.wait(0.1):
            interrupted = self._campaign.interrupted
            for worker in list(self._workers.values()):
                if interrupted and not told:
                    self._send(worker, STOP)
                if monotonic() - (worker.heard or monotonic()) > _SILENCE_SECONDS:
                    self.lost.setdefault(worker.index, f"it was silent for {_SILENCE_SECONDS:.0f} s")
                    # No hook drops a worker. xdist takes the end of its channel for a crash.
                    with self._sending, suppress(OSError):
                        worker.node.channel.close()
            told = interrupted

    def _send(self, worker: _Worker, message: str | None) -> None:
        with self._sending, suppress(OSError):  # xdist reports a lost worker by itself.
            worker.channel.send(message)

    def _close(self) -> None:
        self._closing = True
        for worker in self._workers.values():
            self._send(worker, None)
