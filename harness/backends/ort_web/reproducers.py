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

from convfuzz.harness.adapter import script
from convfuzz.harness.adapter.base import Symptom
from convfuzz.harness.adapter.templating import render
from convfuzz.oracles import Case, Expected, Invalid, Tensor, Unspecified, Valid
from convfuzz.oracles.model.case import rerun_name
from convfuzz.oracles.model.dtypes import SUB_BYTE_INTEGERS, Array
from convfuzz.oracles.model.verdict import Verdict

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
    values: dict[str, Any] = {
        "summary": _comment(symptom.summary),
        "listing": _comment(_listing(case, model)),
        "model": ",\n  ".join(map(json.dumps, textwrap.wrap(base64.b64encode(model).decode(), _WIDTH))),
        "bundle": setting.bundle,
        "options": json.dumps(setting.options),
        "runs": [{_text(name): _tensor(tensor) for name, tensor in run.feeds.items()} for run in runs],
        "expected": [],
        "must_reject": isinstance(verdict, Invalid),
        "misleading": None,
        "palette": None,
        "baseline": None,
    }
    if isinstance(verdict, Valid):
        for index in range(len(runs)):
            for name in case.outputs:
                if expected := verdict.outputs.get(rerun_name(name) if index else name):
                    values["expected"].append((index, _text(name), _expectation(expected)))
    elif symptom.kind == "error_class":
        values["misleading"] = _text(max(re.split(r"[\d\n]+", gist(symptom.outcome.message)), key=len).strip())
    elif isinstance(verdict, Unspecified) and symptom.kind not in ("crash", "hang"):
        if verdict.palette is not None:
            values["palette"] = _list(np.unique(script.widened(verdict.palette)))
        if baseline is not None:
            values["baseline"] = json.dumps(baseline.options)
    name, host = ("repro.mjs", "node") if flags is None else ("repro.html", "browser")
    runner = render(
        f"ort_web/templates/{host}.py",
        summary=script.comment(symptom.summary),
        library=ascii(symptom.details.get("library", "node_modules/onnxruntime-web")),
        flags=[ascii(flag) for flag in flags or ()],
    )
    return {name: render(f"ort_web/templates/{name}", **values), "repro.py": runner}


def _listing(case: Case, model: bytes) -> str:
    """The model for a reader: its nodes, and the constants that the bytes hide."""
    opset = onnx.ModelProto.FromString(model).opset_import[0].version
    lines = [f"The model, at opset {opset}:"]
    for node in case.nodes:
        attributes = [
            f"{name}={list(value) if isinstance(value, tuple) else value!r}" for name, value in node.attrs.items()
        ]
        arguments = ", ".join([*(name or "''" for name in node.inputs), *attributes])
        lines.append(f"  {', '.join(node.outputs)} = {node.op}({arguments})")
    for name, tensor in case.tensors.items():
        if tensor.constant:
            elements = textwrap.shorten(_list(tensor.data), _LONGEST_LISTING, placeholder=" ...]")
            lines.append(f"  {name} is a constant, {tensor.dtype} {list(tensor.shape)}: {elements}")
        else:
            lines.append(f"  {name} is fed; its declared shape is {tensor.declared}")
    return "\n".join(lines)


def _tensor(tensor: Tensor) -> str:
    if tensor.dtype == "float16":
        data = f"Uint16Array.from({_list(tensor.data.view(np.uint16))}) /* the bits of {_list(tensor.data)} */"
    elif tensor.dtype in SUB_BYTE_INTEGERS:
        packed = np.frombuffer(onnx.numpy_helper.from_array(tensor.data).raw_data, np.uint8)
        data = f"Uint8Array.from({_list(packed)}) /* two to a byte: {_list(tensor.data)} */"
    else:
        data = _list(tensor.data)
    return f'new ort.Tensor("{tensor.dtype}", {data}, {list(tensor.shape)})'


def _expectation(expected: Expected) -> str:
    fields = [f'type: "{expected.dtype}"', f"dims: {list(expected.shape)}"]
    if expected.values is not None:
        fields.append(f"values: {_list(expected.values)}")
    if expected.bound is not None:
        fields.append(f"bounds: {_list(np.broadcast_to(expected.bound, expected.shape))}")
    return "{\n    " + ",\n    ".join(fields) + ",\n  }"


def _list(array: Array) -> str:
    suffix = "n" if array.dtype in (np.int64, np.uint64) else ""
    text = ", ".join(_number(value) + suffix for value in script.widened(array).reshape(-1).tolist())
    return "[" + "\n      ".join(textwrap.wrap(text, _WIDTH, break_on_hyphens=False)) + "]"


def _number(value: float) -> str:
    if isinstance(value, float) and (not math.isfinite(value) or not value.is_integer()):
        return json.dumps(value)
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(int(value))


def _text(text: str) -> str:
    """A string literal that cannot end the page's script element."""
    return json.dumps(text).replace("<", "\\u003c")


def _comment(text: str) -> str:
    return re.sub("(?m)^#", "//", re.sub("<(?=[/!])", "< ", script.comment(text)))
