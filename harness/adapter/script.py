"""Text and arrays as source code, for the templates of reproducers. The Python runs on NumPy 1 and 2."""

import base64
import math
import re
import textwrap
import zlib

import numpy as np

from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY
from convfuzz.oracles.model import NAMES, Array, is_float

_SHOWN_CHARACTERS = 600
_WIDTH = 100
_SPELLED_OUT = 400
"""Larger arrays are written compactly."""
_LONGEST_PERIOD = 64
_NOT_FINITE = {"nan": "np.nan", "inf": "np.inf", "-inf": "-np.inf"}
_STANDARD_MODULES = (
    *("base64", "ctypes", "faulthandler", "mmap", "os", "pathlib"),
    *("subprocess", "sys", "tempfile", "types", "zlib"),
)


def comment(text: str) -> str:
    """Any text as wrapped comment lines. Nothing in it can end the comment or declare the file's encoding."""
    lines: list[str] = []
    for line in text.splitlines():
        printable = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line.expandtabs(4))
        printable = printable.replace("coding:", "coding :").replace("coding=", "coding =")
        lines += textwrap.wrap(printable, _WIDTH, break_on_hyphens=False) or [""]
    return "\n".join(f"# {line}".rstrip() for line in lines)


def slash_comment(text: str) -> str:
    """The same for C++ and JavaScript. No backslash or trigraph carries it on, and no tag ends a page's script."""
    text = comment(text).replace("??/", "?? /").replace("</", "< /").replace("<!", "< !")
    return re.sub("(?m)^#", "//", re.sub(r"(?m)\\$", r"\\.", text))


def excerpt(message: str) -> str:
    """As much of a runtime's message as an opening comment quotes."""
    return message[:_SHOWN_CHARACTERS].strip()


def longest_phrase(message: str) -> str:
    """The part of a message that is likeliest to stay the same on another machine and release."""
    return max(re.split(r"[\d\n]+|\S*/\S*", message), key=len).strip()[:120]


def text_literal(content: bytes) -> str:
    """A file as a readable string literal. Encoded with `surrogateescape`, it gives the same bytes back."""
    text = content.decode(errors="surrogateescape").replace("\\", "\\\\")
    text = re.sub(r"'(?=''|'?\Z)", r"\\'", text)
    text = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    return f"'''\\\n{text}'''"


def with_standard_imports(source: str) -> str:
    """`source`, after the imports of the standard modules that it uses."""
    used = set(re.findall(r"(?<![\w./])(\w+)\.[A-Za-z]", source))
    imports = "".join(f"import {module}\n" for module in _STANDARD_MODULES if module in used)
    return f"{imports}\n{source}".lstrip()


def widened(array: Array) -> Array:
    """The same values in a type that NumPy has: float32 for bfloat16 and narrower floats, int8 for 2 and 4 bits."""
    name = NAMES[array.dtype]
    if name not in BEYOND_NUMPY:
        return array
    return array.astype(np.float32 if is_float(name) else np.int8)


def distinct(array: Array) -> Array:
    return np.unique(widened(array))


def literal(array: Array) -> str:
    """An expression for `widened(array)`. Every value comes back exactly, NaN, -0 and the int64 extremes included."""
    array = widened(array)
    dtype = "bool" if array.dtype == bool else f"np.{array.dtype}"
    shape, flat = array.shape, array.reshape(-1)
    if array.size == 0:
        return f"np.zeros({shape}, {dtype})"
    if array.size > 4:
        if _repeats(flat, 1):
            return f"np.full({shape}, {number(flat[0])}, {dtype})"
        if _counts_from(0, flat):
            return f"np.arange({array.size}, dtype={dtype}){_reshape(shape)}"
        if _counts_from(1, flat):
            return f"np.arange(1, {array.size + 1}, dtype={dtype}){_reshape(shape)}"
    if array.size <= _SPELLED_OUT:
        nested = f"np.array({_nested(array)}, {dtype})"
        if len(nested) <= _WIDTH - 20 and array.ndim < 3:
            return nested
        return f"np.array({_values(flat)}, {dtype}){_reshape(shape)}"
    for period in range(2, _LONGEST_PERIOD):
        if _repeats(flat, period):
            return f"np.resize(np.array({_values(flat[:period])}, {dtype}), {shape})"
    return _packed(array, dtype)


def _values(flat: Array) -> str:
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
        return _NOT_FINITE[str(exact)]
    if exact.is_integer() and abs(exact) < 1e9 and str(exact) != "-0.0":
        return str(int(exact))
    # Python reads the digits as a double first, and rounding twice may miss.
    return str(value) if type(value)(float(str(value))) == value else repr(exact)


def rounded_up(bound: Array) -> Array:
    """To three digits, which read better than seventeen."""
    bound = np.asarray(bound, np.float64)
    short = [float(f"{value * 1.005:.3g}") for value in bound.reshape(-1).tolist()]
    return np.asarray(np.maximum(np.array(short).reshape(bound.shape), bound))


def _repeats(flat: Array, period: int) -> bool:
    return flat[period:].tobytes() == flat[:-period].tobytes()


def _counts_from(first: int, flat: Array) -> bool:
    if flat.dtype == bool or (flat.itemsize < 4 and flat.size > 100):  # A narrow type cannot count far.
        return False
    return flat.tobytes() == np.arange(first, first + flat.size, dtype=flat.dtype).tobytes()


def _reshape(shape: tuple[int, ...]) -> str:
    return "" if len(shape) == 1 else f".reshape({', '.join(map(str, shape)) or '()'})"


def _nested(array: Array) -> str:
    return f"[{', '.join(_nested(array[row, ...]) for row in range(len(array)))}]" if array.ndim else number(array[()])


def _packed(array: Array, dtype: str) -> str:
    stored = _narrowest(array)
    text = base64.b64encode(zlib.compress(stored.tobytes())).decode()
    lines = "\n".join(f'    "{text[start : start + _WIDTH]}"' for start in range(0, len(text), _WIDTH))
    source = f"zlib.decompress(base64.b64decode(\n{lines}\n))"
    if stored is array:
        return f"np.frombuffer({source}, {dtype}){_reshape(array.shape)}.copy()"
    return f"np.frombuffer({source}, np.{stored.dtype}){_reshape(array.shape)}.astype({dtype})"


def _narrowest(array: Array) -> Array:
    """Small whole numbers as bytes or 16-bit integers, which compress to far less than their floats."""
    for narrow in np.dtype(np.int8), np.dtype(np.int16):
        if narrow.itemsize < array.itemsize:
            with np.errstate(invalid="ignore"):
                stored = array.astype(narrow)
            if stored.astype(array.dtype).tobytes() == array.tobytes():
                return stored
    return array
