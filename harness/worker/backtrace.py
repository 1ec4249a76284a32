"""Native backtraces from glibc, without a debugger."""

import ctypes
import functools
import os
import signal

MARK = "native backtrace:"
_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
_DEPTH = 40
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


@functools.cache
def print_on_fatal_signal() -> object:
    """Install the handler, and return it so that the cache keeps it alive.

    It runs Python inside a signal handler, which can deadlock on a damaged heap. So it serves only for a last run of
    a crash that is already confirmed. A sanitizer prints a better trace, and keeps its own handler.
    """
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "backtrace_symbols_fd") or hasattr(libc, "__sanitizer_print_stack_trace"):
        return None
    frames = (ctypes.c_void_p * _DEPTH)()
    libc.backtrace(frames, 1)  # The first call loads the unwinder, which allocates.
    write_frames, set_handler = libc.backtrace_symbols_fd, libc.signal

    def report(signum: int) -> None:
        set_handler(signum, None)
        os.write(2, f"\n{MARK}\n".encode())
        write_frames(frames, libc.backtrace(frames, _DEPTH), 2)
        os.kill(os.getpid(), signum)

    handler = _Handler(report)
    for signum in _FATAL:
        set_handler(int(signum), handler)
    if hasattr(libc, "hide_cpuid"):
        libc.hide_cpuid()  # Its handler must come first, and hands real faults on.
    return handler
