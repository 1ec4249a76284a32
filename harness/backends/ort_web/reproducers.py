"""Reproducers for ONNX Runtime Web: the case in JavaScript, and a `repro.py` that runs it."""

import base64
import json
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from convfuzz.harness.adapter import Symptom, Templates
from convfuzz.harness.adapter.script import widened
from convfuzz.oracles.model import (
    SUB_BYTE_INTEGERS,
    Array,
    Case,
    Expected,
    Tensor,
    Unspecified,
    Valid,
    Verdict,
    rerun_name,
)

from .messages import gist

_WIDTH = 100
_LONGEST_LISTING = 2000


class Setting(NamedTuple):
    """A file of the package's dist folder, and the session options to use with it."""

    bundle: str
    options: Mapping[str, Any]


def reproducers(
    case: Case,
    model: bytes,
    verdict: Verdict,
    symptom: Symptom,
    *,
    setting: Setting,
    baseline: Setting | None,
    flags: Sequence[str] | None,
) -> dict[str, str]:
    """`flags` are the browser's, or None under Node.js. `baseline` is what an optimised run must agree with."""
    runs = [case, case.second_run()] if case.rerun else [case]

    def results_of(right: Valid) -> list[tuple[int, str, Expected]]:
        named = ((at, name, rerun_name(name) if at else name) for at in range(len(runs)) for name in case.outputs)
        return [(at, name, right.outputs[key]) for at, name, key in named if key in right.outputs]

    expected, readings = results_of(verdict) if isinstance(verdict, Valid) else [], []
    if isinstance(verdict, Unspecified) and symptom.kind.startswith("wrong"):
        readings = [(reading.text, results_of(reading)) for reading in verdict.readings]
    palette = agrees_with = None
    if isinstance(verdict, Unspecified) and symptom.kind not in ("error_class", "crash", "hang"):
        palette, agrees_with = verdict.palette, baseline
    values = {
        "verdict": verdict,
        "symptom": symptom,
        "listing": _listing(case),
        "model": textwrap.wrap(base64.b64encode(model).decode(), _WIDTH),
        "setting": setting,
        "runs": runs,
        "expected": expected,
        "readings": readings,
        "phrase": max(re.split(r"[\d\n]+", gist(symptom.outcome.message)), key=len).strip(),
        "palette": palette,
        "baseline": agrees_with,
        "library": symptom.details.get("library", "node_modules/onnxruntime-web"),
        "flags": flags,
    }
    name, host = ("repro.mjs", "node.py") if flags is None else ("repro.html", "browser.py")
    return {name: _TEMPLATES.render(name, **values), "repro.py": _TEMPLATES.render(host, **values)}


def _listing(case: Case) -> str:
    """The model for a reader: its nodes, and the constants that the bytes hide."""
    lines = [f"The model, at opset {case.opset}:"]
    for node in case.nodes:
        attributes = [
            f"{name}={list(value) if isinstance(value, tuple) else value!r}" for name, value in node.attrs.items()
        ]
        arguments = ", ".join([*(name or "''" for name in node.inputs), *attributes])
        lines.append(f"  {', '.join(node.outputs)} = {node.op}({arguments})")
    for name, tensor in case.tensors.items():
        if tensor.constant:
            elements = textwrap.shorten(_elements(tensor.data), _LONGEST_LISTING, placeholder=" ...]")
            lines.append(f"  {name} is a constant, {tensor.dtype} {list(tensor.shape)}: {elements}")
        else:
            lines.append(f"  {name} is fed; its declared shape is {tensor.declared}")
    return "\n".join(lines)


def _tensor(tensor: Tensor) -> str:
    if tensor.dtype == "float16":
        data = f"Uint16Array.from({_elements(tensor.data.view(np.uint16))}) /* the bits of {_elements(tensor.data)} */"
    elif tensor.dtype in SUB_BYTE_INTEGERS:
        packed = np.frombuffer(onnx.numpy_helper.from_array(tensor.data).raw_data, np.uint8)
        data = f"Uint8Array.from({_elements(packed)}) /* two to a byte: {_elements(tensor.data)} */"
    else:
        data = _elements(tensor.data)
    return f'new ort.Tensor("{tensor.dtype}", {data}, {list(tensor.shape)})'


def _elements(array: Array) -> str:
    suffix = "n" if array.dtype in (np.int64, np.uint64) else ""
    text = ", ".join(_number(value) + suffix for value in widened(array).reshape(-1).tolist())
    return "[" + "\n      ".join(textwrap.wrap(text, _WIDTH, break_on_hyphens=False)) + "]"


def _number(value: float) -> str:
    if isinstance(value, float) and (not math.isfinite(value) or not value.is_integer()):
        return json.dumps(value)
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(int(value))


_TEMPLATES = Templates(__package__, _elements, _tensor)
