"""Catches a kernel that reaches outside its tensors, leaves output unwritten or changes an input."""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .runtime import MemoryFault

POISON = 0xFF
"""In every byte, this makes a NaN of each floating-point type, which spreads to whatever is computed from it."""

_OTHER_POISON = 0x5A
_PROT_NONE = 0
_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def poisoned(shape: Sequence[int], dtype: np.dtype[Any], poison: int = POISON) -> np.ndarray[Any, Any]:
    """An array with `poison` in every byte."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(poison)
    return array


def fenced(array: np.ndarray[Any, Any], at_end: bool) -> np.ndarray[Any, Any]:
    """A writable copy that ends at, or starts after, an unreadable page. The slack on its other side is poisoned."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page, flags=mmap.MAP_PRIVATE), np.uint8)
    memory[page : page + room] = POISON
    address = memory.ctypes.data
    if _mprotect(address, page, _PROT_NONE) or _mprotect(address + page + room, page, _PROT_NONE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    start = page + room - array.nbytes if at_end else page
    copy: np.ndarray[Any, Any] = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy


def require_unchanged(name: str, before: np.ndarray[Any, Any], after: np.ndarray[Any, Any]) -> None:
    """Raise `MemoryFault` unless the input called `name` still holds the same bits."""
    if before.tobytes() != after.tobytes():
        raise MemoryFault(f"input {name} was changed")


def fully_written(run: Callable[[int], Mapping[str, np.ndarray[Any, Any]]]) -> Mapping[str, np.ndarray[Any, Any]]:
    """The outputs of `run(poison)`, which fills fresh output buffers with that byte before it calls the kernel.

    A true result may look like poison, as 255 does in uint8. So an element is unwritten, and `MemoryFault` is raised,
    only if it also follows a second poison.
    """
    outputs = run(POISON)
    poisoned_at = {name: _holds(output, POISON) for name, output in outputs.items()}
    if any(mask.any() for mask in poisoned_at.values()):
        again = run(_OTHER_POISON)
        for name, mask in poisoned_at.items():
            if (mask & _holds(again[name], _OTHER_POISON)).any():
                raise MemoryFault(f"output {name} has elements that were never written")
    return outputs


def _holds(array: np.ndarray[Any, Any], poison: int) -> np.ndarray[Any, Any]:
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    return np.asarray(bits == poisoned((1,), bits.dtype, poison))
