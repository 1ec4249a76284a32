"""Lifting the supported nodes and fusable chains out of a real model, each as a case of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod
from pathlib import Path
from types import MappingProxyType

import numpy as np
from onnx import ModelProto, NodeProto, inliner

from convfuzz.corpus.formats.errors import BadInput, Mismatch, quoted, reading
from convfuzz.corpus.formats.wiring import check_wiring
from convfuzz.oracles import Case, Invalid, Node, Tensor, Valid, judge
from convfuzz.oracles.model import DTYPES, Array, Shape, is_float, limits
from convfuzz.oracles.operators import Family, operator_named, traits_of

from . import protos
from .calibration import calibrated
from .model import ELEMENT_TYPES
from .model_values import FOLDED, ModelValues, Unknown


@dataclass
class Lifted:
    """Each case comes with the names of all nodes that it stands for. Each of the `nodes` is named there or skipped.

    A Constant is not among the nodes.
    """

    lifter: "Lifter" = field(compare=False, repr=False)
    nodes: int
    cases: list[tuple[list[str], Case]] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    unliftable: list[str] = field(default_factory=list)
    """Those of the skipped nodes that were looked for, but gave no case."""
    calibrated_inputs: dict[str, Array] = field(default_factory=dict, compare=False)
    """Codes for those of the model's inputs that a quantised layer reads, under which it does not saturate."""


def lift(path: Path, sizes: Mapping[str, int], chains: Sequence[tuple[str, ...]], *, graphs: bool = False) -> Lifted:
    """`sizes` gives the model's symbolic sizes, and `chains` the operators and chains to look for.

    With `graphs`, each convolution also comes with all that an optimiser could fold into it, however long that is.
    """
    return lift_model(read_network(path), path, sizes, chains, graphs=graphs)


def read_network(path: Path) -> ModelProto:
    """A whole model, with its functions inlined."""
    return _inlined(protos.read_model(path, protos.MAX_MODEL_BYTES), path)


def lift_model(
    model: ModelProto, path: Path, sizes: Mapping[str, int], chains: Sequence[tuple[str, ...]], *, graphs: bool
) -> Lifted:
    with reading(path):
        values = ModelValues(model, path, sizes)
        lifted = Lifter(model, values).lift(chains, graphs)
    missing = frozenset(values.open_sizes.keys() - values.sizes.keys())
    if missing and not lifted.cases:
        raise BadInput(f"{path}: {Unknown(sizes=missing)}")
    return lifted


def symbolic_sizes(path: Path) -> list[str]:
    """The names of the sizes that a model's inputs leave open."""
    model = protos.read_model(path, protos.MAX_MODEL_BYTES)
    with reading(path):
        return list(ModelValues(model, path, {}).open_sizes)


def _inlined(model: ModelProto, path: Path) -> ModelProto:
    try:
        return inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:  # ONNX's C++ raises several unrelated types.
        raise BadInput(f"{path}: its local functions cannot be inlined: {error}") from None


