"""An allocator that poisons each block and puts canaries around it, to stand in for a runtime's caching one.

Reproducers carry this file's text, so it imports only the standard library.
"""

import ctypes
from typing import Protocol

POISON = 0xFF  # In every byte, this is a NaN of each floating-point type.
CANARY = 512  # Bytes on each side of a block. Blocks are aligned to it, as those of torch's own allocator are.
CHUNK = 128 << 20


class Memory(Protocol):
    """Raw memory, on a device or on the host."""

    def reserve(self, size: int) -> int:
        """The address, or 0 if there is no room."""

    def release(self, address: int) -> None: ...

    def fill(self, address: int, size: int) -> None: ...

    def read(self, address: int, size: int) -> bytes: ...

    def wait(self) -> None:
        """Until all that was started has ended."""


class DeviceMemory:
    """The memory of the first CUDA device, through the driver, which every runtime shares."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._context = ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), 0)
        self._call("cuCtxSetCurrent", self._context)
        name = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", name, len(name), 0)
        self.name = name.value.decode()

    def reserve(self, size: int) -> int:
        address = ctypes.c_uint64()
        self._driver.cuCtxSetCurrent(self._context)  # Backward passes allocate from a thread of their own.
        self._driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
        return address.value

    def release(self, address: int) -> None:
        self._call("cuMemFree_v2", ctypes.c_uint64(address))

    def fill(self, address: int, size: int) -> None:
        self._call("cuMemsetD8_v2", ctypes.c_uint64(address), POISON, ctypes.c_size_t(size))

    def read(self, address: int, size: int) -> bytes:
        copy = ctypes.create_string_buffer(size)
        self._call("cuMemcpyDtoH_v2", copy, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return copy.raw

    def wait(self) -> None:
        self._call("cuCtxSynchronize")

    def _call(self, name: str, *args: object) -> None:
        if status := getattr(self._driver, name)(*args):
            text = ctypes.c_char_p()
            self._driver.cuGetErrorString(status, ctypes.byref(text))
            raise RuntimeError(f"CUDA driver error: {(text.value or b'').decode()} in {name}")


class GuardedAllocator:
    """A freed block is not used again before `sweep` has poisoned it, so no result can be left over from another.

    Only `sweep` and a new chunk wait for the device. Processes take turns on it, so each wait costs a time slice.
    """

    def __init__(self, memory: Memory, cap: int) -> None:
        self._memory, self._cap = memory, cap
        self._chunks: dict[int, int] = {}
        self._gaps: list[list[int]] = []
        self._blocks: dict[int, int] = {}
        self._freed: set[int] = set()
        self._callbacks = (
            ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(self.allocate),
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.free),
        )
        self.refused = False
        """Whether a request since the last sweep got no memory."""

    def allocate(self, size: int) -> int:
        """The address, or 0 if there is no room."""
        room = _room(size)
        gap = next((gap for gap in self._gaps if gap[1] - gap[0] >= room), None) or self._grow(room)
        if not gap:
            self.refused = True
            return 0
        address = gap[0] + CANARY
        gap[0] += room
        self._blocks[address] = size
        return address

    def free(self, address: int) -> None:
        if address in self._blocks:
            self._freed.add(address)

    def sweep(self) -> str:
        """Poison the freed blocks, and say how a canary was damaged, if one was."""
        self._memory.wait()
        damage = self._damage()
        for address, size in self._blocks.items() if damage else ():
            self._memory.fill(address - CANARY, CANARY)
            self._memory.fill(address + size, _room(size) - CANARY - size)
        freed = [(address - CANARY, _room(self._blocks.pop(address))) for address in sorted(self._freed)]
        for start, size in self._joined(freed):
            self._memory.fill(start, size)
        if freed or damage:
            self._memory.wait()
        self._freed.clear()
        self.refused = False
        self._find_gaps()
        return damage

    def _damage(self) -> str:
        sides = []
        for address, size in sorted(self._blocks.items()):
            sides.append((address - CANARY, CANARY, f"before a block of {size} bytes"))
            sides.append((address + size, _room(size) - CANARY - size, f"past the end of a block of {size} bytes"))
        remaining = iter(sides)
        for start, size in self._joined([side[:2] for side in sides], across=1 << 16):
            copy = self._memory.read(start, size)
            for address, length, where in remaining:
                if copy.count(POISON, address - start, address - start + length) != length:
                    return f"it wrote {where}"
                if address + length == start + size:
                    break
        return ""

    def _joined(self, spans: list[tuple[int, int]], across: int = 0) -> list[tuple[int, int]]:
        """Spans in order of address, with neighbours in one chunk made one, since each call to a device is dear."""
        joined: list[tuple[int, int]] = []
        for start, size in spans:
            if joined and start - sum(joined[-1]) <= across and self._chunk_of(start) == self._chunk_of(joined[-1][0]):
                joined[-1] = joined[-1][0], start + size - joined[-1][0]
            else:
                joined.append((start, size))
        return joined

    def _chunk_of(self, address: int) -> int:
        return max(start for start in self._chunks if start <= address)

    def _grow(self, room: int) -> list[int]:
        size = max(room, CHUNK)
        start = self._memory.reserve(size) if sum(self._chunks.values()) + size <= self._cap else 0
        if not start:
            return []
        self._memory.fill(start, size)
        self._memory.wait()
        self._chunks[start] = size
        self._gaps.append([start, start + size])
        return self._gaps[-1]

    def _find_gaps(self) -> None:
        """The first chunk is kept; another goes once it is empty."""
        self._gaps = []
        for position, (start, size) in enumerate(list(self._chunks.items())):
            live = sorted(address for address in self._blocks if start <= address < start + size)
            if position and not live:
                self._memory.release(start)
                del self._chunks[start]
                continue
            begin = start
            for address in live:
                self._gaps.append([begin, address - CANARY])
                begin = address - CANARY + _room(self._blocks[address])
            self._gaps.append([begin, start + size])

    def callbacks(self) -> tuple[int, int]:
        """The addresses of C functions `void *allocate(size_t, ...)` and `void free(void *, ...)`."""
        allocate, free = (ctypes.cast(callback, ctypes.c_void_p).value or 0 for callback in self._callbacks)
        return allocate, free


def _room(size: int) -> int:
    return -(-size // CANARY) * CANARY + 2 * CANARY
