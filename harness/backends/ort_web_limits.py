"""What ONNX Runtime Web declines by design. Each function gives the limit that a case meets, if any."""

from ...oracles.case import Case, Node
from ...oracles.rules import ErrorClass, Rule
from ...oracles.verdict import Invalid, Valid, Verdict

_JAVASCRIPT_TYPES = frozenset(
    ("bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (4, 8, 16, 32, 64)))
)
_WEBGL_OPERATORS = frozenset(
    ("Conv", "ConvTranspose", "Pad", "MaxPool", "AveragePool", "DepthToSpace", "Flatten", "Reshape")
) | {"Add", "Mul", "Relu", "BatchNormalization"}
_CONVOLUTIONS = "Conv", "ConvTranspose"
_POOLS = "MaxPool", "AveragePool"


def of_javascript(case: Case, verdict: Verdict) -> str | None:
    results = verdict.outputs.values() if isinstance(verdict, Valid) else ()
    dtypes = {tensor.dtype for tensor in case.tensors.values()} | {result.dtype for result in results}
    if missing := dtypes - _JAVASCRIPT_TYPES:
        return f"JavaScript tensors cannot hold {min(missing)}"
    return None


def of_webgl(case: Case, verdict: Verdict) -> str | None:
    """A case that breaks the very rule that a limit's check enforces is no limit: it shows that check at work."""
    rules = verdict.rules if isinstance(verdict, Invalid) else ()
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
    if node.op in _POOLS and node.attrs.get("ceil_mode"):
        return "WebGL pools have no ceil_mode"
    if node.op == "MaxPool" and (len(node.outputs) > 1 or node.attrs.get("storage_order")):
        return "WebGL's MaxPool gives no indices"
    if node.op == "Pad" and Rule.INPUT_COUNT not in rules:
        if any(name in case.feeds for name in node.inputs[1:]):
            return "WebGL's Pad takes its pads and value only as constants"
        if len(node.inputs) > 3:
            return "WebGL's Pad has no axes input"
    if node.op == "Pad" and node.attrs.get("mode") == "wrap" and Rule.MODE_VALUE not in rules:
        return "WebGL's Pad has no wrap mode"
    return None


def _data_inputs(node: Node) -> tuple[str, ...]:
    return node.inputs[:1] if node.op in ("Pad", "Reshape") else node.inputs


def of_webgpu(case: Case, message: str) -> str | None:
    """The two implementations differ, so a limit needs both the feature in the case and the kernel's word for it."""
    return None
