"""Measures a worker and its children while the harness waits for an answer."""

import time
from contextlib import suppress

import psutil

BLOCKED = "blocked"
"""The phase of a hang in which no thread could run."""
TOO_SLOW = "too slow"
"""That of a case which, at its backend's pace, needs more time than any case gets."""

# A worker that is merely waiting for a busy core is runnable, and is left alone until it is slow by this factor.
_STARVED_FACTOR = 60
# Finding children reads the whole process table.
_SAMPLES_PER_CENSUS = 8
_RUNNABLE = psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP


class Meter:
    def __init__(self, pid: int, interval: float) -> None:
        self.resident = 0
        self._pid, self._interval = pid, interval
        self._began = time.monotonic()
        self._family: list[psutil.Process] = []
        self._cpu: dict[int, tuple[float, float]] = {}
        self._blocked = 0.0
        self._samples = 0

    def sample(self) -> bool:
        """Call it after each `interval`. Returns whether the worker is still there."""
        self._samples += 1
        try:
            worker = psutil.Process(self._pid)
            if not self._samples % _SAMPLES_PER_CENSUS:
                self._family = worker.children(recursive=True)
        except psutil.Error:
            return False
        self.resident, runnable = 0, False
        for process in worker, *self._family:
            with suppress(psutil.Error), process.oneshot():
                cpu = sum(process.cpu_times()[:2])
                self._cpu[process.pid] = self._cpu.get(process.pid, (cpu, cpu))[0], cpu
                self.resident += process.memory_info().rss
                runnable = runnable or _is_runnable(process)
        self._blocked += 0 if runnable else self._interval
        return True

    def is_blocked_beyond(self, deadline: float) -> bool:
        return self._blocked > deadline

    @property
    def own_time(self) -> float:
        """What the worker has spent computing, or else blocked."""
        return max(sum(now - first for first, now in self._cpu.values()), self._blocked)

    def exceeds(self, deadline: float) -> bool:
        return self.own_time > deadline or time.monotonic() - self._began > deadline * _STARVED_FACTOR


def _is_runnable(process: psutil.Process) -> bool:
    """Its first thread sleeps while it waits for the others, which may be waiting for a core."""
    if process.status() in _RUNNABLE:
        return True
    for thread in process.threads()[1:]:
        with suppress(psutil.Error):
            if psutil.Process(thread.id).status() in _RUNNABLE:
                return True
    return False


def resident_memory(pid: int) -> int:
    with suppress(psutil.Error):
        worker = psutil.Process(pid)
        return sum(process.memory_info().rss for process in (worker, *worker.children(recursive=True)))
    return 0
