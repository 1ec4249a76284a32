"""A case in a few lines that a person can read."""

import numpy as np

from convfuzz.oracles.model import Case, Node, Tensor

_SHOWN = 12


def describe(case: Case) -> str:
    lines = [_call(node) for node in case.nodes]
    if lines:
        lines[0] += f"  # opset {case.opset}"
    if case.exposed:
        lines.append(f"outputs: {', '.join(case.outputs)}")
    lines += (f"{name}: {_tensor(tensor)}" for name, tensor in case.tensors.items())
    lines += (f"{name} in a second run: {_tensor(tensor)}" for name, tensor in case.rerun.items())
    if case.upstream:
        lines.append(f"upstream gradient: {_tensor(case.upstream)}")
    if case.style.given:
        lines.append(f"style: {', '.join(f'{name}={value}' for name, value in case.style.given.items())}")
    return "\n".join(lines)


def one_line(case: Case) -> str:
    shapes = (f"{name}: {tensor.dtype}{list(tensor.shape)}" for name, tensor in case.tensors.items())
    return f"{'; '.join(map(_call, case.nodes))} with {', '.join(shapes)}"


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
    op = f"{node.domain}.{node.op}" if node.domain else node.op
    return f"{', '.join(node.outputs)} = {op}({', '.join(arguments)})"


def _tensor(tensor: Tensor) -> str:
    notes = [f"{tensor.dtype}{list(tensor.shape)}"]
    if tensor.constant:
        notes.append("constant")
    elif tensor.declared != "static":
        notes.append(f"{tensor.declared} shape")
    if tensor.layout != "contiguous":
        notes.append(tensor.layout)
    values = [number(value) for value in tensor.data.ravel()[:_SHOWN]]
    if tensor.data.size > _SHOWN:
        values.append("...")
    return f"{', '.join(notes)} = [{', '.join(values)}]"
