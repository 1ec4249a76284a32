"""Values as C++ source, in the types of ONNX Runtime's own tests."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from convfuzz.oracles.model import INTEGERS, NAMES, Array, Attribute, Floats, is_float

TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "MLFloat16",
    "bfloat16": "BFloat16",
    "bool": "bool",
    "int4": "Int4x2",
    "uint4": "UInt4x2",
    "int2": "Int2x4",
    "uint2": "UInt2x4",
    **{name: f"{name}_t" for name in INTEGERS},
}
_PER_BYTE = {"int4": 2, "uint4": 2, "int2": 4, "uint2": 4}


def attribute(value: Attribute) -> str:
    if isinstance(value, tuple):
        return "std::vector<int64_t>" + braces(map(_integer, value))
    if isinstance(value, Floats):
        return "std::vector<float>" + braces(_real(entry, "float") for entry in value.values)
    if isinstance(value, str):
        return f"std::string({quoted(value)})"
    return _real(value, "float") if isinstance(value, float) else f"int64_t{{{_integer(value)}}}"


def elements(array: Array) -> str:
    dtype, flat = NAMES[array.dtype], array.reshape(-1)
    kind = TYPES[dtype]
    if dtype == "bool":
        return braces(str(value).lower() for value in flat.tolist())
    if is_float(dtype):
        items = [_real(value, "double" if dtype == "float64" else "float") for value in flat.astype(float).tolist()]
        return braces([f"{kind}({item})" for item in items] if array.itemsize == 2 else items)
    if count := _PER_BYTE.get(dtype):
        groups = np.pad(flat.astype(int), (0, -flat.size % count)).reshape(-1, count).tolist()
        return braces(f"{kind}({', '.join(map(str, group))})" for group in groups)
    return braces(map(_integer, flat.tolist()))


def node_args(names: Iterable[str]) -> str:
    return braces(f"arg({quoted(name)})" for name in names)


def held_in(names: Iterable[str], variables: Mapping[str, str]) -> str:
    return braces(variables.get(name, "builder.MakeEmptyInput()") for name in names)


def quoted(text: str) -> str:
    octets = text.encode(errors="replace")
    return '"' + "".join(chr(at) if 32 <= at < 127 and chr(at) not in '"\\?' else f"\\{at:03o}" for at in octets) + '"'


def identifier(text: str) -> str:
    return re.sub(r"^(?![A-Za-z])", "t", re.sub(r"[^A-Za-z0-9_]", "", text))


def braces(items: Iterable[object]) -> str:
    lines = [""]
    for item in map(str, items):
        if lines[-1] and len(lines[-1]) + len(item) > 100:
            lines.append("")
        lines[-1] += f"{item}, "
    text = "\n    ".join(line.rstrip() for line in lines).removesuffix(",")
    return f"{{\n    {text}}}" if len(lines) > 1 else f"{{{text}}}"


def _integer(value: int) -> str:
    if value == -(2**63):
        return "std::numeric_limits<int64_t>::min()"
    return f"{value}u" if value >= 2**63 else str(value)


def _real(value: float, kind: str) -> str:
    if np.isnan(value):
        return f"std::numeric_limits<{kind}>::quiet_NaN()"
    if np.isinf(value):
        return f"{'-' if value < 0 else ''}std::numeric_limits<{kind}>::infinity()"
    return repr(value) if kind == "double" else f"{np.float32(value)!s}f"
