"""Imports a runtime once, then forks a worker whenever the harness asks, and says how each one ended.

The control socket carries JSON lines. The harness sends one byte with a socket attached to ask for a worker; the
answers are `{"pid": N}` and, later, `{"ended": code}`. When the control socket closes, everything here ends.

A launch may name a second socket, `origin`. A fork from just after the import then listens there, and becomes a further
supervisor for each launch that it is sent, with that one's environment.
"""

import contextlib
import ctypes
import fcntl
import gc
import importlib
import importlib.util
import json
import os
import resource
import select
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

DESCRIBED, BARE = b"d", b"b"
"""That byte says whether the worker is to describe its runtime, which can take longer than the fork."""

_PR_SET_PDEATHSIG = 1
_MADV_COLLAPSE = 25
_WORKER_FD, _KERNEL_LOG_FD = 3, 4
_LONGEST_LAUNCH = 1 << 20
_SERVE = "convfuzz.harness.worker.serve"


def _provide_convfuzz() -> None:
    """Make this copy of convfuzz importable. The runtime's interpreter may have none, or another."""
    spec = importlib.util.spec_from_file_location("convfuzz", Path(__file__).parents[2] / "__init__.py")
    assert spec is not None
    sys.modules["convfuzz"] = importlib.util.module_from_spec(spec)


def _follow_parent(signum: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signum)


def _become_worker(launch: dict[str, Any], module: Any, channel: int) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        _follow_parent(signal.SIGKILL)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if launch["command"]:
            # Out of the way first, since either may already have one of the two numbers.
            given = channel, launch["options"]["kernel_log"]
            moved = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, _KERNEL_LOG_FD + 1) for each in given]
            os.dup2(moved[0], _WORKER_FD)
            os.dup2(moved[1], _KERNEL_LOG_FD)
            os.execvp(launch["command"][0], launch["command"])
        # A copy, so that the harness sees the socket close only when the process has ended by itself.
        sys.modules[_SERVE].serve(module, launch, socket.socket(fileno=os.dup(channel)))
        status = 0
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


def _kill(pid: int) -> None:
    for kill in os.killpg, os.kill:
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def _supervise(control: socket.socket, launch: dict[str, Any], module: Any) -> None:
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    while True:
        asked, channels, _, _ = socket.recv_fds(control, 1, 1)
        if not channels:
            return
        pid = os.fork()
        if pid == 0:
            control.close()
            _become_worker({**launch, "describe": asked == DESCRIBED}, module, channels[0])
        os.close(channels[0])
        try:
            _say(control, pid=pid)
            while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
                if control.fileno() in select.select([control.fileno(), woken], [], [])[0]:
                    return
                os.read(woken, 4096)
        finally:
            _kill(pid)  # The group too: a browser or compiler that the worker started.
        _say(control, ended=os.waitstatus_to_exitcode(ended[1]))


def _branch_off(control: socket.socket, launch: dict[str, Any]) -> tuple[socket.socket, dict[str, Any]]:
    """Returns in this supervisor, and again in each further one, with that one's control socket and launch."""
    with socket.socket(fileno=launch["origin"]) as origin:
        if os.fork():
            return control, launch
        control.close()
        os.setpgid(0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while True:
            message, descriptors, _, _ = socket.recv_fds(origin, _LONGEST_LAUNCH, 3)
            if not descriptors:
                os._exit(0)
            if not os.fork():
                break
            for descriptor in descriptors:
                os.close(descriptor)
    os.setpgid(0, 0)
    _follow_parent(signal.SIGKILL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    control, launch = socket.socket(fileno=descriptors[0]), json.loads(message)
    _say(control, supervisor=os.getpid())
    for stream in sys.stdout, sys.stderr:
        os.dup2(descriptors[1], stream.fileno())
    launch["options"]["kernel_log"] = descriptors[2]
    os.environ.update(launch["env"])
    return control, launch


def _use_huge_pages() -> None:
    """A fork and its end take half as long with few page tables to copy. Linux before 6.1 declines."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            addresses, access, _, _, _, *name = line.split()
            if access == b"rw-p" and name in ([], [b"[heap]"]):
                start, end = (int(each, 16) for each in addresses.split(b"-"))
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def _hide_cpuid(launch: dict[str, Any]) -> None:
    if launch["cpuid_library"] and ctypes.CDLL(launch["cpuid_library"], ctypes.RTLD_GLOBAL).hide_cpuid():
        raise OSError("the kernel does not let CPUID fault")


def _say(control: socket.socket, **message: Any) -> None:
    control.sendall(json.dumps(message).encode() + b"\n")


def main() -> None:
    if sys.path and os.path.realpath(sys.path[0]) == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    control = socket.socket(fileno=int(sys.argv[1]))
    control.set_inheritable(False)
    launch = json.loads(sys.argv[2])
    module = None
    _follow_parent(signal.SIGKILL)  # An import may hang. Afterwards the closing socket does this, and more gently.
    gc.disable()  # Collections would take a fifth of the import's time, and find next to nothing.
    try:
        if launch["module"]:
            _provide_convfuzz()
            _hide_cpuid(launch)
            importlib.import_module(_SERVE)
            module = importlib.import_module(launch["module"])
            if "origin" in launch:
                gc.freeze()
                _use_huge_pages()
                control, launch = _branch_off(control, launch)
                _hide_cpuid(launch)
            if hasattr(module, "preload"):
                module.preload(launch["options"])
    except Exception as error:
        named = type(error).__name__ == "Unavailable"
        _say(control, unavailable=str(error) if named else f"{type(error).__name__}: {error}")
        return
    _follow_parent(0)
    gc.freeze()  # A collection would touch, and so copy, every page of the imported runtime in each fork.
    gc.enable()
    with contextlib.suppress(ConnectionError):
        _say(control, ready=True)
        _supervise(control, launch, module)


if __name__ == "__main__":
    main()
    os._exit(0)  # Tearing down an imported runtime takes long and serves nothing.
