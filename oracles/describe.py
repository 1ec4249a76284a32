"""A case in a few lines that a person can read."""

import numpy as np

from .case import Case, Node, Tensor

_SHOWN = 12


def describe(case: Case) -> str:
    lines = [f"{_call(node)}  # opset {case.opset}" for node in case.nodes[:1]] + list(map(_call, case.nodes[1:]))
    lines += (f"{name}: {_tensor(tensor)}" for name, tensor in case.tensors.items())
    lines += (f"{name} in a second run: {_tensor(tensor)}" for name, tensor in case.rerun.items())
    if case.upstream:
        lines.append(f"upstream gradient: {_tensor(case.upstream)}")
    return "\n".join(lines)


def number(value: object) -> str:
    """An element as text: whole numbers without a point, and others to the digits that float32 holds."""
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    return f"{float(value):.9g}"  # type: ignore[arg-type]


def _call(node: Node) -> str:
    arguments = [name or '""' for name in node.inputs]
    arguments += (
        f"{name}={list(value) if isinstance(value, tuple) else value!r}" for name, value in node.attrs.items()
    )
    return f"{', '.join(node.outputs)} = {'.'.join(filter(None, (node.domain, node.op)))}({', '.join(arguments)})"


def _tensor(tensor: Tensor) -> str:
    notes = ["constant"] if tensor.constant else [f"{tensor.declared} shape"] * (tensor.declared != "static")
    notes += [tensor.layout] * (tensor.layout != "contiguous")
    values = [*map(number, tensor.data.ravel()[:_SHOWN]), *["..."] * (tensor.data.size > _SHOWN)]
    return f"{tensor.dtype}{list(tensor.shape)}{''.join(f', {note}' for note in notes)} = [{', '.join(values)}]"
