"""Source text that every `repro.py` shares. It runs on NumPy 1 and 2.

It assumes `import numpy as np`, and what `standard_imports` gives for it.
"""

import base64
import math
import re
import textwrap
import zlib

import numpy as np

from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY
from convfuzz.oracles import Expected
from convfuzz.oracles.model.dtypes import NAMES, Array, is_float

SHOWN_CHARACTERS = 600
"""How much of a runtime's message an opening comment quotes."""

_WIDTH = 100
_SPELLED_OUT = 400
"""Larger arrays are written compactly."""
_LONGEST_PERIOD = 64
_STANDARD_MODULES = ("base64", "ctypes", "faulthandler", "mmap", "os", "sys", "types", "zlib")

FENCE = '''\
def fenced(array, at_end):
    """A copy that ends at, or starts after, an unreadable page, so that a stray access faults."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    memory[:] = 0xFF
    for address in memory.ctypes.data, memory.ctypes.data + page + room:
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), ctypes.c_size_t(page), 0)
    copy = np.ndarray(array.shape, array.dtype, memory, page + room - array.nbytes if at_end else page)
    copy[...] = array
    return copy
'''
"""Defines `fenced(array, at_end)`, as the workers have it."""


def comment(text: str) -> str:
    """Any text as wrapped comment lines. Nothing in it can end the comment or declare the file's encoding."""
    lines: list[str] = []
    for line in text.splitlines():
        printable = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line.expandtabs(4))
        printable = printable.replace("coding:", "coding :").replace("coding=", "coding =")
        lines += textwrap.wrap(printable, _WIDTH, break_on_hyphens=False) or [""]
    return "\n".join(f"# {line}".rstrip() for line in lines)


def standard_imports(source: str) -> str:
    """The statements that import the standard modules which `source` uses and does not import itself."""
    used = set(re.findall(r"(?<![\w./])(\w+)\.[A-Za-z]", source)) - set(re.findall(r"(?m)^import (\w+)$", source))
    return "\n".join(f"import {module}" for module in _STANDARD_MODULES if module in used)


def watchdog(seconds: float = 10) -> str:
    """A statement that ends the script with status 1, and shows where it stood, once `seconds` have passed."""
    return f"faulthandler.dump_traceback_later({seconds:g}, exit=True)  # Give up on a hang."


def widened(array: Array) -> Array:
    """The same values in a type that NumPy has: float32 for bfloat16 and narrower floats, int8 for 2 and 4 bits."""
    name = NAMES[array.dtype]
    return array.astype(np.float32 if is_float(name) else np.int8) if name in BEYOND_NUMPY else array


def literal(array: Array) -> str:
    """An expression for `widened(array)`. Every value comes back exactly, NaN, -0 and the int64 extremes included.

    For the bits of a type that NumPy lacks, pass `array.view(wire.storage(dtype))`.
    """
    array = widened(array)
    dtype = "bool" if array.dtype == bool else f"np.{array.dtype}"
    shape, flat = array.shape, array.reshape(-1)
    if array.size == 0:
        return f"np.zeros({shape}, {dtype})"
    if array.size > 4:
        if _repeats(flat, 1):
            return f"np.full({shape}, {number(flat[0])}, {dtype})"
        for first in 0, 1:
            if array.dtype != bool and _counts_from(first, flat):
                return f"np.arange({'1, ' * first}{first + array.size}, dtype={dtype}){_reshape(shape)}"
    if array.size <= _SPELLED_OUT:
        if len(nested := f"np.array({_nested(array)}, {dtype})") <= _WIDTH - 20 and array.ndim < 3:
            return nested
        return f"np.array({values(flat)}, {dtype}){_reshape(shape)}"
    for period in range(2, _LONGEST_PERIOD):
        if _repeats(flat, period):
            return f"np.resize(np.array({values(flat[:period])}, {dtype}), {shape})"
    return _packed(array, dtype)


