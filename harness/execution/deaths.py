"""Reads what a dead worker left behind."""

import re

from convfuzz.harness.adapter import Outcome
from convfuzz.harness.worker.backtrace import MARK

BAD_ACCESS = "bad memory access"

_FROM_OUTSIDE = frozenset({"SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"})
_OUT_OF_MEMORY = re.compile(
    r"std::bad_alloc|allocation-size-too-big|out of memory|allocation of \d+ bytes failed|cannot allocate memory"
    r"|Thread creation failed|pthread_create failed",
    re.IGNORECASE,
)
_DAMAGED_HEAP = re.compile(
    r"malloc|free\(\)|double free|corrupted|munmap_chunk|stack smashing|buffer overflow detected"
)
_ON_A_DEVICE = re.compile(r"illegal memory access|misaligned address|= Invalid __\w+__ (?:read|write)")
_LAST_WORDS = (
    re.compile(r"SUMMARY: \w+Sanitizer: (\S+) \S+(?: in ([^\n(<]+))?"),
    re.compile(r"Assertion [`'\"](.+?)['\"] failed"),
    re.compile(r"terminate called after throwing an instance of '(.+?)'"),
    re.compile(r"panicked at (?:\S*/)?([^/\s:]+):"),
)
_INTERPRETER_FRAME = re.compile(r"libpython|/python[\d.]*\(|_ctypes|libffi|libc\.so")


def may_be_from_outside(outcome: Outcome) -> bool:
    return outcome.signal in _FROM_OUTSIDE


def ran_out_of_memory(outcome: Outcome) -> bool:
    return bool(_OUT_OF_MEMORY.search(outcome.stderr[-2000:]))


def signature(outcome: Outcome) -> str:
    """What tells this crash from another. One stray write can end in several signals, so those share a signature."""
    if outcome.signal not in ("SIGSEGV", "SIGBUS") and not _ON_A_DEVICE.search(outcome.message + outcome.stderr):
        if _DAMAGED_HEAP.search(outcome.stderr.partition(MARK)[0].strip().rpartition("\n")[2]):
            return BAD_ACCESS
        for pattern in _LAST_WORDS:
            if found := pattern.search(outcome.stderr):
                return " ".join(filter(None, found.groups())).strip()[:200]
        return outcome.signal
    return BAD_ACCESS


def stray_access(outcome: Outcome) -> str:
    """What the guarded heap caught: "read", "write", or nothing that it could name."""
    found = re.search(r"^guarded heap: invalid (read|write)", outcome.stderr, re.MULTILINE)
    return found[1] if found else ""


def backtrace(outcome: Outcome) -> list[str]:
    """The native frames, innermost first, without the interpreter's own or the folders of the libraries."""
    lines = outcome.stderr.partition(MARK)[2].split("\n") if MARK in outcome.stderr else []
    frames = [line for line in lines if line.endswith("]") and not _INTERPRETER_FRAME.search(line)]
    native = [re.sub(r"^[^(]*/|\s*\[0x\w+\]$", "", frame) for frame in frames]
    return native or re.findall(r"^\s*#\d+ 0x\w+ (?:in )?(.+)$", outcome.stderr, re.MULTILINE)[:40]
