"""Names the CUDA kernels that a process launches, through CUPTI, whichever library launches them."""

from __future__ import annotations

import ctypes
import ctypes.util
import functools
import re
import sys
from pathlib import Path
from typing import Any

_DRIVER_API = 1
_MOST_CALLBACK_IDS = 1024
_LAUNCH = re.compile(rb"cuLaunch(Cooperative)?Kernel(Ex)?(_ptsz)?")
_WRAPPED = re.compile(r"::Kernel\d*<(\w+)")


class _CallbackData(ctypes.Structure):
    """The start of CUpti_CallbackData."""

    _fields_ = (
        ("site", ctypes.c_int),
        ("function", ctypes.c_char_p),
        ("parameters", ctypes.c_void_p),
        ("result", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
    )


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.POINTER(_CallbackData))


class Launches:
    """`details` says why no kernel is named, if CUPTI is missing or a profiler or compute-sanitizer has taken it."""

    def __init__(self) -> None:
        self._symbols: dict[bytes, None] = {}
        self._callback = _Callback(self._note)
        self.details: dict[str, str] = {}
        try:
            self._subscribe()
        except OSError as error:
            self.details["kernels not named"] = str(error)

    def _subscribe(self) -> None:
        wheels = (str(path) for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libcupti.so*"))
        cupti = ctypes.CDLL(next(wheels, None) or ctypes.util.find_library("cupti") or "libcupti.so")
        subscriber, name = ctypes.c_void_p(), ctypes.c_char_p()
        if status := cupti.cuptiSubscribe(ctypes.byref(subscriber), self._callback, None):
            raise OSError(f"CUPTI refused with status {status}")
        for number in range(_MOST_CALLBACK_IDS):
            known = not cupti.cuptiGetCallbackName(_DRIVER_API, number, ctypes.byref(name))
            if known and _LAUNCH.fullmatch(name.value or b""):
                cupti.cuptiEnableCallback(1, subscriber, _DRIVER_API, number)

    def _note(self, _: Any, domain: int, number: int, data: Any) -> None:
        if symbol := data.contents.symbol:
            self._symbols[symbol] = None

    def take(self) -> list[str]:
        """The kernels launched since the last call, each once."""
        symbols, self._symbols = self._symbols, {}
        return list(dict.fromkeys(map(kernel_name, symbols)))


@functools.cache
def kernel_name(symbol: bytes) -> str:
    """A function's own name, without namespace or template arguments. CUTLASS has it in the first of those."""
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    text: str = (demangle(symbol, None, None, ctypes.byref(ctypes.c_int())) or symbol).decode()
    if wrapped := _WRAPPED.search(text):
        return wrapped[1]
    text = text.replace("(anonymous namespace)", "")
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    return re.split(r"::| ", text.partition("(")[0])[-1]
