"""Standard streams that never raise, so that a full disk or a `| head` cannot cost a run its results."""

import errno
import io
import os
import select
import sys
from pathlib import Path
from typing import Any

_MOST_KEPT = 1 << 16


class _Forgiving(io.FileIO):
    """`error` is why it stopped writing. `unwritten` is the start of what came after."""

    error = 0
    unwritten = b""

    def write(self, data: Any) -> int:
        while not self.error:
            try:
                written: int | None = super().write(data)
            except OSError as error:
                self.error = error.errno or errno.EIO
                break
            if written is not None:
                return written
            select.select([], [self], [])  # Someone has made it non-blocking, and its reader is behind.
        self.unwritten = (self.unwritten + bytes(data))[:_MOST_KEPT]
        return len(data)


_guarded: dict[str, _Forgiving] = {}
_saved: list[Path] = []


def guard() -> None:
    """Call it before any file is opened, which would otherwise take the number of a closed stream."""
    closed = []
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
        closed.append(number)
    os.close(number)
    for number, name in (1, "stdout"), (2, "stderr"):
        stream = getattr(sys, name)
        if stream is not getattr(sys, f"__{name}__"):
            continue
        raw = _guarded[name] = _Forgiving(number, "w", closefd=False)
        if number in closed:
            raw.error = errno.EBADF
        encoding = stream.encoding if stream else None
        setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True))


def note_saved(folder: Path) -> None:
    """The command's results are in this folder, so what it prints is only a copy."""
    _saved.append(folder.absolute())


def explain_lost_output() -> bool:
    """Say why the standard output is incomplete, if it is. Returns whether that is a failure of the command."""
    sys.stdout.flush()
    raw = _guarded.get("stdout")
    if raw is None or not raw.unwritten:
        return False
    why = {errno.EPIPE: "its reader has gone", errno.EBADF: "it is closed"}.get(raw.error, os.strerror(raw.error))
    message = f"convfuzz: cannot write to standard output: {why}."
    if _saved:
        print(f"{message} The results are saved in {_saved[-1]}.", file=sys.stderr)
        return False
    if raw.error == errno.EPIPE:
        print(message, file=sys.stderr)
        return False
    print(f"{message} It would have held:\n{raw.unwritten.decode(errors='replace').rstrip()}", file=sys.stderr)
    return True