class Lifter:
    def __init__(self, model: ModelProto, values: ModelValues) -> None:
        self.nodes = list(model.graph.node)
        self.values = values
        self.labels = _labels(self.nodes)
        self.producers = {name: index for index, node in enumerate(self.nodes) for name in node.output if name}
        self.readers = Counter(name for node in self.nodes for name in set(node.input))
        self.readers.update(value.name for value in model.graph.output)
        self.consumers: dict[str, dict[int, None]] = defaultdict(dict)
        for index, node in enumerate(self.nodes):
            for name in filter(None, node.input):
                self.consumers[name][index] = None
        self.made_up: dict[tuple[str, str, Shape], Array] = {}

    def lift(self, chains: Sequence[tuple[str, ...]], graphs: bool) -> Lifted:
        for index in range(len(self.nodes)):
            self._propagate(index)
        wanted = {chain for chain in chains if len(chain) > 1 or not operator_named(chain[0]).follower}
        distinct: dict[object, tuple[dict[int, None], Case]] = {}
        reasons: dict[int, str] = {}
        for chain in (*self._chains(wanted), *(self._runs(wanted) if graphs else ())):
            try:
                case = self.case_of(chain)
            except Mismatch as mismatch:
                for index in chain:
                    reasons.setdefault(index, str(mismatch))
            else:
                members, _ = distinct.setdefault(_identity(case), ({}, case))
                members.update(dict.fromkeys(chain))
        taken = {index for members, _ in distinct.values() for index in members}
        counted = [index for index, node in enumerate(self.nodes) if not protos.is_constant(node)]
        lifted = Lifted(self, len(counted))
        for members, plain in distinct.values():
            case = calibrated(plain)
            lifted.cases.append(([self.labels[index] for index in members], case))
            if case is not plain and (source := self.nodes[next(iter(members))].input[0]) not in self.producers:
                lifted.calibrated_inputs[source] = case.tensors[case.nodes[0].inputs[0]].data
        for index in counted:
            if index not in taken:
                lifted.skipped[self.labels[index]] = reasons.get(index) or self._left_out(self.nodes[index])
                if index in reasons and (self.nodes[index].op_type,) in wanted:
                    lifted.unliftable.append(self.labels[index])
        return lifted

    def case_with(self, nodes: Sequence[int], activations: Mapping[str, Array]) -> Case:
        """Some nodes and the dequantisers of their constants, fed with `activations`. It may raise `Mismatch`."""
        sources = {self.producers.get(name, index) for index in nodes for name in self.nodes[index].input}
        weights = {at for at in sources if _dequantises(self.nodes[at]) and self.values.all_fixed(self.nodes[at].input)}
        return self.case_of(sorted({*nodes, *weights}), activations)

    def _propagate(self, index: int) -> None:
        """The oracle gives the shapes where it has them: ONNX's inference is itself one of the things under test."""
        node, label = self.nodes[index], self.labels[index]
        operator = operator_named(node.op_type)
        if not protos.is_supported(node) or operator.follower or self._is_plumbing(node):
            self.values.infer(node, label)
            return
        try:
            case = self.case_of([index])
        except Mismatch:
            self.values.infer(node, label)
            return
        fixed = all(name == "" or self.values.data(name) is not None for name in node.input)
        verdict = judge(case, values=fixed and operator.family in (Family.QUANTISATION, Family.PAD))
        if isinstance(verdict, Valid):
            outputs = []
            for name in filter(None, case.outputs):
                result = verdict.outputs[name]
                data = None
                if fixed and result.values is not None:
                    data = np.asarray(result.values).astype(DTYPES[result.dtype])
                outputs.append((ELEMENT_TYPES[result.dtype], result.shape, data))
            self.values.settle(node, outputs, "")
        elif isinstance(verdict, Invalid):
            self.values.settle(node, [], f"depends on {quoted(label)}, which breaks the rule {verdict.rule}")
        else:
            self.values.infer(node, label)

    def _is_plumbing(self, node: NodeProto) -> bool:
        """Whether a node only rearranges constants, as exporters do to build a shape or a list of pads."""
        return node.op_type in FOLDED and self.values.all_fixed(node.input)

    def _chains(self, wanted: set[tuple[str, ...]]) -> Iterator[list[int]]:
        beginnings = {chain[:length] for chain in wanted for length in range(1, len(chain) + 1)}
        for start in range(len(self.nodes)):
            paths = [[start]]
            while paths:
                path = paths.pop()
                node, ops = self.nodes[path[-1]], self._ops(path)
                if ops in beginnings and protos.is_supported(node) and not self._is_plumbing(node):
                    if ops in wanted:
                        yield self._with_dequantised_weights(path)
                    # An optimiser gives each reader of a dequantiser a copy of its own.
                    following = self._next(path[-1], shared=len(path) == 1 and _dequantises(node))
                    paths += [[*path, index] for index in following]

    def _runs(self, chains: set[tuple[str, ...]]) -> Iterator[list[int]]:
        """Each convolution with the element-wise nodes and the quantiser behind it, unless that is one of `chains`."""
        for start, node in enumerate(self.nodes):
            if not protos.is_supported(node) or operator_named(node.op_type).family is not Family.CONVOLUTION:
                continue
            path = [start]
            while (following := self._next(path[-1])) and protos.is_supported(self.nodes[following[0]]):
                operator = operator_named(self.nodes[following[0]].op_type)
                if operator.family is Family.ELEMENTWISE or operator.quantises:
                    path += following
                if operator.family is not Family.ELEMENTWISE:
                    break
            source = self.producers.get(next(iter(node.input), ""), start)
            has_followers = len(path) > 1
            if source < start and _dequantises(self.nodes[source]):
                path.insert(0, source)
            if has_followers and self._ops(path) not in chains:
                yield self._with_dequantised_weights(path)

    def _ops(self, path: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.nodes[index].op_type for index in path)

    def _next(self, index: int, *, shared: bool = False) -> list[int]:
        """The nodes that an optimiser could fuse with this one. Unless `shared`, that is only a sole reader."""
        name = next(iter(self.nodes[index].output), "")
        if self.readers[name] != 1 and not shared:
            return []
        later = [(at, self.nodes[at]) for at in self.consumers.get(name, ()) if at > index]
        return [at for at, node in later if node.input[0] == name or operator_named(node.op_type).commutative]

    def _with_dequantised_weights(self, path: list[int]) -> list[int]:
        chain = path[:1]
        for index in path[1:]:
            if _dequantises(self.nodes[path[0]]):
                for side in dict.fromkeys(self.producers.get(name, index) for name in self.nodes[index].input[1:]):
                    if side < index and side not in chain and _dequantises(self.nodes[side]):
                        chain.append(side)
            chain.append(index)
        return chain

    def case_of(self, chain: Sequence[int], activations: Mapping[str, Array] = MappingProxyType({})) -> Case:
        """Tensors are named for their roles, as in generated cases, so that equal nodes give equal cases."""
        inner = {name for index in chain for name in self.nodes[index].output}
        outer = [name for index in chain for name in self.nodes[index].input if name not in inner]
        if unknown := self.values.unknown_among(outer):
            raise Mismatch(str(unknown))
        names = {"": ""}
        tensors: dict[str, Tensor] = {}
        nodes: list[Node] = []
        for index in chain:
            node = protos.node_of(self.nodes[index])
            operator = traits_of(node)
            if operator.commutative and inner.isdisjoint(node.inputs[:1]):
                # A chain's data path runs through first inputs.
                node = replace(node, inputs=node.inputs[::-1])
            for position, name in enumerate(node.inputs):
                if name not in names:
                    role = operator.inputs[position] if position < len(operator.inputs) else "extra"
                    if role in operator.controls and self.values.data(name) is None:
                        # It sets the geometry, so it cannot be made up.
                        raise Mismatch(f"its input {role} is computed at run time")
                    names[name] = _unused(role, names)
                    tensors[names[name]] = self._tensor(name, role, activations.get(name))
            inputs = tuple(names[name] for name in node.inputs)
            first_output = "y" if index == chain[-1] else "t"
            for position, name in enumerate(node.outputs):
                if name:
                    roles = first_output, *operator.also_gives, *["indices"] * position
                    names[name] = _unused(roles[position], names)
            nodes.append(replace(node, inputs=inputs, outputs=tuple(names[name] for name in node.outputs)))
        case = Case(tuple(nodes), tensors, self.values.opset)
        check_wiring(case)
        if "indices" in tensors and not tensors["indices"].constant:
            return _with_indices_of_a_pool(case)
        return case

    def _tensor(self, name: str, role: str, activations: Array | None) -> Tensor:
        value, data = self.values.value(name), self.values.data(name)
        if data is None:
            data = activations
        if data is None:
            key = role, protos.dtype_of(value.code), value.shape
            if key not in self.made_up:
                self.values.reserve(value)
                self.made_up[key] = _plausible(*key)
            data = self.made_up[key]
        if value.fixed:
            return Tensor(data, constant=not value.dynamic)
        return Tensor(data, declared="symbolic" if value.dynamic else "static")

    def _left_out(self, node: NodeProto) -> str:
        if self.values.all_fixed(node.output):
            return "computes a constant or a shape"
        if any(attribute.HasField("g") for attribute in node.attribute):
            return "the nodes inside a branch or a loop are not lifted"
        if not protos.is_supported(node):
            return protos.unsupported(node)
        if operator_named(node.op_type).follower:
            return f"{node.op_type} is checked only where it can be fused with the node before it"
        return f"{node.op_type} was not selected"


