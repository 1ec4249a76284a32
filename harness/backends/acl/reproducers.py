"""Reproducers for the Arm Compute Library: the call in C++, and a `repro.py` that builds and runs it."""

import json
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from convfuzz.harness.adapter import script
from convfuzz.harness.adapter.base import Symptom
from convfuzz.harness.adapter.templating import render
from convfuzz.oracles import Case, Unspecified, Valid
from convfuzz.oracles.model.dtypes import DTYPES, Array
from convfuzz.oracles.model.verdict import Verdict

from .call import Call, Operand
from .toolchain import FLAGS, INCLUDE_FOLDERS, LIBRARY_FOLDERS, OPENCL_FLAGS, SOURCES, STAND_IN_FLAGS, Toolchain

_ELEMENTS = {"float32": "float", "float64": "double", "float16": "half", "bfloat16": "uint16_t", "bool": "uint8_t"}
# What validate() and configure() take; a role stands for its tensor. The default is x, y.
_SIGNATURES = {
    "ConvolutionLayer": "x w bias y window WeightsInfo() dilation ActivationLayerInfo() false groups",
    "DepthwiseConvolutionLayer": "x w bias y window multiplier ActivationLayerInfo() dilation",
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
    expected = verdict.outputs[case.outputs[0]] if isinstance(verdict, Valid) else None
    values = bounds = palette = None
    if runs and expected is not None and expected.values is not None:
        values = _list(expected.values, y)
        if expected.bound is not None:
            bounds = _list(np.broadcast_to(expected.bound, expected.shape), y)
    if isinstance(verdict, Unspecified) and verdict.palette is not None:
        palette = _list(verdict.palette.ravel(), Operand(y.dtype, y.type, (0,)))
    signature = _SIGNATURES.get(call.function, "x y").split()
    program = render(
        "acl/templates/repro.cpp",
        **setting._asdict(),
        summary=_comment(symptom.summary),
        call=call,
        neon=neon,
        runs=runs,
        own_helper=not neon and not stand_in,
        infos={role: _info(x) for role, x in call.operands.items()},
        shapes={role: _shape(x.dimensions) for role, x in call.operands.items() if x.dimensions},
        declarations=_declarations(call),
        validate=", ".join(_argument(word, call, "{}.info()") for word in signature),
        configure=", ".join(_argument(word, call, "&{}") for word in signature),
        inputs={role: (_element(x), _list(x.data, x)) for role, x in call.operands.items() if x.data is not None},
        element=_element(y),
        shape=expected and _shape(Operand(y.dtype, y.type, y.axes, expected.shape).dimensions or ()),
        values=values,
        bounds=bounds,
        valid=expected is not None,
        kind=symptom.kind,
        palette=palette,
        misleading=json.dumps(_condition(symptom.outcome.message)) if symptom.kind == "error_class" else None,
        memory=symptom.kind in ("memory", "crash"),
    )
    tools = setting.tools
    runner = render(
        "acl/templates/repro.py",
        summary=script.comment(symptom.summary),
        root=ascii(str(tools.root)),
        includes=ascii(INCLUDE_FOLDERS),
        libraries=ascii(LIBRARY_FOLDERS),
        compiler=ascii([tools.compiler, *FLAGS, *(() if neon else OPENCL_FLAGS)]),
        emulator=ascii(list(tools.emulator)),
        stand_in=stand_in and ascii(list(STAND_IN_FLAGS)),
        opencl=ascii(list(setting.opencl or ())),
        patience=20 if neon or stand_in else 300,
    )
    beside = () if neon else ("stand_in_opencl.cpp",) if stand_in else ("uniform_groups.h",)
    return {"repro.cpp": program, "repro.py": runner} | {name: (SOURCES / name).read_text() for name in beside}


def _declarations(call: Call) -> list[str]:
    given: dict[str, Any] = dict(call.arguments)
    if call.layout == "NDHWC":
        return _declarations_3d(given)
    lines = []
    if "stride" in given:
        numbers = _joined([*given["stride"], *given["pads"]])
        lines.append("// The strides in x and y, then the pads on the left, right, top and bottom.")
        lines.append(f"const PadStrideInfo window({numbers}, DimensionRoundingType::{given['rounding']});")
    if "dilation" in given:
        lines.append(f"const Size2D dilation({_joined(given['dilation'])});")
    if "pool" in given:
        settings = f"Size2D({_joined(given['kernel'])}), layout, window, {json.dumps(given['exclude_padding'])}"
        lines.append(f"const PoolingLayerInfo pool(PoolingType::{given['pool']}, {settings});")
    if "padding" in given:
        x = call.operands["x"]
        fill = np.frombuffer(given["value_bits"].to_bytes(8, "little", signed=True), DTYPES[x.dtype], 1)
        number = _list(fill, Operand(x.dtype, x.type, (0,)))[1:-1]
        lines.append(f"const PaddingList padding{{{', '.join(f'{{{_joined(pair)}}}' for pair in given['padding'])}}};")
        lines.append("PixelValue value;")
        lines.append(f"*reinterpret_cast<{_element(x)} *>(&value.value) = {_element(x)}({number});")
        lines.append(f"const PaddingMode mode = PaddingMode::{given['mode']};")
    if "original" in given:
        lines.append(f"const TensorShape original = {_shape(given['original'])};")
    lines += [f"const unsigned {name} = {given[name]};" for name in ("groups", "multiplier") if name in given]
    lines += [f"const int {name} = {given[name]};" for name in ("block", "block_x", "block_y") if name in given]
    return lines


def _declarations_3d(given: dict[str, Any]) -> list[str]:
    rounding = f"DimensionRoundingType::{given['rounding']}"
    if "pool" in given:
        settings = f"Size3D({_joined(given['kernel'])}), stride, pads, {json.dumps(given['exclude_padding'])}, false"
        last = f"const Pooling3dLayerInfo pool(PoolingType::{given['pool']}, {settings}, {rounding});"
    else:
        last = f"const Conv3dInfo settings(stride, pads, ActivationLayerInfo(), Size3D(1, 1, 1), {rounding}, false);"
    return [
        f"const Size3D stride({_joined(given['stride'])});",
        f"const Padding3D pads({_joined(given['pads'])});  // Left, right, top, bottom, front and back.",
        last,
    ]


def _argument(word: str, call: Call, form: str) -> str:
    return form.format(word) if word in call.operands else "nullptr" if word == "bias" else word


def _info(operand: Operand) -> str:
    """The arguments that follow a tensor's shape."""
    scales = [_number(scale) for scale in operand.scales]
    if operand.type == "QSYMM8_PER_CHANNEL":
        return f"DataType::{operand.type}, QuantizationInfo(std::vector<float>{{{', '.join(scales)}}})"
    return f"DataType::{operand.type}" + (f", QuantizationInfo({scales[0]}, {operand.offset})" if scales else "")


def _shape(dimensions: Sequence[int]) -> str:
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
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return repr(value) if repr(value) == "-0.0" else repr(value).removesuffix(".0")


def _joined(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))


def _condition(message: str) -> str:
    """A message without its place in the source, which moves between releases."""
    return re.sub(r"^\w+: (in \S+ \S+:\d+: )?", "", message)


def _comment(text: str) -> str:
    # A backslash at the end of a line, spelled plainly or as a trigraph, would carry the comment on.
    return re.sub("(?m)^#", "//", re.sub(r"(?m)(\\|\?\?/)$", r"\1.", script.comment(text)))
