"""The case file: strict, versioned JSON that holds a case's values and executes nothing."""

import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from convfuzz.oracles.model import DTYPES, Attribute, Case, Declared, Floats, Layout, Node, Style, Tensor
from convfuzz.oracles.model.style import Derivative, Gradients, Out, OutputSize
from convfuzz.oracles.operators import OPERATORS

from . import elements
from .documents import json_text, read_json
from .errors import Mismatch, quoted, reading
from .schema import AnyCase, Boolean, Closed, Integer, ListOf, TupleOf, check_format, from_plain, is_whole
from .spelling import spelled
from .wiring import check_wiring, known_node

FORMAT = 1


@dataclass
class _SavedTensor:
    dtype: str
    shape: TupleOf[Integer]
    name: str = ""
    constant: Boolean = False
    declared: AnyCase[Declared] = "static"
    layout: AnyCase[Layout] = "contiguous"
    values: Any = None
    base64: str | None = None


@dataclass
class _SavedNode:
    op: str
    inputs: TupleOf[str]
    outputs: TupleOf[str] = ("y",)
    attrs: dict[str, Any] = field(default_factory=dict)
    domain: str | None = None


@dataclass
class _SavedStyle:
    module: Boolean = False
    unbatched: Boolean = False
    short_arguments: Boolean = False
    output_size: AnyCase[OutputSize] = "none"
    out: AnyCase[Out] = "none"
    conjugate: Boolean = False
    derivative: AnyCase[Derivative] = "reverse"
    gradients: AnyCase[Gradients] = "all"
    symbolic_arguments: Boolean = False
    frozen: Boolean = False


@dataclass
class _SavedCase:
    """Tensors are lists, not objects: their order is that of the graph's inputs, and must survive sorted keys."""

    format: Integer
    opset: Integer
    nodes: ListOf[Closed[_SavedNode]]
    tensors: ListOf[Closed[_SavedTensor]]
    upstream: Closed[_SavedTensor] | None = None
    rerun: ListOf[Closed[_SavedTensor]] = field(default_factory=list)
    exposed: TupleOf[str] = ()
    style: Closed[_SavedStyle] = field(default_factory=_SavedStyle)
    comment: Any = None
    defect: Any = None


def read_case(path: str | os.PathLike[str]) -> Case:
    """The case in a case file or a corpus entry. Raises `BadInput`."""
    return case_from_plain(read_json(Path(path)), os.fspath(path))


def case_text(case: Case) -> str:
    """The text of a case file."""
    return json_text(case_to_plain(case))


def case_to_plain(case: Case) -> dict[str, Any]:
    plain: dict[str, Any] = {
        "format": FORMAT,
        "opset": int(case.opset),
        "nodes": [_plain_node(node) for node in case.nodes],
        "tensors": [{"name": name, **_plain_tensor(tensor)} for name, tensor in case.tensors.items()],
    }
    if case.exposed:
        plain["exposed"] = list(case.exposed)
    if case.style.given:
        plain["style"] = dict(case.style.given)
    if case.upstream is not None:
        plain["upstream"] = _plain_tensor(case.upstream)
    if case.rerun:
        plain["rerun"] = [{"name": name, **_plain_tensor(tensor)} for name, tensor in case.rerun.items()]
    return plain


def case_from_plain(plain: Any, where: str = "") -> Case:
    with reading(where):
        check_format(plain, FORMAT)
        saved = from_plain(Closed[_SavedCase], plain, where)
        case = Case(
            tuple(_node(node, position) for position, node in enumerate(saved.nodes)),
            _tensors(saved.tensors, "tensors"),
            saved.opset,
            upstream=_tensor(saved.upstream, "upstream") if saved.upstream else None,
            rerun=_tensors(saved.rerun, "rerun"),
            exposed=saved.exposed,
            style=Style(**vars(saved.style)),
        )
        check_wiring(case)
    return case


def _plain_node(node: Node) -> dict[str, Any]:
    plain: dict[str, Any] = {"op": node.op}
    if node.domain:
        plain["domain"] = node.domain
    plain |= {"inputs": list(node.inputs), "outputs": list(node.outputs)}
    if node.attrs:
        plain["attrs"] = {name: _plain_attribute(value) for name, value in node.attrs.items()}
    return plain


