"""What a sweep covers, in the words of the report."""

from collections.abc import Container, Sequence
from typing import Any

from convfuzz.oracles.operators import Family, operator_named

from .grids import Grid
from .operands import OPSET, dtype_of, mode_opset


def describe(op: str, grids: Sequence[Grid]) -> dict[str, str]:
    taken: dict[str, dict[Any, None]] = {}
    for grid in grids:
        for name, options in {**grid.per_axis, **grid.once}.items():
            taken.setdefault(name, {}).update(dict.fromkeys(options))
    described = {
        name: ", ".join(values) if isinstance(min(values), str) else f"{min(values)} to {max(values)}"
        for name, values in taken.items()
    }
    if "auto_pad" in described:
        described["auto_pad"] += ", each in place of pads"
    if "rank" not in described:
        described["axes that vary"] = str(grids[0].axes)
    notes = {name: text for grid in grids for name, text in grid.notes.items()}
    fixed = _fixed(op, described)
    fixed = [notes.pop(words) if words in notes else words for words in fixed]
    return described | notes | {"fixed": ", ".join(fixed)}


def _fixed(op: str, varied: Container[str]) -> list[str]:
    operators = [operator_named(name) for name in op.split("+")]
    first, last = operators[0], operators[-1]
    fixed = [dtype_of(first), "static shapes", "constant parameters", f"opset {OPSET}"]
    if mode_opset(last) > OPSET:
        fixed[-1] += f" ({mode_opset(last)} for CRD)"
    if "domain" in varied:
        fixed[-1] += f" (in ONNX's domain {last.opsets[0]}, or {last.opsets[-1]} for a dilation)"
    if "batch" not in varied and "rank" not in varied:
        fixed += "batch 1", "2 channels"
    if last.family in (Family.CONVOLUTION, Family.DEFORMABLE_CONVOLUTION):
        fixed += "2 filters", "one group"
    if "w" in last.inputs:
        fixed.append("no bias")
    if "Pad begin" in varied:
        fixed.append("Pad in constant mode")
    if first.family is Family.PAD:
        fixed.append("a fill of 0")
    if "varying axis" in varied:
        fixed.append("the other axis of size 2 with kernel 1")
    return fixed
