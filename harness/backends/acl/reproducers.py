"""Reproducers for the Arm Compute Library: the call in C++, and a `repro.py` that builds and runs it."""

import json
import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convfuzz.harness.adapter import Symptom, Templates
from convfuzz.harness.execution.compare import missed_reading
from convfuzz.oracles.model import DTYPES, Array, Case, Unspecified, Valid, Verdict

from .call import Call, Operand
from .messages import gist
from .toolchain import FLAGS, INCLUDE_FOLDERS, LIBRARY_FOLDERS, OPENCL_FLAGS, SOURCES, STAND_IN_FLAGS, Toolchain

_ELEMENTS = {"float32": "float", "float64": "double", "float16": "half", "bfloat16": "uint16_t", "bool": "uint8_t"}
_NOT_FINITE = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
# What validate() and configure() take; a role stands for its tensor. The default is x, y.
_SIGNATURES = {
    "ConvolutionLayer": "x w bias y window WeightsInfo() dilation activation false groups",
    "DepthwiseConvolutionLayer": "x w bias y window multiplier activation dilation",
    "DeconvolutionLayer": "x w bias y window",
    "Conv3D": "x w bias y settings",
    "PoolingLayer": "x y pool",
    "Pooling3dLayer": "x y pool",
    "PadLayer": "x y padding value mode",
    "DepthToSpaceLayer": "x y block",
    "SpaceToDepthLayer": "x y block",
    "BatchToSpaceLayer": "x block_x block_y y",
    "ConvertFullyConnectedWeights": "x y original layout",
    "WeightsReshapeKernel": "x bias y groups",
}


class Setting(NamedTuple):
    """`prefix` is NE or CL. `opencl` holds a real driver's folders, or is None for the stand-in."""

    prefix: str
    tools: Toolchain
    opencl: Sequence[str] | None
    keeps_padding: bool
    guarded: bool
    threads: int


def reproducers(call: Call, case: Case, verdict: Verdict, symptom: Symptom, setting: Setting) -> dict[str, str]:
    neon = setting.prefix == "NE"
    stand_in = not neon and setting.opencl is None
    runs = not stand_in and case.nodes[0].domain != "acl"
    y = call.operands["y"]
    # The call states the pads and the rounding, so of an unspecified case's readings only the nearest can be meant.
    missed = missed_reading(case, verdict, symptom.outcome.outputs) if symptom.kind.startswith("wrong") else None
    right = verdict if isinstance(verdict, Valid) else missed
    expected = right.outputs[case.outputs[0]] if right else None
    values = bounds = palette = alternatives = None
    if runs and expected is not None and expected.values is not None:
        values = _list(expected.values, y)
        if expected.bound is not None:
            bounds = _list(np.broadcast_to(expected.bound, expected.shape), y)
        if others := expected.alternatives:
            lists = ", ".join(_list(each, y) for each in others.values)
            alternatives = {"where": _list(others.where, y), "lists": lists, "bounds": _list(others.bound, y)}
    if isinstance(verdict, Unspecified) and verdict.palette is not None:
        palette = _list(verdict.palette.ravel(), Operand(y.dtype, y.type, (0,)))
    signature = _SIGNATURES.get(call.function, "x y").split()
    program = _TEMPLATES.render(
        "repro.cpp",
        **setting._asdict(),
        summary=symptom.summary,
        call=call,
        neon=neon,
        runs=runs,
        own_helper=not neon and not stand_in,
        infos={role: _info(x) for role, x in call.operands.items()},
        shapes={role: x.dimensions for role, x in call.operands.items() if x.dimensions},
        pad_value=_pad_value(call),
        validate=", ".join(_argument(word, call, "{}.info()") for word in signature),
        configure=", ".join(_argument(word, call, "&{}") for word in signature),
        inputs={role: (_element(x), _list(x.data, x)) for role, x in call.operands.items() if x.data is not None},
        element=_element(y),
        shape=expected and Operand(y.dtype, y.type, y.axes, expected.shape).dimensions,
        values=values,
        bounds=bounds,
        alternatives=alternatives,
        valid=isinstance(verdict, Valid),
        kind=symptom.kind,
        palette=palette,
        misleading=json.dumps(gist(symptom.outcome.message)) if symptom.kind == "error_class" else None,
        memory=symptom.kind in ("memory", "crash"),
    )
    tools, flags = setting.tools, FLAGS if neon else FLAGS + OPENCL_FLAGS
    runner = _TEMPLATES.render(
        "repro.py",
        summary=symptom.summary,
        root=str(tools.root),
        includes=INCLUDE_FOLDERS,
        libraries=LIBRARY_FOLDERS,
        compiler=[tools.compiler, *flags],
        emulator=list(tools.emulator),
        stand_in=list(STAND_IN_FLAGS) if stand_in else None,
        opencl=list(setting.opencl or ()),
        patience=20 if neon or stand_in else 300,
    )
    files = {"repro.cpp": program, "repro.py": runner}
    if not neon:
        beside = "stand_in_opencl.cpp" if stand_in else "uniform_groups.h"
        files[beside] = (SOURCES / beside).read_text()
    return files


def _pad_value(call: Call) -> str | None:
    if "value_bits" not in call.arguments:
        return None
    x = call.operands["x"]
    fill = np.frombuffer(call.arguments["value_bits"].to_bytes(8, "little", signed=True), DTYPES[x.dtype], 1)
    return _list(fill, Operand(x.dtype, x.type, (0,)))[1:-1]


def _argument(word: str, call: Call, form: str) -> str:
    if word in call.operands:
        return form.format(word)
    return "nullptr" if word == "bias" else word


def _info(operand: Operand) -> str:
    """The arguments that follow a tensor's shape."""
    scales = [_number(scale) for scale in operand.scales]
    if operand.type == "QSYMM8_PER_CHANNEL":
        return f"DataType::{operand.type}, QuantizationInfo(std::vector<float>{{{', '.join(scales)}}})"
    return f"DataType::{operand.type}" + (f", QuantizationInfo({scales[0]}, {operand.offset})" if scales else "")


def _tensor_shape(dimensions: Sequence[int]) -> str:
    return f"TensorShape({', '.join(f'{size}U' for size in dimensions)})"


def _element(operand: Operand) -> str:
    return _ELEMENTS.get(operand.dtype, f"{operand.dtype}_t")


def _list(array: Array, operand: Operand) -> str:
    """The elements in the library's order. A long double holds each exactly; bfloat16 is given by its bits."""
    if array.dtype == DTYPES["bfloat16"]:
        array = array.view(np.uint16)
    slowest_first = sorted(range(array.ndim), key=lambda axis: -operand.axes[axis])
    text = ", ".join(map(_number, array.transpose(slowest_first).ravel().tolist()))
    return "{" + "\n        ".join(textwrap.wrap(text, 90, break_on_hyphens=False)) + "}"


def _number(value: float) -> str:
    if isinstance(value, int):
        return str(int(value)) if abs(value) < 2**63 else f"{value}.0L"
    if not math.isfinite(value):
        return _NOT_FINITE[str(value)]
    return repr(value) if repr(value) == "-0.0" else repr(value).removesuffix(".0")


_TEMPLATES = Templates(__package__, _tensor_shape)
