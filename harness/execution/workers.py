"""A backend's workers: the main one, and those that its variants name, each started when it is first needed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from convfuzz.harness.adapter import Adapter, Launch
from convfuzz.harness.worker.runtime import Unavailable

from .blame import Blamer
from .isolation import Worker

MAIN = ""


class Watched(NamedTuple):
    """A worker, and what keeps track of its deaths."""

    worker: Worker
    blamer: Blamer
    restarts_quickly: bool


class Workers:
    """`unavailable` says, by name, why a worker could not start."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._by_name = {MAIN: self._spawn(adapter.launch(), None)}
        self.unavailable: dict[str, str] = {}

    def __getitem__(self, name: str) -> Watched:
        return self._by_name[name]

    def __iter__(self) -> Iterator[Watched]:
        return iter(self._by_name.values())

    def start(self, names: Iterable[str]) -> None:
        """Load the runtime in those that have not been tried yet, all at once."""
        new = [name for name in dict.fromkeys(names) if name not in self._by_name and name not in self.unavailable]
        launches = {}
        for name in new:
            with self._noting(name):
                launches[name] = self._adapter.launch_worker(name)
                self._by_name[name] = self._spawn(launches[name], self._by_name[MAIN].worker)
        for name in new:
            if name not in self.unavailable:
                self._await(name)
            if name in self.unavailable and name in launches and launches[name].shares_import:
                # This release may choose its kernels while it is imported.
                del self.unavailable[name]
                with self._noting(name):
                    self._by_name[name] = self._spawn(replace(launches[name], shares_import=False), None)
                    self._await(name)

    def _spawn(self, launch: Launch, main: Worker | None) -> Watched:
        worker = Worker(launch, main)
        restarts_quickly = not launch.command and not self._adapter.starts_a_device
        return Watched(worker, Blamer(self._adapter, worker, restarts_quickly), restarts_quickly)

    def _await(self, name: str) -> None:
        with self._noting(name):
            self._adapter.worker_started(name, self._by_name[name].worker.start())

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            self.unavailable[name] = str(error)
            if name in self._by_name:
                self._by_name.pop(name).worker.close()
