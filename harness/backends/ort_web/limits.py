"""What ONNX Runtime Web declines by design. Each function gives the limit that a case meets, if any."""

import re
from collections.abc import Iterator

from convfuzz.harness.backends.ort.limits import STOPS_ELSEWHERE
from convfuzz.oracles.model import Case, ErrorClass, Invalid, Node, Rule, Valid, Verdict
from convfuzz.oracles.operators import OPERATORS, Family, traits_of
from convfuzz.oracles.schema import OLDEST_OPSET
from convfuzz.strategies.support import Support

_JAVASCRIPT_TYPES = frozenset(
    ("bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (4, 8, 16, 32, 64)))
)
_CONVOLUTIONS = "Conv", "ConvTranspose"
_WEBGL_OPERATORS = {*_CONVOLUTIONS, "MaxPool", "AveragePool", "Pad", "DepthToSpace", "Flatten", "Reshape"}
_WEBGL_OPERATORS |= {"GlobalAveragePool", "GlobalMaxPool"}
_WEBGL_OPERATORS |= {"Add", "Mul", "Relu", "BatchNormalization"}

_NEWEST_OPSET = 26
"""Of the release that is installed by default."""
_SHORT_FLOATS = ("float32", "float16")
_IN_SHORT_FLOATS = (
    *(*_CONVOLUTIONS, "ConvTransposeWithDynamicPads", "FusedConv", "Col2Im", "MaxUnpool"),
    *("AveragePool", "LpPool", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"),
)

IN_WASM = Support(
    ops={op for _, op in OPERATORS} - {"NhwcConv", "NhwcFusedConv"},
    opsets=range(OLDEST_OPSET, _NEWEST_OPSET + 1),
    dtypes=_JAVASCRIPT_TYPES,
    per_op={
        **{op: {"dtypes": _SHORT_FLOATS} for op in _IN_SHORT_FLOATS},
        **{op: {"dtypes": [*_SHORT_FLOATS, "float64", "uint8", "int8"]} for op in ("DepthToSpace", "SpaceToDepth")},
        "QuantizeLinear": {"dtypes": _JAVASCRIPT_TYPES - {"int32"}},
    },
)
IN_WEBGL = Support(
    ops=_WEBGL_OPERATORS,
    dtypes="float32",
    pad_modes=["constant", "reflect", "edge"],
    ordinary_sizes=True,
    without=["ceil_mode", "indices", "storage_order", "pad_axes"],
    per_op={
        **{op: {"ranks": 2} for op in _CONVOLUTIONS},
        **{op: {"without": "fed_parameters"} for op in ("Pad", "Reshape")},
    },
)
IN_WEBGPU = Support(
    ops={*_WEBGL_OPERATORS, "FusedConv", "DequantizeLinear", "Clip", "Sigmoid", "LeakyRelu", "Transpose", "Concat"},
    opsets=range(OLDEST_OPSET, 22),  # The TypeScript kernels are registered up to there.
    dtypes=[*_SHORT_FLOATS, "int32", "uint8", "int8"],
    ranks=range(4),
    per_op={
        **{op: {"dtypes": _SHORT_FLOATS} for op in _WEBGL_OPERATORS},
        "DequantizeLinear": {"dtypes": ["int32", "uint8", "int8"]},
    },
)
"""Where cases are drawn, so that few meet the limits below."""


def dtypes(case: Case, verdict: Verdict) -> set[str]:
    results = verdict.outputs.values() if isinstance(verdict, Valid) else ()
    return {tensor.dtype for tensor in case.tensors.values()} | {result.dtype for result in results}


def of_javascript(case: Case, verdict: Verdict) -> str | None:
    if missing := dtypes(case, verdict) - _JAVASCRIPT_TYPES:
        return f"JavaScript tensors cannot hold {min(missing)}"
    return None


def of_webgl(case: Case, verdict: Verdict) -> str | None:
    """A case that breaks the very rule that a limit's check enforces is no limit: it shows that check at work."""
    rules = _rules(verdict)
    if not _WEBGL_OPERATORS.issuperset(case.ops):
        return "no WebGL kernel for this operator"
    if any(tensor.dtype in ("int64", "uint64") for tensor in case.feeds.values()):
        return "WebGL takes 64-bit integers only as constants"
    data = [case.tensors[name] for node in case.nodes for name in _data_inputs(node) if name in case.tensors]
    if any(tensor.dtype != "float32" for tensor in data) and not any(ErrorClass.TYPE in rule.classes for rule in rules):
        return "WebGL computes in float32 only"
    rank = data[0].rank if data else 4
    if rank != 4 and Rule.INPUT_RANK not in rules and any(op in _CONVOLUTIONS for op in case.ops):
        return "WebGL convolutions are 2-D only"
    if any(len(shape) > 6 for shape in verdict.shapes.values()):
        return "WebGL tensors have at most six axes"
    return next(filter(None, (_of_webgl_node(case, node, rules) for node in case.nodes)), None)


def _of_webgl_node(case: Case, node: Node, rules: tuple[Rule, ...]) -> str | None:
    if traits_of(node).family is Family.POOL and node.attrs.get("ceil_mode"):
        return "WebGL pools have no ceil_mode"
    if node.op == "MaxPool" and (len(node.outputs) > 1 or node.attrs.get("storage_order")):
        return "WebGL's MaxPool gives no indices"
    if node.op == "Flatten" and any(name in case.tensors and not case.tensors[name].rank for name in node.inputs[:1]):
        return "WebGL's Flatten takes no scalar"
    if node.op == "Pad" and Rule.INPUT_COUNT not in rules:
        if any(name in case.feeds for name in node.inputs[1:]):
            return "WebGL's Pad takes its pads and value only as constants"
        if len(node.inputs) > 3:
            return "WebGL's Pad has no axes input"
    if node.op == "Pad" and node.attrs.get("mode") == "wrap" and Rule.MODE_VALUE not in rules:
        return "WebGL's Pad has no wrap mode"
    return None


def _data_inputs(node: Node) -> tuple[str, ...]:
    return node.inputs[:1] if traits_of(node).controls else node.inputs


def of_webgl_refusal(case: Case, verdict: Verdict, message: str) -> str | None:
    too_wide = "int64 is not supported" in message or ("Integer overflow" in message and isinstance(verdict, Valid))
    if too_wide and any(abs(value) >= 2**31 - 1 for value in _integers(case)):
        return "WebGL has 32-bit integers"
    # On a valid case these two are findings. On an invalid one they come first, so its fault is never looked at.
    omits = any("" in node.inputs for node in case.nodes) and Rule.INPUT_COUNT not in _rules(verdict)
    if (omits and "unrecognized input ''" in message) or "Dilation not supported for SAME" in message:
        return STOPS_ELSEWHERE if isinstance(verdict, Invalid) else None
    return None


def of_webgpu(case: Case, verdict: Verdict, message: str) -> str | None:
    """The two implementations differ, so a limit needs both the feature in the case and the kernel's word for it."""
    axes = _spatial_axes(case)
    missed = re.search(r"(dilations|strides|pads) should be \dD", message)
    for node in case.nodes:
        # The TypeScript kernels fill in no defaults. On a valid case that is a finding.
        if missed and node.op in _CONVOLUTIONS and missed[1] not in node.attrs and isinstance(verdict, Invalid):
            return STOPS_ELSEWHERE
        pool, convolution = traits_of(node).family is Family.POOL, node.op in _CONVOLUTIONS
        grouped = node.attrs.get("group", 1) != 1
        indices = len(node.outputs) > 1 or node.attrs.get("storage_order")
        for present, words, reason in (
            (pool and node.attrs.get("ceil_mode"), "ceil_mode kernel execution", "this pool has no ceil_mode"),
            (pool and indices, "Indices output is not|column major storage order", "this MaxPool gives no indices"),
            (pool and axes > 2, r"kernelShape.length > 2 is not", "this pool has at most two spatial axes"),
            (convolution and axes > 2, "only support 2-dimensional", "this ConvTranspose has at most two spatial axes"),
            (convolution and axes > 3, "greater than 5D is not", "this Conv has at most three spatial axes"),
            (convolution and axes == 3 and grouped, "not support grouped", "3-D Conv has no groups"),
        ):
            if present and re.search(words, message):
                return reason
    return None


def _rules(verdict: Verdict) -> tuple[Rule, ...]:
    return verdict.rules if isinstance(verdict, Invalid) else ()


def _spatial_axes(case: Case) -> int:
    first = case.tensors.get(next(iter(case.nodes[0].inputs), ""))
    return first.rank - 2 if first else 0


def _integers(case: Case) -> Iterator[int]:
    for node in case.nodes:
        for value in node.attrs.values():
            if isinstance(value, tuple):
                yield from value
            elif isinstance(value, int):
                yield value
    for tensor in case.tensors.values():
        if tensor.dtype == "int64":
            yield from tensor.data.reshape(-1).tolist()