def _plain_attribute(value: Attribute) -> Any:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tuple):
        return [int(entry) for entry in value]
    if isinstance(value, Floats):
        return {"floats": elements.to_values(np.array(value.values))}
    if isinstance(value, float):
        # Many JSON tools save 1.0 as 1, which would make it an integer attribute.
        if value.is_integer() or not math.isfinite(value):
            return {"float": elements.to_values(np.array(value))[0]}
        return float(value)
    return int(value)


def _plain_tensor(tensor: Tensor) -> dict[str, Any]:
    plain: dict[str, Any] = {"dtype": tensor.dtype, "shape": list(tensor.shape)}
    for key in "constant", "declared", "layout":
        if getattr(tensor, key) != getattr(_SavedTensor, key):
            plain[key] = getattr(tensor, key)
    if tensor.data.size > elements.MAX_LISTED:
        return plain | {"base64": elements.to_base64(tensor.data)}
    return plain | {"values": elements.to_values(tensor.data)}


def _node(saved: _SavedNode, position: int) -> Node:
    try:
        attrs = {name: _attribute(value, name) for name, value in saved.attrs.items()}
        node = known_node(saved.op, saved.domain, saved.inputs, saved.outputs, attrs)
    except Mismatch as mismatch:
        raise mismatch.within("nodes", position) from None
    # Some tools save 2 as 2.0. A float that is meant to stand where an integer belongs is written {"float": 2.0}.
    known = OPERATORS[node.domain, node.op].attrs
    integers = {
        name: int(plain)
        for name, plain in zip(node.attrs, saved.attrs.values(), strict=True)
        if is_whole(plain) and name in known and known[name].kind is not float
    }
    return replace(node, attrs={**node.attrs, **integers})


def _attribute(plain: Any, name: str) -> Attribute:
    match plain:
        case bool():
            return int(plain)
        case int() | str():
            return plain
        case float() if math.isfinite(plain):
            return plain
        case list() if all(map(is_whole, plain)):
            return tuple(map(int, plain))
        case {"float": value} if len(plain) == 1:
            try:
                return float(elements.from_values([value], "float64", ()))
            except Mismatch as mismatch:
                raise Mismatch(str(mismatch), "attrs", name, "float") from None
        case {"floats": list() as values} if len(plain) == 1:
            try:
                return Floats(elements.from_values(values, "float64", (len(values),)).tolist())
            except Mismatch as mismatch:
                raise Mismatch(str(mismatch), "attrs", name, "floats") from None
    forms = 'an integer, a list of integers, a string, a finite number, {"float": ...} or {"floats": [...]}'
    raise Mismatch(f"expected {forms}", "attrs", name)


def _tensors(saved: list[_SavedTensor], key: str) -> dict[str, Tensor]:
    tensors = {}
    for position, tensor in enumerate(saved):
        if not tensor.name or tensor.name in tensors:
            raise Mismatch(f"needs a name of its own, and has {quoted(tensor.name)}", key, position)
        tensors[tensor.name] = _tensor(tensor, key, position)
    return tensors


def _tensor(saved: _SavedTensor, *steps: str | int) -> Tensor:
    dtype = spelled(saved.dtype, DTYPES, "dtype", *steps, "dtype")
    if (saved.values is None) == (saved.base64 is None):
        raise Mismatch("needs either the key 'values' or the key 'base64'", *steps)
    try:
        elements.check_shape(saved.shape)
    except Mismatch as mismatch:
        raise mismatch.within(*steps, "shape") from None
    try:
        if saved.base64 is None:
            data = elements.from_values(saved.values, dtype, saved.shape)
        else:
            data = elements.from_base64(saved.base64, dtype, saved.shape)
    except Mismatch as mismatch:
        raise mismatch.within(*steps, "values" if saved.base64 is None else "base64") from None
    return Tensor(data, constant=saved.constant, declared=saved.declared, layout=saved.layout)
