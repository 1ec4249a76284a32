"""Tells which of the optimiser's rewrites fired, from one case's nodes before and after them.

The runtime's log names whole passes, not their rules, and does not say in which case of a bundle they fired. The names
here are those that `disabled_optimizers` takes, followed by the operator where one pass has many rewrites.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from .graph import Constant, Node

NCHWC = "com.microsoft.nchwc"

_Q, _DQ = "QuantizeLinear", "DequantizeLinear"
_MOVES_CODES = ("MaxPool", "Reshape", "Flatten", "Slice", "DepthToSpace", "Resize")
_STAY_BLOCKED = ("Add", "Sum", "Mul", "Concat", "Reshape")
_FLOAT32, _FLOAT16 = 1, 10
_ONES = {_FLOAT32: b"\x00\x00\x80\x3f", _FLOAT16: b"\x00\x3c"}
# What a pass leaves in the names of the tensors that it makes.
_MARKS = {
    b"qdq_s8_to_u8": "QDQS8ToU8Transformer",
    b"DoubleQDQRemoved": "DoubleQDQPairsRemover",
    b"_bias_int32": "WeightBiasQuantization",
    b"_weight_zp": "WeightBiasQuantization",
}
_AS_CONVOLUTIONS = {b"_bn_nchwc": "BatchNormalization", b"_mul_nchwc": "Mul"}


class Side(NamedTuple):
    """A case's nodes at one time. `integers` are the results that are known to hold quantised codes."""

    nodes: Sequence[Node]
    constants: Mapping[bytes, Constant]
    integers: Collection[bytes] = ()


class _Graph:
    """`live` are the nodes that depend on a fed input."""

    def __init__(self, side: Side) -> None:
        self.nodes, self.constants, self.integers = side
        self.producers = {name: node for node in self.nodes for name in node.outputs}
        self.fixed: set[bytes] = {b""}
        self.live: list[Node] = []
        self.foldable = 0
        for node in self.nodes:
            if all(name in self.fixed or name in self.constants for name in node.inputs):
                self.fixed.update(node.outputs)
                self.foldable += node.op != _DQ
            else:
                self.live.append(node)

    def source(self, node: Node) -> Node | None:
        return self.producers.get(node.inputs[0]) if node.inputs else None

    def runs(self, *ops: str) -> int:
        """How often these operators follow each other."""
        found = 0
        for last in self.live:
            node: Node | None = last
            for op in reversed(ops):
                if node is None or node.op != op:
                    break
                node = self.source(node)
            else:
                found += 1
        return found


def fired(before: Side, after: Side) -> list[str]:
    old, new = _Graph(before), _Graph(after)
    lost = _lost(old, new)
    found = [*_foldings(old, new, lost), *_fusions(new), *_layouts(new, lost), *_quantised(old, new)]
    return list(dict.fromkeys(found))


def _stands_for(node: Node) -> list[str]:
    """The operators whose work a node does."""
    op = node.op
    for prefix in "QLinear", "Nhwc", "Fused":
        op = op[len(prefix) :] if op.startswith(prefix) else op
    ops = [next((own for mark, own in _AS_CONVOLUTIONS.items() if mark in node.name), op)]
    if _adds(node):
        ops.append("Add")
    ops.append(node.attributes.get("activation", ""))
    if "QuickGelu" in ops:
        ops += "Sigmoid", "Mul"
    if "HardSwish" in ops:
        ops += "HardSigmoid", "Mul"
    if op.startswith("Reorder") and node.attributes.get("channels_last"):
        ops.append("Transpose")
    return ops


def _adds(node: Node) -> bool:
    return node.op in ("Conv", "FusedConv") and any(node.inputs[3:])


def _lost(old: _Graph, new: _Graph) -> Counter[str]:
    """The nodes of each operator whose work no node does any longer."""
    counts = Counter(op for node in old.live for op in _stands_for(node))
    counts.subtract(op for node in new.live for op in _stands_for(node))
    return counts


def _foldings(old: _Graph, new: _Graph, lost: Counter[str]) -> Iterator[str]:
    if new.foldable < old.foldable:
        yield "ConstantFolding"
    windows = [node for node in old.live if node.op == "Conv" or node.op.endswith("Pool")]
    if any(lost[node.op] > 0 for node in windows):
        yield "CommonSubexpressionElimination"
    for op, rule in ("Pad", "Pad_Fusion"), ("BatchNormalization", "ConvBNFusion"), ("Clip", "ClipQuantRewrite"):
        if lost[op] > 0 and (op != "Clip" or any(node.op == _Q for node in old.live)):
            yield rule
    for op in "Add", "Mul":
        idle = min(lost[op], sum(node.op == op and _is_idle(node, old) for node in old.live))
        if idle > 0:
            yield "NoopElimination"
        if lost[op] > max(idle, 0) and any(node.op == op and _has_constant(node, old) for node in old.live):
            yield f"Conv{op}Fusion"
    before_clips = min(lost["Relu"], old.runs("Relu", "Clip"))
    if before_clips > 0:
        yield "FuseReluClip"
    if lost["Relu"] > max(before_clips, 0) and any(node.op == _Q for node in old.live):
        yield "ReluQuantRewrite"
    if lost["SpaceToDepth"] < 0:
        yield "SliceConcatToSpaceToDepthFusion"
    if _FLOAT16 in _weight_types(old) and _weight_types(new) == {_FLOAT32}:
        yield "FuseFp16InitializerToFp32NodeTransformer"


