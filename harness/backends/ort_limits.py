"""What ONNX Runtime declines by design, which of its refusals prove nothing, and what it promises to reject."""

import re

from ...oracles.case import Case
from ...oracles.rules import ErrorClass, Rule
from ...oracles.verdict import Invalid, Verdict
from .ort_messages import classify

STOPS_ELSEWHERE = "it stops at something other than the broken rule"

_POOLS = ("MaxPool", "AveragePool")

# Valid cases are refused in these words too, and those refusals are findings. An invalid case that gets them was
# stopped short of the check that it was meant to test.
_SAID_OF_VALID_CASES = re.compile(
    r"Dilation not supported for AutoPadType|Pad should be smaller than kernel|ParseData type mismatch"
    r"|Unexpected mode of|for operator QLinear|block_size must be 0 for per-tensor|InsertedPrecisionFreeCast"
)
# Said of reflections and empty axes that break no rule, and of right pads beside `axes` of undeclared shape.
_SAID_OF_SOUND_PADS = re.compile(
    r"Pad reflect|mode to pad dimension|zero effective input extent|Pads has incorrect number of values\. Expected"
)
_COMPUTED_SIZE = re.compile(r"Invalid input shape: |Padded image extent|Calculated output dimension|Computed output")
# Sizes can still be computed where these are broken. If the check is missing, other cases show it as an acceptance.
_MAY_LEAVE_NO_OUTPUT = frozenset((Rule.PADS_NONNEGATIVE, Rule.ATTR_LENGTH, Rule.OUTPUT_PADDING_RANGE))
_NODE = re.compile(r"Op \((\w+)\)|while running (\w+) node|op_type:(\w+)")
_ABSURD = 2**31 - 1


def limit(case: Case, verdict: Verdict, message: str) -> str | None:
    """A limit needs both the feature in the case and the runtime's word for it, so that it hides no other refusal."""
    if "unsupported pooling size" in message.lower():
        kernels = (node.attrs.get("kernel_shape") for node in case.nodes if node.op in _POOLS)
        if any(isinstance(kernel, tuple) and len(kernel) > 3 for kernel in kernels):
            return "pools have at most three spatial axes"
    if "only supports precision" in message and any(node.attrs.get("precision") for node in case.nodes):
        return "QuantizeLinear has no kernel for this precision"
    if isinstance(verdict, Invalid) and _stops_elsewhere(case, verdict, message):
        return STOPS_ELSEWHERE
    return None


def _stops_elsewhere(case: Case, verdict: Invalid, message: str) -> bool:
    """Whether the message is true of the case, yet says nothing of how the runtime treats the rule."""
    if _SAID_OF_VALID_CASES.search(message):
        return True
    if "Non per-tensor quantization" in message:
        return Rule.QUANT_PARAM_LENGTH not in verdict.rules
    error_class = classify(message)
    if error_class in (None, ErrorClass.INTERNAL, *verdict.classes):
        return False
    # The oracle knows no shapes past the first fault, so it cannot list what else is wrong there.
    if (named := _NODE.search(message)) and named[named.lastindex or 0] != case.ops[verdict.node]:
        return True
    if error_class is ErrorClass.SHAPE and any(len(shape) > 2 and 0 in shape[1:] for shape in verdict.shapes.values()):
        return True  # An empty axis breaks no rule, but may be refused.
    if _SAID_OF_SOUND_PADS.search(message):
        return True
    if "Integer overflow" in message:
        return _has_absurd_entry(case)
    if _COMPUTED_SIZE.search(message):
        return not _MAY_LEAVE_NO_OUTPUT.isdisjoint(verdict.rules)
    # One kernel serves every opset, so it takes a vector of scales as per-axis even where there is no axis.
    return Rule.QUANT_PARAM_LENGTH in verdict.rules and "is not in valid range" in message


def _has_absurd_entry(case: Case) -> bool:
    lists = [value for node in case.nodes for value in node.attrs.values() if isinstance(value, tuple)]
    lists += [tuple(tensor.data.ravel().tolist()) for tensor in case.tensors.values() if tensor.dtype == "int64"]
    return any(abs(entry) >= _ABSURD for entries in lists for entry in entries)


def promise(case: Case, verdict: Verdict) -> str | None:
    node = case.nodes[0]
    if node.op == "ConvTransposeWithDynamicPads" and not any(node.inputs[2:3]):
        return "ConvTransposeWithDynamicPads checks that its Pads input is there"
    if node.op == "ConvTranspose" and node.attrs.get("output_shape") and node.inputs:
        x = case.tensors.get(node.inputs[0])
        if x is not None and 0 in x.shape[2:]:
            return "with output_shape, ConvTranspose checks that no spatial size of its input is 0"
    return None