def values(flat: Array) -> str:
    """A vector as a list display, on several lines if it is long."""
    text = ", ".join(map(number, flat))
    if len(text) <= _WIDTH - 40:
        return f"[{text}]"
    lines = textwrap.wrap(text, _WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return "[\n" + "\n".join(lines) + ",\n]"


def number(value: object) -> str:
    """The shortest text that gives this Python or NumPy scalar back in its own type."""
    if not isinstance(value, float | np.floating):
        return str(value)
    exact = float(value)
    if not math.isfinite(exact):
        return "np.nan" if math.isnan(exact) else "np.inf" if exact > 0 else "-np.inf"
    if exact.is_integer() and abs(exact) < 1e9 and str(exact) != "-0.0":
        return str(int(exact))
    # Python reads the digits as a double first, and rounding twice may miss.
    return str(value) if type(value)(float(str(value))) == value else repr(exact)


def check(actual: str, expected: Expected, *, dtype: str | None = None, label: str | None = None) -> str:
    """Statements that fail unless the NumPy array in the variable `actual` has the expected shape and values.

    The array must be of a type that NumPy has. `dtype`, an expression for the name of the result's own type, is
    checked first if it is given.
    """
    label = label or actual
    lines = []
    if dtype is not None:
        lines.append(f"assert {dtype} == {expected.dtype!r}, ({f'{label} has type'!r}, {dtype})")
    lines.append(f"assert {actual}.shape == {expected.shape}, ({f'{label} has shape'!r}, {actual}.shape)")
    if expected.values is None:
        return "\n".join(lines)
    lines.append(f"expected = {literal(expected.values)}")
    if expected.bound is None:
        lines.append(f"np.testing.assert_array_equal({actual}, expected, err_msg={label!r})")
    else:
        lines += [
            f"bound = {literal(_rounded_up(expected.bound))}  # The most that rounding explains.",
            'with np.errstate(invalid="ignore"):',
            f"    close = (abs({actual} - expected) <= bound) | ({actual} == expected) | np.isinf(bound)",
            f"close |= np.isnan({actual}) & np.isnan(expected)",
            f"assert close.all(), ({f'{label} holds'!r}, {actual}[~close], 'in place of', expected[~close])",
        ]
    return "\n".join(lines)


def check_palette(actual: str, palette: Array) -> str:
    """Statements that fail if the NumPy array in the variable `actual` holds a value that `palette` lacks."""
    allowed = np.unique(widened(palette))
    stray = f"~np.isin({actual}, allowed)"
    if allowed.dtype.kind == "f" and np.isnan(allowed).any():
        stray += f" & ~np.isnan({actual})"
    return (
        f"allowed = {literal(allowed)}\n"
        f"stray = {actual}[{stray}]\n"
        'assert stray.size == 0, ("values that come from no input", stray)'
    )


def _rounded_up(bound: Array) -> Array:
    """To three digits, which read better than seventeen."""
    bound = np.asarray(bound, np.float64)
    short = [float(f"{value * 1.005:.3g}") for value in bound.reshape(-1).tolist()]
    return np.asarray(np.maximum(np.array(short).reshape(bound.shape), bound))


def _repeats(flat: Array, period: int) -> bool:
    return flat[period:].tobytes() == flat[:-period].tobytes()


def _counts_from(first: int, flat: Array) -> bool:
    if flat.itemsize < 4 and flat.size > 100:  # A narrow type cannot count far.
        return False
    return flat.tobytes() == np.arange(first, first + flat.size, dtype=flat.dtype).tobytes()


def _reshape(shape: tuple[int, ...]) -> str:
    return "" if len(shape) == 1 else f".reshape({', '.join(map(str, shape)) or '()'})"


def _nested(array: Array) -> str:
    return f"[{', '.join(_nested(array[row, ...]) for row in range(len(array)))}]" if array.ndim else number(array[()])


def _packed(array: Array, dtype: str) -> str:
    text = base64.b64encode(zlib.compress(array.tobytes())).decode()
    lines = "\n".join(f'    "{text[start : start + _WIDTH]}"' for start in range(0, len(text), _WIDTH))
    return f"np.frombuffer(zlib.decompress(base64.b64decode(\n{lines}\n)), {dtype}){_reshape(array.shape)}.copy()"
