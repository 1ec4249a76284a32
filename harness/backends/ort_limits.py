"""What ONNX Runtime declines by design, and what it promises to reject where the specification is silent."""

from ...oracles.case import Case
from ...oracles.verdict import Verdict

_POOLS = ("MaxPool", "AveragePool")


def limit(case: Case, verdict: Verdict, message: str) -> str | None:
    """A limit needs both the feature in the case and the runtime's word for it, so that it hides no other refusal."""
    for node in case.nodes:
        kernel = node.attrs.get("kernel_shape")
        if (
            node.op in _POOLS
            and isinstance(kernel, tuple)
            and len(kernel) > 3
            and "Unsupported pooling size" in message
        ):
            return "pools have at most three spatial axes"
    return None


def promise(case: Case, verdict: Verdict) -> str | None:
    node = case.nodes[0]
    if node.op == "ConvTransposeWithDynamicPads" and not any(node.inputs[2:3]):
        return "ConvTransposeWithDynamicPads checks that its Pads input is there"
    if node.op == "ConvTranspose" and node.attrs.get("output_shape") and node.inputs:
        x = case.tensors.get(node.inputs[0])
        if x is not None and 0 in x.shape[2:]:
            return "with output_shape, ConvTranspose checks that no spatial size of its input is 0"
    return None