def _has_constant(node: Node, graph: _Graph) -> bool:
    return any(name in graph.constants or name in graph.fixed for name in node.inputs)


def _is_idle(node: Node, graph: _Graph) -> bool:
    """Whether it adds a single zero, or multiplies by a single one."""
    for constant in filter(None, map(graph.constants.get, node.inputs)):
        is_zero = bool(constant.single) and not any(constant.single[:-1]) and constant.single[-1] in (0, 0x80)
        if is_zero if node.op == "Add" else constant.single == _ONES.get(constant.code):
            return True
    return False


def _weight_types(graph: _Graph) -> set[int]:
    weights = (name for node in graph.live if node.op in ("Conv", "FusedConv") for name in node.inputs[1:2])
    return {graph.constants[name].code for name in weights if name in graph.constants}


def _fusions(new: _Graph) -> Iterator[str]:
    for node in new.live:
        activation = node.attributes.get("activation")
        if node.op == "QuickGelu":
            yield "QuickGeluFusion"
        elif node.op == "FusedConv" and _adds(node):
            yield "ConvAddActivationFusion"
        elif activation and node.domain == NCHWC and (_stands_for(node)[:2] != ["Conv", activation]):
            yield "NchwcTransformer fused activation"
        elif activation == "HardSwish":
            yield "NchwcTransformer fused HardSwish"
        elif activation:
            yield "ConvActivationFusion"


def _layouts(new: _Graph, lost: Counter[str]) -> Iterator[str]:
    blocked: set[bytes] = set()
    is_channels_last = False
    for node in new.live:
        op, *others = _stands_for(node)
        if node.domain == NCHWC and op.startswith("Reorder"):
            if "Transpose" in others:
                yield "NchwcTransformer Transpose"
        elif node.domain == NCHWC:
            yield f"NchwcTransformer {op}"
            if _adds(node):
                yield "NchwcTransformer fused Add"
        elif not blocked.isdisjoint(node.inputs):
            yield f"NchwcTransformer {op if op in _STAY_BLOCKED else 'activation'}"
        elif node.attributes.get("channels_last") or node.op.startswith("Nhwc"):
            is_channels_last = True
            yield f"NhwcTransformer {op}"
        if op != "ReorderOutput" and (node.domain == NCHWC or not blocked.isdisjoint(node.inputs)):
            blocked.update(node.outputs)
    # A case's own nodes have no names. The change to channels-last adds and removes Transposes too.
    is_moved = any(node.op == "Transpose" and node.name for node in new.live)
    if not is_channels_last and (lost["Transpose"] > 0 or is_moved):
        yield "TransposeOptimizer"


def _quantised(old: _Graph, new: _Graph) -> Iterator[str]:
    if not any(node.op == _DQ for node in old.nodes):
        return
    names = b" ".join(name for node in new.nodes for name in node.inputs)
    yield from (rewrite for mark, rewrite in _MARKS.items() if mark in names)
    on_codes: Counter[str] = Counter()
    for node in new.live:
        op = _stands_for(node)[0]
        if node.op.startswith("QLinear") or (op in _MOVES_CODES and node.inputs[0] in new.integers):
            on_codes[op] += 1
    on_codes.subtract(_stands_for(node)[0] for node in old.live if node.op.startswith("QLinear"))
    yield from (f"QDQSelectorActionTransformer {op}" for op, count in on_codes.items() if count > 0)
    was_inserted = any(b"QDQPropagation" in node.description for node in new.nodes)
    if was_inserted or any(on_codes[op] > old.runs(_DQ, op, _Q) for op in _MOVES_CODES):
        yield "QDQPropagationTransformer"
    if new.runs(_DQ, _Q) < old.runs(_DQ, _Q):
        yield _remover_of_a_round_trip(old, new)


def _remover_of_a_round_trip(old: _Graph, new: _Graph) -> str:
    """Three passes drop a DequantizeLinear with the QuantizeLinear behind it. Only the last can leave an Identity."""
    if old.runs(_Q, _DQ, _Q, _DQ):
        return "DoubleQDQPairsRemover"
    return "QDQFinalCleanupTransformer" if new.runs("Identity") else "TransposeOptimizer"
