"""Runs a campaign through pytest-xdist, on this machine or on others."""

import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pytest

from convfuzz.corpus.formats.schema import from_plain, to_plain
from convfuzz.harness.errors import HarnessFailure, UsageError

from .campaign import Campaign, Unit
from .messages import Hello, UnitResult
from .plan import setup_of
from .pytest_worker import STOP

LOCAL = "popen"

_WORKER_PLUGIN = f"{__package__}.pytest_worker"
_UNWANTED_PLUGINS = ("cacheprovider", "terminal", "faulthandler", "tmpdir", "legacypath", "logging", "warnings")
_SILENCE_SECONDS = 60.0
_BARREN_SESSIONS = 3


def drive(campaign: Campaign, gateways: Sequence[str], on_progress: Callable[[], None] = lambda: None) -> None:
    """A lost host's units go to the others. xdist cannot replace a worker in our way, so that takes a new session."""
    gateways, barren = list(gateways), 0
    for name in "PYTEST_ADDOPTS", "PYTEST_PLUGINS":
        os.environ.pop(name, None)
    while True:
        controller = _Controller(campaign, gateways, on_progress)
        controller.run()
        for index, why in sorted(controller.lost.items(), reverse=True):
            if gateways[index] != LOCAL and not campaign.started:
                raise UsageError(f"cannot start convfuzz on {gateways[index]}: {why}")
            campaign.writer.warn(f"A worker ({gateways[index]}) was lost, and its unit ran again: {why}")
            if gateways[index] != LOCAL:
                del gateways[index]
        if controller.finished or campaign.interrupted:
            return
        barren = 0 if controller.harvests else barren + 1
        if not gateways or barren >= _BARREN_SESSIONS:
            raise HarnessFailure(f"no worker is left: {'; '.join(controller.lost.values())}")


@dataclass
class _Seat:
    """One worker, as the controller sees it."""

    index: int
    channel: Any
    heard: float
    idle: bool = False
    hello: Hello | None = None
    unit: Unit | None = None
    answer: str = ""


class _Controller:
    """A pytest plugin, and the scheduler that it gives to xdist."""

    def __init__(self, campaign: Campaign, gateways: Sequence[str], on_progress: Callable[[], None]) -> None:
        self.campaign, self.gateways, self.on_progress = campaign, gateways, on_progress
        self.lost: dict[int, str] = {}
        self.harvests = 0
        self.finished = False
        self._seats: dict[Any, _Seat] = {}
        self._gone: set[Any] = set()
        self._greeted = self._closing = False
        self._error: BaseException | None = None
        self._sending = threading.RLock()
        self._over = threading.Event()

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
            "--dist=load",
            "--max-worker-restart=0",
            *(f"--tx={gateway}" for gateway in self.gateways),
        ]
        watchdog = threading.Thread(target=self._watch, daemon=True)
        watchdog.start()
        try:
            pytest.main(arguments, plugins=[self])
        finally:
            self._over.set()
            watchdog.join()
        if self._error:
            raise self._error

    def _watch(self) -> None:
        """Passes on an interruption, and cuts off a worker that has frozen."""
        told = False
        while not self._over.wait(0.1):
            for node, seat in list(self._seats.items()):
                if self.campaign.interrupted and not told:
                    self._send(seat, STOP)
                if time.monotonic() - seat.heard > _SILENCE_SECONDS and node not in self._gone:
                    self.lost.setdefault(seat.index, f"it was silent for {_SILENCE_SECONDS:.0f} s")
                    with self._sending, suppress(OSError):
                        node.channel.close()
            told = self.campaign.interrupted

    def _send(self, seat: _Seat, message: str | None) -> None:
        with self._sending, suppress(OSError):  # xdist reports a lost worker by itself.
            seat.channel.send(message)

    def _close(self) -> None:
        self._closing = True
        for node, seat in self._seats.items():
            self._send(seat, None)
            with self._sending:
                node.shutdown()

    def _dispatch(self) -> None:
        seats = [seat for node, seat in self._seats.items() if node not in self._gone]
        if not self._greeted:
            if len(seats) < len(self.gateways) or not all(seat.hello for seat in seats):
                return
            self.campaign.greet([seat.hello for seat in seats if seat.hello])
            self._greeted = True
        for seat in seats:
            if seat.idle and (unit := self.campaign.next_unit()):
                seat.idle, seat.unit = False, unit
                self._send(seat, json.dumps(to_plain(unit.order)))
        if seats and all(seat.idle for seat in seats):
            self.finished = True
            self._close()

    def _take(self, seat: _Seat) -> None:
        answer, seat.answer, seat.idle = json.loads(seat.answer), "", True
        if seat.unit:
            unit, seat.unit = seat.unit, None
            harvest = from_plain(UnitResult, answer)
            if self._closing and harvest.cut_short and not self._error:
                self.campaign.give_back(unit)
            else:
                self.campaign.receive(unit, harvest)
                self.harvests += 1
        else:
            seat.hello = from_plain(Hello, answer)

    # pytest's hooks

    def pytest_configure_node(self, node: Any) -> None:
        seat = _Seat(len(self._seats), node.gateway.newchannel(), time.monotonic())
        seat.channel.setcallback(lambda _: setattr(seat, "heard", time.monotonic()))
        node.workerinput |= {"convfuzz_channel": seat.channel, "convfuzz_local": bool(node.gateway.spec.popen)}
        self._seats[node] = seat

    def pytest_xdist_make_scheduler(self) -> "_Controller":
        return self

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and not self._error:
            self._error = HarnessFailure(f"a worker failed:\n{report.longreprtext}")
        elif report.when == "call" and report.passed:
            self._seats[report.node].answer = dict(report.user_properties)["answer"]

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._gone.add(node)
        seat = self._seats[node]
        if error:
            self.lost.setdefault(seat.index, str(error).strip().rpartition("\n")[2])
        if seat.unit:
            self.campaign.give_back(seat.unit)
            seat.unit = None
        if self._closing or not self._greeted or set(self.gateways) == {LOCAL}:
            self._close()
        else:
            self._dispatch()

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        if len(self._seats) < len(self.gateways):
            self.lost[len(self._seats)] = str(excinfo.value) or excinfo.typename
        else:
            self._error = self._error or excinfo.value
        self._close()
        return True

    def pytest_keyboard_interrupt(self) -> None:
        self.campaign.interrupted = True
        self._close()

    # xdist's scheduler protocol

    @property
    def nodes(self) -> list[Any]:
        """None, for xdist shuts down all that are listed here as soon as one is lost. `_close` does that instead."""
        return []

    @property
    def tests_finished(self) -> bool:
        return self._closing

    collection_is_completed = True
    has_pending = False

    def add_node_collection(self, node: Any, *collection: object) -> None:
        """A worker runs an item only once it knows the next, so it always holds two."""
        node.send_runtest_some([0, 1])
        self._send(self._seats[node], json.dumps(to_plain(setup_of(self.campaign.plan))))

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        seat = self._seats[node]
        seat.heard = time.monotonic()
        try:
            if seat.answer:
                self._take(seat)
            if not self._closing and not self._error:
                with self._sending, suppress(OSError):
                    node.send_runtest_some([item_index])
                self._dispatch()
                self.on_progress()
        except Exception as error:
            self._error = self._error or error
        if self._error:
            self._close()

    def add_node(self, node: Any) -> None:
        """It has had its seat since it was configured."""

    def remove_node(self, node: Any) -> None:
        """Its unit went back when it was reported down."""

    def schedule(self) -> None:
        """Units are handed out as workers become idle."""
