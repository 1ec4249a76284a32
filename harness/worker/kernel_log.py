"""A file in which a worker notes each kernel before it runs, so that even a run that dies names its kernels.

The harness makes the file. A module gets its descriptor as the option `kernel_log`, and a command as number 4.
oneDNN's verbose lines may go into it too.
"""

import os
import re
import tempfile
from collections.abc import Callable

from .runtime import MemoryFault, Reply

_NOTE = "kernel,"
_PRIMITIVES = "convolution|deconvolution|pooling|pooling_v2"
_ONEDNN = re.compile(rf"verbose,.*?\b(exec|create:\w+),cpu,({_PRIMITIVES}),([^,]+),(\w+),([^,]+),")
_SOURCE_TYPE = re.compile(r"src[:_]([a-z]+\d+)")
_CHANNELS_LAST = re.compile(r"(?:src|dst)\S*:acd?e?b:")
_ONE_KERNEL_FOR_ANY_TAG = re.compile(r"brg|brdgmm|int8|8s32|\bref")
"""These take channels_last alone, or any layout alike. The tag would only show whether some axis has length 1."""
_AS_CONVOLUTION = "conv:any+"
"""Begins the name of a deconvolution that only calls a convolution's kernel, for the opposite pass."""
_OPPOSITE = {"forward": "backward_data", "backward_data": "forward"}
_TYPE_NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "u8": "uint8", "s8": "int8"}


class KernelLog:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def note(self, *paths: str) -> None:
        os.write(self.descriptor, "".join([f"{_NOTE}{path}\n" for path in paths]).encode())

    def clear(self) -> None:
        os.ftruncate(self.descriptor, 0)

    def record(self, run: Callable[[], Reply]) -> Reply:
        """Give a run the paths that are noted while it lasts, unless its reply has better ones."""
        try:
            reply = run()
            return reply if reply.paths else reply._replace(paths=self.read())
        except MemoryFault as fault:
            fault.paths = self.read()
            raise
        finally:
            self.clear()

    def read(self, *, unfinished: bool = False) -> tuple[str, ...]:
        """The paths in the file, in order.

        oneDNN reports a primitive when it is made, and again when it has run. If an `unfinished` run ended between the
        two, only that primitive counts.
        """
        size = os.fstat(self.descriptor).st_size
        if not size:
            return ()
        text = os.pread(self.descriptor, size, 0).decode(errors="replace")
        paths: list[str] = []
        running: list[str] = []
        for line in text.splitlines():
            if line.startswith(_NOTE):
                paths.append(line.removeprefix(_NOTE))
                running = []
            elif "reorder" not in line and (found := _ONEDNN.search(line)):
                if found[1] == "exec":
                    paths += _onednn_paths(*found.groups()[1:])
                    running = []
                elif unfinished:
                    running = _onednn_paths(*found.groups()[1:])
        return tuple(dict.fromkeys(running or paths))


def calls_the_next(path: str) -> bool:
    """Whether it is a deconvolution that leaves its work to the path after it, which is named for another pass."""
    return _AS_CONVOLUTION.rstrip("+") in path.split()


def nameless_file() -> int:
    """A crash leaves nothing of it behind."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("convfuzz")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _onednn_paths(primitive: str, implementation: str, direction: str, tensors: str) -> list[str]:
    direction = "forward" if direction.startswith("forward") else direction
    traits = [_TYPE_NAMES.get(dtype, dtype) for dtype in _SOURCE_TYPE.findall(tensors)[:1]]
    if implementation.startswith(_AS_CONVOLUTION):
        kernel, opposite = implementation.removeprefix(_AS_CONVOLUTION), _OPPOSITE.get(direction, direction)
        wrapper = " ".join(["onednn", primitive, _AS_CONVOLUTION.rstrip("+"), direction, *traits])
        return [wrapper, *_onednn_paths("convolution", kernel, opposite, tensors)]
    if _CHANNELS_LAST.search(tensors) and not _ONE_KERNEL_FOR_ANY_TAG.search(implementation):
        traits.append("channels_last")
    return [" ".join(["onednn", primitive, implementation, direction, *traits])]
