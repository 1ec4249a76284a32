"""Runs requests in a worker process, so that a death, a hang or a runaway allocation costs one case."""

import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from convfuzz.harness.adapter import Launch, Outcome, Output, Request
from convfuzz.harness.worker import supervisor, traits
from convfuzz.harness.worker.kernel_log import KernelLog, nameless_file
from convfuzz.harness.worker.runtime import MAX_OUTPUT_BYTES, Unavailable
from convfuzz.harness.worker.wire import LENGTHS, Payload, unpack
from convfuzz.oracles.model import DTYPES

from .meter import BLOCKED, TOO_SLOW, Meter, resident_memory
from .pace import Timer

_START_SECONDS = 180.0
_START_ATTEMPTS = 8
_POLL_SECONDS = 0.025
_STDERR_BYTES = 16_000
_THREADS_PER_DEADLINE = 8
"""Waking a thread costs CPU time of its own, so each so many get the deadline once more."""
_QUIET_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

Frame = tuple[dict[str, Any], bytes]


class Run(NamedTuple):
    """A request, the variants to run it under, and the CPU seconds that each may take. A `timer` may allow more."""

    request: Request
    variants: Sequence[str]
    deadline: float
    timer: Timer | None = None


class _Lost(Exception):
    """The worker gave no answer."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Worker:
    """A persistent worker that is replaced, by a fork of its supervisor, whenever it is lost.

    If the launches allow it, its supervisor is a fork of the import that the `main` worker's has done.
    """

    def __init__(self, launch: Launch, main: "Worker | None" = None) -> None:
        self._launch, self._main = launch, main
        self._supervisor: subprocess.Popen[bytes] | psutil.Process | None = None
        self._origin: socket.socket | None = None
        self._channel: socket.socket | None = None
        self._pid = 0
        self._buffer = bytearray()
        self._log = _appending(tempfile.TemporaryFile("a+b", buffering=0))  # noqa: SIM115 - until the worker is closed
        self._kernel_log = _appending(open(nameless_file(), "a+b", buffering=0))  # noqa: SIM115 - each run truncates it
        self._details: dict[str, str] = {}
        self._resident_at_start: int | None = None
        self._meter: Meter | None = None
        self.generation = 0
        """Counts the workers started, so that callers can tell which requests shared a process."""
        self._spawn_supervisor()

    @property
    def is_up(self) -> bool:
        return self._channel is not None

    def start(self) -> dict[str, str]:
        """Make sure that a worker is up, and return its description of the runtime. Raises `Unavailable`."""
        for attempts_left in reversed(range(_START_ATTEMPTS)):
            if self._channel is not None:
                break
            try:
                self._fork()
            except _Lost as lost:
                self._stop_supervisor()
                if not attempts_left or not (self._details or lost.outcome.signal == "SIGKILL"):
                    last_words = lost.outcome.stderr.strip()[-600:]
                    raise Unavailable(f"its worker did not start ({lost.outcome.message}) {last_words}") from None
        return self._details

    def run(self, runs: Sequence[Run], *, backtrace: bool = False) -> Iterator[Outcome]:
        """Yield an outcome for each variant of each run, in order, until the worker is lost or replaced.

        Read the iterator to its end, or call `retire`.
        """
        self.start()
        assert self._channel is not None
        payload = Payload()
        requests = [
            {"job": run.request.job, "arrays": payload.add(run.request.arrays), "variants": run.variants}
            for run in runs
        ]
        self._log.truncate(0)
        kernels = KernelLog(self._kernel_log.fileno())
        kernels.clear()  # The last worker may have ended in the middle of a run.
        with contextlib.suppress(OSError):  # A dead or frozen worker shows in the first read.
            self._channel.sendall(payload.frame({"requests": requests, "backtrace": backtrace}))
        for run in runs:
            for variant in run.variants:
                slowdown = self._launch.slowdown * (1 + traits.read(variant).threads // _THREADS_PER_DEADLINE)
                try:
                    header, data = self._answer(run, slowdown)
                except _Lost as lost:
                    yield replace(lost.outcome, paths=kernels.read(unfinished=True))
                    return
                if header.get("replace") or header["status"] == "crash":
                    self.retire()
                    yield replace(_outcome(header, data), stderr=self._stderr())
                    return
                yield _outcome(header, data)

    def retire(self) -> str:
        """End the current worker, if there is one, and say how it ended. The next run gets a fresh one."""
        if self._channel is None:
            return ""
        with contextlib.suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)
        self._channel.close()
        self._channel = None
        self._buffer.clear()
        code = self._hear().get("ended")
        if code is None:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
            self._stop_supervisor()
            return "SIGKILL"
        return _ending(code)

    def close(self) -> None:
        self.retire()
        self._stop_supervisor()
        if self._origin:
            self._origin.close()
        self._log.close()
        self._kernel_log.close()

    def _spawn_supervisor(self) -> None:
        launch = self._launch
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_START_SECONDS)
        self._lines = self._control.makefile("rb")
        self._ready = False
        settings = {
            "module": launch.module,
            "options": {**launch.options, "kernel_log": self._kernel_log.fileno()},
            "command": launch.command,
            "address_space": launch.memory if launch.cap_address_space else 0,
            "cpuid_library": launch.cpuid_library,
        }
        with theirs:
            self._supervisor = self._branch(settings, theirs) or self._import(settings, theirs)

    def _branch(self, settings: dict[str, Any], control: socket.socket) -> psutil.Process | None:
        origin = self._main._origin if self._main and self._launch.shares_import else None
        if origin is None:
            return None
        message = json.dumps({**settings, "env": self._launch.env}).encode()
        try:
            socket.send_fds(origin, [message], [control.fileno(), self._log.fileno(), self._kernel_log.fileno()])
            return psutil.Process(self._hear()["supervisor"])
        except (OSError, KeyError, psutil.Error):
            return None  # Someone has killed it.

    def _import(self, settings: dict[str, Any], control: socket.socket) -> subprocess.Popen[bytes]:
        launch, descriptors = self._launch, [control.fileno(), self._kernel_log.fileno()]
        command = [*launch.prefix, launch.python or sys.executable]
        try:
            with contextlib.ExitStack() as stack:
                if launch.shares_import and self._main is None:
                    if self._origin:
                        self._origin.close()
                    self._origin, origin = socket.socketpair(type=socket.SOCK_SEQPACKET)
                    settings["origin"] = stack.enter_context(origin).fileno()
                    descriptors.append(origin.fileno())
                return subprocess.Popen(
                    [*command, "-B", str(Path(supervisor.__file__)), str(control.fileno()), json.dumps(settings)],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=descriptors,
                    env={**os.environ, **_QUIET_ENVIRONMENT, "ORT_DISABLE_TELEMETRY": "1", **launch.env},
                    process_group=0,  # Ctrl-C must not look like a crash.
                )
        except OSError as error:
            raise Unavailable(f"cannot run {command[0]}: {error.strerror}") from None

    def _stop_supervisor(self) -> None:
        if self._supervisor is not None:
            self._lines.close()
            self._control.close()
            if isinstance(self._supervisor, psutil.Process):
                with contextlib.suppress(psutil.Error):
                    self._supervisor.kill()
            else:
                with contextlib.suppress(OSError):
                    os.killpg(self._supervisor.pid, signal.SIGKILL)  # Under a prefix, the supervisor is a child.
                self._supervisor.wait()
            self._supervisor = None

    def _hear(self) -> dict[str, Any]:
        try:
            message: dict[str, Any] = json.loads(self._lines.readline())
        except TimeoutError:
            return {"unavailable": f"it did not start within {_START_SECONDS:.0f} s"}
        except (OSError, ValueError):
            return {}
        return message

    def _fork(self) -> None:
        if self._supervisor is None:
            self._spawn_supervisor()
        if not self._ready:
            greeting = self._hear()
            if "unavailable" in greeting:
                self._stop_supervisor()
                raise Unavailable(greeting["unavailable"])
            self._ready = bool(greeting)
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):
            socket.send_fds(
                self._control, [supervisor.BARE if self._details else supervisor.DESCRIBED], [theirs.fileno()]
            )
        self._pid = self._hear().get("pid", 0)
        if not self._pid:
            ours.close()
            process = self._supervisor
            self._stop_supervisor()
            raise self._death(_ending(process.wait()) if isinstance(process, subprocess.Popen) else "SIGKILL")
        ours.settimeout(_START_SECONDS)
        self._channel = ours
        self.generation += 1
        hello, _ = self._receive(_START_SECONDS)
        if "unavailable" in hello:
            self.retire()
            raise Unavailable(hello["unavailable"])
        self._details = hello["details"] or self._details
        if self._resident_at_start is None:
            self._resident_at_start = resident_memory(self._pid) or None

    def _answer(self, run: Run, slowdown: float) -> Frame:
        if run.timer is None:
            return self._receive(run.deadline * slowdown)
        deadline, self._meter = max(run.deadline, run.timer.deadline()), None
        try:
            header, data = self._receive(deadline * slowdown)
        except _Lost as lost:
            if lost.outcome.status == "hang" and run.timer.explains(deadline):
                lost.outcome.phase = TOO_SLOW
            raise
        if header["status"] == "ok":
            run.timer.finished((_POLL_SECONDS + (self._meter.own_time if self._meter else 0)) / slowdown)
        return header, data

    def _receive(self, deadline: float) -> Frame:
        buffer = self._buffer
        while True:
            if len(buffer) >= LENGTHS.size:
                header_size, payload_size = LENGTHS.unpack_from(buffer)
                middle = LENGTHS.size + header_size
                if len(buffer) >= (end := middle + payload_size):
                    frame = json.loads(buffer[LENGTHS.size : middle]), bytes(buffer[middle:end])
                    del buffer[:end]
                    return frame
            self._wait(deadline)
            assert self._channel is not None
            try:
                chunk = os.read(self._channel.fileno(), 1 << 16)
            except ConnectionError:
                chunk = b""
            if not chunk:
                raise self._death(self.retire())
            buffer += chunk

    def _wait(self, deadline: float) -> None:
        """Wait for bytes. The deadline counts the worker's own time, so that a busy machine raises no alarm."""
        assert self._channel is not None
        poll = select.poll()
        poll.register(self._channel, select.POLLIN)
        meter, interval = None, min(_POLL_SECONDS, deadline / 4)
        while not poll.poll(interval * 1000):
            meter = self._meter = meter or Meter(self._pid, interval)
            if not meter.sample():  # A child of the worker may still hold the socket open.
                raise self._death(self.retire())
            if self._resident_at_start is not None and meter.resident > self._resident_at_start + self._launch.memory:
                self.retire()
                raise _Lost(Outcome("resource", message=f"used more than {self._launch.memory >> 20} MiB"))
            if meter.exceeds(deadline):
                self.retire()
                message, phase = (
                    f"no answer after {deadline:.3g} s",
                    BLOCKED if meter.is_blocked_beyond(deadline) else "",
                )
                raise _Lost(Outcome("hang", message=message, phase=phase, stderr=self._stderr()))

    def _death(self, ending: str) -> _Lost:
        return _Lost(Outcome("crash", message=f"the process died with {ending}", signal=ending, stderr=self._stderr()))

    def _stderr(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), _STDERR_BYTES, max(0, size - _STDERR_BYTES)).decode(errors="replace")


def _appending(file: IO[bytes]) -> IO[bytes]:
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)  # So that writers start again after a truncation.
    return file


def _ending(code: int) -> str:
    if code >= 0:
        return f"exit status {code}"
    return signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"


def _has_values(dtype: str, shape: Sequence[int]) -> bool:
    """NumPy refuses to widen even an empty array if the product of its other sizes then overflows."""
    return dtype in DTYPES and prod(filter(None, shape)) <= MAX_OUTPUT_BYTES


def _outcome(header: dict[str, Any], payload: bytes) -> Outcome:
    paths = tuple(header.get("paths", ()))
    if header["status"] != "ok":
        return Outcome(header["status"], message=header.get("message", ""), phase=header.get("phase", ""), paths=paths)
    outputs = {
        name: Output(dtype, data.shape, data.view(DTYPES[dtype]) if _has_values(dtype, data.shape) else None)
        for name, (dtype, data) in unpack(header.get("arrays", []), payload).items()
    }
    for name, (dtype, shape) in header.get("shapes", {}).items():
        outputs[name] = Output(dtype, None if shape is None else tuple(shape))
    return Outcome("ok", outputs, fusions=header.get("fusions", {}), paths=paths)
