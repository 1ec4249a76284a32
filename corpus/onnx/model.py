"""A case as an ONNX model. Nothing is checked or repaired on the way: bad input is the point."""

from collections.abc import Sequence
from functools import cache

from onnx import AttributeProto, GraphProto, ModelProto, ValueInfoProto, helper, numpy_helper

from convfuzz.oracles.model import DTYPES, NAMES, SUB_BYTE_INTEGERS, Case, Floats, Tensor, Valid, Verdict
from convfuzz.oracles.operators import Family, traits_of

ELEMENT_TYPES = {name: helper.np_dtype_to_tensor_dtype(dtype) for name, dtype in DTYPES.items()}

_PACKED = frozenset((*SUB_BYTE_INTEGERS, "float4_e2m1fn"))
_CONTRIB = "com.microsoft"
_INT64 = range(-(2**63), 2**63)
# Below this, an initializer has to be a graph input too, and would then no longer be a constant.
_LOWEST_IR_VERSION = 4

Sizes = list[int | str]


def can_say(case: Case) -> bool:
    """Whether ONNX has the case's operators, and room for its attributes."""
    for node in case.nodes:
        if node.domain not in ("", _CONTRIB):
            return False
        for value in node.attrs.values():
            entries = value if isinstance(value, tuple) else (value,)
            if any(isinstance(entry, int) and entry not in _INT64 for entry in entries):
                return False
    return True


def to_model(case: Case, verdict: Verdict | None = None) -> ModelProto:
    """The graph's inputs are `case.feeds`, in that order, and its outputs are `case.outputs`.

    Outputs have only a name, so that no declaration can cause a rejection or stand in for a runtime's own inference.
    `onnx.checker` and some runtimes demand more: with a `verdict`, they get an element type and a rank, but no sizes.
    """
    model = _model([case])
    _add(model.graph, case, "")
    if verdict is not None:
        for output in model.graph.output:
            _declare(output, *declared_output(case, verdict, output.name))
    return model


def to_bundle(cases: Sequence[Case]) -> ModelProto:
    """Independent cases of one opset in one graph. Tensor `x` of case 3 is named `3/x`."""
    model = _model(cases)
    for index, case in enumerate(cases):
        _add(model.graph, case, f"{index}/")
    return model


@cache
def ir_version(opset: int) -> int:
    """The lowest that the opset allows, since a release refuses any model of a later version than it knows."""
    versions = [row[1] for row in helper.VERSION_TABLE if row[2] >= opset]
    return max(_LOWEST_IR_VERSION, min(versions, default=helper.VERSION_TABLE[-1][1]))


def declared_input(case: Case, name: str) -> Sizes | None:
    """What the model says of a fed tensor's shape. It is never so much that the second run would contradict it."""
    tensor = case.tensors[name]
    again = case.rerun.get(name, tensor)
    if tensor.declared == "unknown" or again.rank != tensor.rank:
        return None
    static = tensor.declared == "static"
    if static and again is tensor:
        return list(tensor.shape)
    return [
        size if static and size == again.shape[axis] else f"{name}_{axis}" for axis, size in enumerate(tensor.shape)
    ]


def declared_output(case: Case, verdict: Verdict, name: str) -> tuple[str, Sizes | None]:
    """An output's element type and symbolic sizes. Where no result is fixed, they are what inference would give."""
    if isinstance(verdict, Valid) and name in verdict.outputs:
        dtype, rank = verdict.outputs[name].dtype, len(verdict.outputs[name].shape)
    else:
        dtype, rank = _likely_outputs(case).get(name, ("float32", 0))
    # A known rank here would give back what an undeclared input is meant to withhold.
    if any(declared_input(case, fed) is None for fed in case.feeds):
        return dtype, None
    return dtype, [f"{name}_{axis}" for axis in range(rank)]


def _likely_outputs(case: Case) -> dict[str, tuple[str, int]]:
    known = {name: (tensor.dtype, tensor.rank) for name, tensor in case.tensors.items()}
    result = "float32", 0
    for node in case.nodes:
        operator = traits_of(node)
        gives = operator.gives
        names: dict[str | None, str] = dict(zip(operator.inputs, node.inputs, strict=False))
        dtype, rank = known.get(names.get(operator.inputs[0], ""), result)

        asked = node.attrs.get("output_dtype")
        if isinstance(asked, int) and asked in ELEMENT_TYPES.values():
            dtype = NAMES[helper.tensor_dtype_to_np_dtype(asked)]
        elif names.get(gives.like) in known:
            dtype, _ = known[names[gives.like]]
        elif gives.dtype:
            dtype = gives.dtype

        if operator.family is Family.SLICES:
            rank += 1
        elif gives.rank is not None:
            rank = gives.rank
        elif operator.commutative:
            rank = max((known[name][1] for name in node.inputs if name in known), default=rank)
        elif names.get(gives.sizes) in case.tensors:
            rank = case.tensors[names[gives.sizes]].data.size
            if operator.windowed:
                rank += 2

        result = dtype, rank
        known.update(dict.fromkeys(node.outputs[1:], ("int64", rank)))
        for name, further in zip(node.outputs[1:], operator.also_gives.values(), strict=False):
            known[name] = further.dtype or dtype, rank if further.rank is None else further.rank
        known.update(dict.fromkeys(node.outputs[:1], result))
    return known


def _model(cases: Sequence[Case]) -> ModelProto:
    opset = cases[0].opset
    model = ModelProto(ir_version=ir_version(opset))
    model.opset_import.add(domain="", version=opset)
    if any(node.domain == _CONTRIB for case in cases for node in case.nodes):
        model.opset_import.add(domain=_CONTRIB, version=1)
    model.graph.name = "case"
    return model


def _add(graph: GraphProto, case: Case, prefix: str) -> None:
    for name, tensor in case.tensors.items():
        if tensor.constant:
            graph.initializer.add(
                name=prefix + name, data_type=ELEMENT_TYPES[tensor.dtype], dims=tensor.shape, raw_data=_raw(tensor)
            )
        else:
            _declare(graph.input.add(name=prefix + name), tensor.dtype, declared_input(case, name), prefix)
    for node in case.nodes:
        proto = graph.node.add(
            op_type=node.op,
            domain=node.domain,
            input=[name and prefix + name for name in node.inputs],
            output=[name and prefix + name for name in node.outputs],
        )
        add = proto.attribute.add
        for name, value in node.attrs.items():
            if isinstance(value, tuple):
                add(name=name, type=AttributeProto.INTS, ints=value)
            elif isinstance(value, str):
                add(name=name, type=AttributeProto.STRING, s=value.encode(errors="replace"))
            elif isinstance(value, Floats):
                add(name=name, type=AttributeProto.FLOATS, floats=value.values)
            elif isinstance(value, float):
                add(name=name, type=AttributeProto.FLOAT, f=value)
            else:
                add(name=name, type=AttributeProto.INT, i=int(value))
    for name in filter(None, case.outputs):
        graph.output.add(name=prefix + name)


def _raw(tensor: Tensor) -> bytes:
    return numpy_helper.from_array(tensor.data).raw_data if tensor.dtype in _PACKED else tensor.data.tobytes()


def _declare(value: ValueInfoProto, dtype: str, sizes: Sizes | None, prefix: str = "") -> None:
    declared = value.type.tensor_type
    declared.elem_type = ELEMENT_TYPES[dtype]
    if sizes is not None:
        declared.shape.SetInParent()
        add = declared.shape.dim.add
        for size in sizes:
            if isinstance(size, str):
                add().dim_param = prefix + size
            else:
                add().dim_value = size
