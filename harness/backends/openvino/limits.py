"""What OpenVINO's CPU plugin declines by design. Each function gives the limit that a case meets, if any."""

import platform
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from convfuzz.oracles.model import SMALL_FLOATS, SUB_BYTE_INTEGERS, Case, Invalid, Tensor, Valid, Verdict

_INT32 = np.iinfo(np.int32)
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
_UNSATURATED_WEIGHT = 64
"""Two products of a uint8 and a weight up to this size fit in 16 bits."""
_CAPS_BELOW_VNNI = ("SSE41", "AVX", "AVX2", "AVX512_CORE")


def of_data(case: Case, verdict: Verdict, environment: Mapping[str, str]) -> str | None:
    """The plugin changes these values without a word, so no message tells of the limit."""
    if isinstance(verdict, Invalid):
        return None
    for tensor in (*case.tensors.values(), *case.rerun.values()):
        if tensor.dtype == "float64":
            return "the CPU plugin computes float64 in float32"
        wide = tensor.dtype in ("int64", "uint64", "uint32") and tensor.data.size
        if wide and not _INT32.min <= int(tensor.data.min()) <= int(tensor.data.max()) <= _INT32.max:
            return "the CPU plugin computes wide integers in int32"
    if _has_subnormal_constant(case):
        return "the CPU plugin flushes subnormal constants to zero"
    cap = environment.get("ONEDNN_MAX_CPU_ISA") or environment.get("DNNL_MAX_CPU_ISA", "")
    return _of_int8_weights(case) if isinstance(verdict, Valid) and lacks_vnni(cap.upper()) else None


def of_refusal(case: Case, message: str) -> str | None:
    """A limit needs both the feature in the case and the library's word for it, so that it hides no other refusal."""
    first = case.tensors.get(next(iter(case.nodes[0].inputs), ""))
    if first and first.rank > 5 and "Expected a 3D, 4D or 5D" in message:
        return "windows have at most three spatial axes"
    narrow = any(tensor.dtype in (*SUB_BYTE_INTEGERS, *SMALL_FLOATS) for tensor in case.tensors.values())
    if narrow and "Unsupported type" in message:
        return "the ONNX front end lacks this element type"
    for node in case.nodes:
        if node.op == "QuantizeLinear" and "Bad format for f8 conversion type: f4e2m1" in message:
            return "QuantizeLinear has no 4-bit float result"
        image = case.tensors.get(node.inputs[1]) if node.op == "Col2Im" and len(node.inputs) > 1 else None
        if image and image.data.size != 2:
            return "Col2Im has two spatial axes"
        if node.attrs.get("mode") == "wrap" and case.opset >= 19 and "mode: [wrap]" in message:
            return "Pad has no wrap mode"
        if node.attrs.get("block_size") and "cannot operate with dynamic" in message:
            return "blocks need a static input shape"
    return None


@cache
def lacks_vnni(cap: str) -> bool:
    """Whether this is x86, and oneDNN, held to `cap`, is not known to multiply bytes straight into 32 bits."""
    cpuinfo = Path("/proc/cpuinfo")
    flag = "avx_vnni" if cap.startswith("AVX2") else "vnni"
    has_vnni = cap not in _CAPS_BELOW_VNNI and cpuinfo.exists() and flag in cpuinfo.read_text()
    return platform.machine() == "x86_64" and not has_vnni


def _has_subnormal_constant(case: Case) -> bool:
    floats = [x.data for x in case.tensors.values() if x.constant and x.dtype in ("float32", "bfloat16")]
    floats += [np.array(value) for node in case.nodes for value in node.attrs.values() if isinstance(value, float)]
    with np.errstate(invalid="ignore"):
        return any(((values != 0) & (abs(values) < _SMALLEST_NORMAL)).any() for values in floats)


def _of_int8_weights(case: Case) -> str | None:
    """oneDNN's guide, under "Nuances of int8 computations", states both."""
    for x, w in _quantised_operands(case):
        if (x.dtype, w.dtype) == ("int8", "int8") and (w.data % 2).any():
            return "without VNNI, an int8 convolution rounds its weights to even numbers"
        if (x.dtype, w.dtype) == ("uint8", "int8") and (abs(w.data.astype(int)) > _UNSATURATED_WEIGHT).any():
            return "without VNNI, products of uint8 and weights beyond 64 may saturate"
    return None


def _quantised_operands(case: Case) -> Iterator[tuple[Tensor, Tensor]]:
    """The input and weight of each convolution that the plugin may hand to an integer kernel."""
    dequantised = {node.outputs[0]: node.inputs[0] for node in case.nodes if node.op == "DequantizeLinear"}
    for node in case.nodes:
        if node.op in ("QLinearConv", "Conv"):
            names = node.inputs[0], node.inputs[3 if node.op == "QLinearConv" else 1]
            x, w = (case.tensors.get(dequantised.get(name, name)) for name in names)
            if x and w and w.constant:
                yield x, w