def _dequantises(node: NodeProto) -> bool:
    return operator_named(node.op_type).dequantises


def _with_indices_of_a_pool(case: Case) -> Case:
    """An unpooling's made-up indices, evenly spread over its output: each in its own plane, and no two the same."""
    indices, output = case.tensors["indices"], judge(case, values=False).shapes.get(case.outputs[0])
    if output is None or indices.dtype != "int64" or not indices.data.size:
        return case
    spread = (np.arange(indices.data.size) + 0.5) * (prod(output) / indices.data.size)
    data = spread.astype(np.int64).reshape(indices.shape)
    return replace(case, tensors={**case.tensors, "indices": replace(indices, data=data)})


def _labels(nodes: Sequence[NodeProto]) -> list[str]:
    """Names are optional and may repeat. Such a node goes by its position too."""
    names = [protos.text_of(node.name) for node in nodes]
    uses = Counter(names)
    return [
        name if name and uses[name] == 1 else f"{name or protos.text_of(node.op_type)} #{index}"
        for index, (name, node) in enumerate(zip(names, nodes, strict=True))
    ]


def _unused(role: str, names: Mapping[str, str]) -> str:
    candidates = (f"{role}_{number}" if number > 1 else role for number in count(1))
    return next(name for name in candidates if name not in names.values())


def _identity(case: Case) -> object:
    """Nodes that differ only in their weights take the same path through a runtime. A fusion reads more than that."""
    tensors = tuple((name, tensor.dtype, tensor.constant, tensor.declared) for name, tensor in case.tensors.items())
    read: tuple[str, ...] = ("axes", "value", "min", "max")
    if len(case.nodes) > 1 and any(traits_of(node).quantises for node in case.nodes):
        read += ("scale", "zero_point")
    settings = tuple(tensor.data.tobytes() for name, tensor in case.tensors.items() if name.startswith(read))
    return case.geometry, tuple((node.inputs, node.outputs) for node in case.nodes), tensors, settings


def _plausible(role: str, dtype: str, shape: Shape) -> Array:
    random = np.random.default_rng([*role.encode(), *shape])
    data: Array
    if is_float(dtype):
        positive = role.endswith(("scale", "variance"))
        data = random.uniform(0.01, 0.1, shape) if positive else random.standard_normal(shape, np.float32)
    else:
        least, most = limits(dtype)
        least, most = max(least, -128), min(most, 255)
        data = random.integers(least, most, shape, np.int16, endpoint=True)
        if role.endswith("zero_point"):
            data = np.full(shape, 0 if least else (most + 1) // 2)
    data = np.asarray(data).astype(DTYPES[dtype])
    # A read-only array is shared between cases instead of copied.
    data.flags.writeable = False
    return data
