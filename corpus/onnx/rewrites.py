"""Other ways to write a node, with the same meaning at every size that the model allows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from math import prod

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper, shape_inference

from convfuzz.corpus.formats.errors import Mismatch
from convfuzz.oracles import Invalid, judge
from convfuzz.oracles.model import Array, is_float, limits
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family, operator_named

from . import protos
from .evaluation import Evaluator, NoReference
from .lifting import Lifter
from .model_values import SMALL


@dataclass
class Rewrite:
    """What stands in place of one node. `text` says what has changed. A `last_resort` makes the model slower."""

    text: str
    nodes: list[NodeProto]
    constants: dict[str, Array] = field(default_factory=dict)
    last_resort: bool = False


class Rewriter:
    def __init__(self, lifter: Lifter) -> None:
        self._lifter, self._values, self._model = lifter, lifter.values, lifter.values.model
        self._taken = {*self._values.known, *self._values.declared, *(node.name for node in lifter.nodes)}
        self._taken.update(protos.inner_names(self._model.graph))

    def rewrites(self, index: int) -> tuple[list[Rewrite], str]:
        """Those of a node, the plainest first, and why one that it might have had is not among them."""
        node = self._lifter.nodes[index]
        try:
            case = self._lifter.case_of([index])
        except Mismatch:
            return [], ""
        verdict = judge(case, values=False)
        if isinstance(verdict, Invalid):
            return [], ""
        view, found, obstacle = NodeView(case, 0, verdict.shapes), [], ""
        kinds: tuple[Callable[[NodeProto, NodeView], Iterator[Rewrite]], ...]
        kinds = self._paddings, self._without_ceil_mode, self._dequantisers, self._wide_controls, self._bias_apart
        for kind in kinds:
            try:
                found += [each for each in kind(node, view) if self._keeps_the_result(node, view, each)]
            except Mismatch as mismatch:
                obstacle = str(mismatch)
        return found, obstacle

    def applied(self, chosen: Mapping[int, Rewrite]) -> tuple[ModelProto, list[int]]:
        """A new model, and for each of its nodes the index of the one that it comes from."""
        model, origins = ModelProto(), []
        model.CopyFrom(self._model)
        graph = model.graph
        del graph.node[:]
        for index, node in enumerate(self._lifter.nodes):
            nodes = [node]
            if rewrite := chosen.get(index):
                # A Constant node suits every IR version. An initializer would have to be an input in the old ones.
                nodes = [_constant(name, data) for name, data in rewrite.constants.items()] + rewrite.nodes
            graph.node.extend(nodes)
            origins += [index] * len(nodes)
        return model, origins

    def _paddings(self, node: NodeProto, view: NodeView) -> Iterator[Rewrite]:
        mode = view.node.attrs.get("auto_pad", "NOTSET")
        if "pads" not in view.attributes or "output_shape" in view.lists or not view.output:
            return
        if view.number("ceil_mode", 0) and not str(mode).startswith("SAME"):
            return
        if str(mode).startswith("SAME") and not view.transposed:
            self._require_fixed_sizes(node, view)
        begins, ends = [axis.begin for axis in view.axes], [axis.end for axis in view.axes]
        pads, bare = begins + ends, _edited(node, "auto_pad", "ceil_mode", "pads")
        if mode != "NOTSET":
            yield Rewrite(f"pads={pads} in place of auto_pad={mode}", [_edited(bare, pads=pads)])
        # Some runtimes refuse a pad as large as the kernel, however dilated that is.
        fill = _neutral_padding(view)
        if fill is not None and any(pads) and self._values.opset >= 11:
            amounts, value, padded = (self._fresh(f"{node.output[0]}_{part}") for part in ("pads", "fill", "padded"))
            pad = helper.make_node("Pad", [node.input[0], amounts, value], [padded], padded)
            bare.input[0] = padded
            constants = {amounts: np.array([0, 0, *begins, 0, 0, *ends], np.int64), value: fill}
            yield Rewrite(f"a Pad of {pads} with {fill} in front, in place of its own padding", [pad, bare], constants)

    def _require_fixed_sizes(self, node: NodeProto, view: NodeView) -> None:
        """With a stride, SAME pads by an amount that depends on the size."""
        if not self._values.value(node.input[0]).dynamic:
            return
        sizes = self._symbolic_shapes.get(node.input[0]) or [""] * (len(view.axes) + 2)
        spatial = sizes[1:-1] if view.last_channels else sizes[2:]
        if any(axis.stride > 1 and isinstance(size, str) for axis, size in zip(view.axes, spatial, strict=False)):
            raise Mismatch(
                "explicit pads would be right for some sizes only, since it has a stride and its input's size is "
                "symbolic; export the model with fixed spatial sizes"
            )

    @cached_property
    def _symbolic_shapes(self) -> dict[str, list[int | str] | None]:
        """What follows from the inputs alone. An exporter may have declared the sizes of its example."""
        graph = self._model.graph
        large = [tensor for tensor in graph.initializer if prod(tensor.dims) > SMALL]
        names = {tensor.name for tensor in large}
        inputs = [value for value in graph.input if value.name not in names]
        inputs += [helper.make_tensor_value_info(each.name, each.data_type, list(each.dims)) for each in large]
        small = [tensor for tensor in graph.initializer if tensor.name not in names]
        outline = helper.make_model(
            helper.make_graph(graph.node, "outline", inputs, [], small), opset_imports=self._model.opset_import
        )
        try:
            inferred = shape_inference.infer_shapes(outline, data_prop=True).graph
        except Exception:  # ONNX's C++ raises several unrelated types.
            inferred = outline.graph
        return {value.name: protos.declared_sizes(value) for value in (*inferred.input, *inferred.value_info)}

    def _without_ceil_mode(self, node: NodeProto, view: NodeView) -> Iterator[Rewrite]:
        if view.number("ceil_mode", 0) and all(axis.stride == 1 for axis in view.axes):
            yield Rewrite("no ceil_mode, which changes nothing at stride 1", [_edited(node, "ceil_mode")])

    def _dequantisers(self, node: NodeProto, view: NodeView) -> Iterator[Rewrite]:
        codes, scale = view.tensor("x"), view.tensor("scale")
        if not view.operator.dequantises or codes is None or scale is None or not scale.constant:
            return
        if codes.dtype == "int32":
            if all(tensor.constant for tensor in view.case.tensors.values()):
                (values,) = Evaluator(node, self._values.opsets)(_inputs(node, view)).values()
                yield Rewrite("the float values that it gives, as a constant", [], {node.output[0]: values})
        elif "zero_point" not in view.inputs and codes.dtype in ("int8", "uint8"):
            explicit, zero = _edited(node), self._fresh(f"{node.output[0]}_zero_point")
            explicit.input[2:] = [zero]
            yield Rewrite("an explicit zero point of 0", [explicit], {zero: np.zeros(scale.shape, codes.data.dtype)})

    def _bias_apart(self, node: NodeProto, view: NodeView) -> Iterator[Rewrite]:
        """It keeps a convolution between quantisers from being fused into one of integers."""
        if node.op_type != "Conv" or "bias" not in view.inputs:
            return
        source = self._lifter.producers.get(node.input[1])
        if source is None or not operator_named(self._lifter.nodes[source].op_type).dequantises:
            return
        shape, bias, sums = (self._fresh(f"{node.output[0]}_{part}") for part in ("bias_shape", "bias", "sums"))
        bare = _edited(node)
        bare.output[0] = sums
        del bare.input[2:]
        reshape = helper.make_node("Reshape", [node.input[2], shape], [bias], bias)
        add = helper.make_node("Add", [sums, bias], node.output, self._fresh(f"{node.output[0]}_add"))
        constants = {shape: np.array([-1, *[1] * len(view.axes)], np.int64)}
        yield Rewrite("its bias in an Add of its own, so that it runs in floats", [bare, reshape, add], constants, True)

    def _wide_controls(self, node: NodeProto, view: NodeView) -> Iterator[Rewrite]:
        if view.operator.family is not Family.PAD and node.op_type != "CenterCropPad":
            return
        for role, name in view.controls.items():
            if (tensor := view.case.tensors[name]).dtype == "int32" and tensor.constant:
                wide, fresh = _edited(node), self._fresh(f"{node.output[0]}_{role}")
                wide.input[view.roles.index(role)] = fresh
                yield Rewrite(f"its {role} as int64", [wide], {fresh: tensor.data.astype(np.int64)})

    def _keeps_the_result(self, node: NodeProto, view: NodeView, rewrite: Rewrite) -> bool:
        """The oracle must give both forms the same result, on the node's real shapes and weights."""
        inputs, opsets = _inputs(node, view), self._values.opsets
        held = inputs | rewrite.constants
        try:
            before = Evaluator(node, opsets)(inputs)
            for each in rewrite.nodes:
                held |= Evaluator(each, opsets)({name: held[name] for name in each.input if name})
        except NoReference:
            return False
        return all(np.array_equal(held[name], data, equal_nan=True) for name, data in before.items())

    def _fresh(self, stem: str) -> str:
        name = next(each for number in count() if (each := f"{stem}{number or ''}") not in self._taken)
        self._taken.add(name)
        return name


