"""What OpenVINO's CPU plugin declines by design. Each function gives the limit that a case meets, if any."""

import numpy as np

from ...oracles.case import Case
from ...oracles.dtypes import SMALL_FLOATS, SUB_BYTE_INTEGERS
from ...oracles.verdict import Invalid, Verdict

_INT32 = np.iinfo(np.int32)


def of_data(case: Case, verdict: Verdict) -> str | None:
    """The plugin narrows these types without a word, so no message tells of the limit."""
    if isinstance(verdict, Invalid):
        return None
    for tensor in case.tensors.values():
        if tensor.dtype == "float64":
            return "the CPU plugin computes float64 in float32"
        wide = tensor.dtype in ("int64", "uint64", "uint32") and tensor.data.size
        if wide and not _INT32.min <= int(tensor.data.min()) <= int(tensor.data.max()) <= _INT32.max:
            return "the CPU plugin computes wide integers in int32"
    return None


def of_refusal(case: Case, message: str) -> str | None:
    """A limit needs both the feature in the case and the library's word for it, so that it hides no other refusal."""
    first = case.tensors.get(next(iter(case.nodes[0].inputs), ""))
    narrow = any(tensor.dtype in (*SUB_BYTE_INTEGERS, *SMALL_FLOATS) for tensor in case.tensors.values())
    for node in case.nodes:
        image = case.tensors.get(node.inputs[1]) if node.op == "Col2Im" and len(node.inputs) > 1 else None
        for present, words, reason in (
            (first and first.rank > 5, "Expected a 3D, 4D or 5D", "windows have at most three spatial axes"),
            (image and image.data.size != 2, "", "Col2Im has two spatial axes"),
            (node.attrs.get("mode") == "wrap" and case.opset >= 19, "mode: [wrap]", "Pad has no wrap mode"),
            (narrow, "Unsupported type", "the ONNX front end lacks this element type"),
            (node.attrs.get("block_size"), "cannot operate with dynamic", "blocks need a static input shape"),
        ):
            if present and words in message:
                return reason
    return None
