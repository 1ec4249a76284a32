"""What an ONNX backend, the reference evaluator and shape inference cannot be blamed for."""

from math import prod

from convfuzz.corpus.onnx.model import declared_input
from convfuzz.harness.backends.ort import limits as ort_limits
from convfuzz.oracles.model import Case, Invalid, Rule, Valid, Verdict
from convfuzz.oracles.operators import OPERATORS, traits_of
from convfuzz.oracles.schema import NEWEST_OPSET
from convfuzz.strategies.support import Support

from .messages import is_native

_MOST_STEPS = 100_000
"""The reference loops over windows and taps in Python. Beyond this, slowness could pass for a hang."""
_SAMPLING_STEPS = 100
"""Its DeformConv evaluates a GridSample node for each input channel of each output element."""

_SAID_OF_SOUND_CASES = ("ceil_mode is not supported with auto_pad", "Reflect padding cannot exceed")

_NEED_NO_SHAPE = frozenset((Rule.DTYPE_ALLOWED, Rule.DTYPE_MATCH, Rule.INPUT_COUNT, Rule.ATTR_REQUIRED))

FOR_REFERENCE = Support(
    without="heavy_windows",
    per_op={
        **{op: {"ordinary_sizes": True} for (domain, op), each in OPERATORS.items() if each.windowed and not domain},
        "DequantizeLinear": {"opsets": range(19, NEWEST_OPSET + 1)},
    },
)
"""Where its cases are drawn."""

_IN_SIGHT = [{"only": "valid"}, {"only": "adversarial", "without": ["dynamic_shapes", "second_runs"]}]
FOR_INFERENCE = Support(per_op={op: _IN_SIGHT for domain, op in OPERATORS if not domain})
"""The same, so that few cases fall into its `blind_spot`."""


def of_backend(case: Case, verdict: Verdict, message: str) -> str | None:
    unranked = any(declared_input(case, name) is None for name in case.feeds)
    if unranked and "Field 'shape' of 'type' is required" in message:
        return "onnx.checker takes no input of unknown rank"
    return ort_limits.limit(case, verdict, message) if is_native(message) else None


def of_reference(case: Case, verdict: Verdict, message: str) -> str | None:
    if message.startswith("RuntimeError: No implementation for operator"):
        return "it has no implementation of this operator at this opset"
    if "Not implemented yet" in message and any(len(shape) > 5 for shape in verdict.shapes.values()):
        return "it has no strided MaxPool of more than three spatial axes"
    if "DeformConv" in case.ops and message.endswith("is not implemented yet."):
        return "its DeformConv has two spatial axes"
    if isinstance(verdict, Invalid) and any(words in message for words in _SAID_OF_SOUND_CASES):
        return ort_limits.STOPS_ELSEWHERE
    return None


def too_slow_for_reference(case: Case, verdict: Verdict) -> bool:
    """It takes about a step for each tap of a kernel and each element of the larger of input and output."""
    steps = 0
    for node in case.nodes:
        if traits_of(node).windowed and node.inputs:
            x, *others = (verdict.shapes.get(name, ()) for name in node.inputs)
            kernel = node.attrs.get("kernel_shape", others[0][2:] if others else ())
            taps = prod(kernel) if isinstance(kernel, tuple) else 1
            pads = [abs(entry) for value in node.attrs.values() if isinstance(value, tuple) for entry in value]
            outputs = prod(verdict.shapes.get(node.outputs[0], ()))
            steps += max(prod(x), outputs, *pads) * max(taps, 1)
            if node.op == "DeformConv" and others:
                steps += _SAMPLING_STEPS * outputs * prod(others[0][1:])
    return steps > _MOST_STEPS


def blind_spot(case: Case, verdict: Verdict) -> str:
    """Why inference, which sees only what the model declares, cannot be blamed for accepting an invalid case."""
    if isinstance(verdict, Valid) or (isinstance(verdict, Invalid) and _NEED_NO_SHAPE.intersection(verdict.rules)):
        return ""
    feeds = case.feeds
    if case.rerun or any(tensor.declared != "static" for tensor in feeds.values()):
        return "the sizes are not declared, so inference cannot judge them"
    for node in case.nodes:
        operator = traits_of(node)
        given = dict(zip(operator.inputs, node.inputs, strict=False))
        if any(given.get(role) in feeds for role in operator.controls):
            return "the shape depends on values that are fed at run time"
    return ""