def _inputs(node: NodeProto, view: NodeView) -> dict[str, Array]:
    """The case's data, under the model's own names."""
    pairs = zip(node.input, view.node.inputs, strict=True)
    return {name: view.case.tensors[role].data for name, role in pairs if name}


def _neutral_padding(view: NodeView) -> Array | None:
    """The value that a pool's own padding acts as, if there is one."""
    x = view.tensor("x")
    if x is None or view.node.domain or len(list(filter(None, view.node.outputs))) > 1:
        return None
    if view.node.op == "MaxPool":
        return np.array(-np.inf if is_float(x.dtype) else limits(x.dtype)[0], x.data.dtype)
    if view.node.op == "LpPool" or view.number("count_include_pad", 0):
        return np.zeros((), x.data.dtype)
    return None


def _edited(node: NodeProto, *dropped: str, **added: list[int]) -> NodeProto:
    copy = NodeProto()
    copy.CopyFrom(node)
    del copy.attribute[:]
    copy.attribute.extend(each for each in node.attribute if each.name not in dropped)
    copy.attribute.extend(helper.make_attribute(name, value) for name, value in added.items())
    return copy


def _constant(name: str, data: Array) -> NodeProto:
    tensor: TensorProto = numpy_helper.from_array(data)
    return helper.make_node("Constant", [], [name], value=tensor)
