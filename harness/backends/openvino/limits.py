"""What OpenVINO's CPU plugin declines by design. Each function gives the limit that a case meets, if any."""

import re
from collections.abc import Mapping

import numpy as np

from convfuzz.harness.adapter.saturation import factors_of, lacks_vnni, onednn_cap
from convfuzz.oracles.families.quantisation import ONNX_TYPES
from convfuzz.oracles.model import DTYPES, SMALL_FLOATS, SUB_BYTE_INTEGERS, Case, Invalid, Verdict, right_results
from convfuzz.oracles.operators import OPERATORS
from convfuzz.strategies.support import Support

_INT32 = np.iinfo(np.int32)
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
_LACKING = {"NhwcConv", "NhwcFusedConv", "NhwcMaxPool", "QLinearGlobalAveragePool", "UnfoldTensor"}
_LACKING |= {"ConvTransposeWithDynamicPads"}

PREFERRED = Support(
    ops={op for _, op in OPERATORS} - _LACKING,
    dtypes=DTYPES.keys() - {"float64", *SUB_BYTE_INTEGERS, *SMALL_FLOATS},
    ranks=range(4),
    pad_modes=["constant", "reflect", "edge"],
    per_op={"Col2Im": {"ranks": 2}, "DeformConv": {"ranks": 2}, "CausalConvWithState": {"domains": "onnx"}},
)
"""Where cases are drawn, so that few meet the limits below."""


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
    return _of_int8_weights(case) if right_results(verdict) and lacks_vnni(onednn_cap(environment)) else None


def of_refusal(case: Case, message: str) -> str | None:
    """A limit needs both the feature in the case and the library's word for it, so that it hides no other refusal."""
    first = case.tensors.get(next(iter(case.nodes[0].inputs), ""))
    if first and first.rank > 5 and "Expected a 3D, 4D or 5D" in message:
        return "windows have at most three spatial axes"
    if _names_narrow_type(case) and re.search("Unsupported (data )?type", message):
        return "the ONNX front end lacks this element type"
    for node in case.nodes:
        if node.op == "QuantizeLinear" and "Bad format for f8 conversion type: f4e2m1" in message:
            return "QuantizeLinear has no 4-bit float result"
        image = case.tensors.get(node.inputs[1]) if node.op == "Col2Im" and len(node.inputs) > 1 else None
        if image and image.data.size != 2:
            return "Col2Im has two spatial axes"
        if node.attrs.get("mode") == "wrap" and case.opset >= 19 and "mode: [wrap]" in message:
            return "Pad has no wrap mode"
        if node.op == "DeformConv" and first and first.rank in (3, 5) and "Input must be of rank 4" in message:
            return "DeformConv has two spatial axes"
        if f"Not supported: {node.attrs.get('activation')} activation" in message:
            return "FusedConv lacks this activation"
        if node.attrs.get("block_size") and "cannot operate with dynamic" in message:
            return "blocks need a static input shape"
    return None


def _names_narrow_type(case: Case) -> bool:
    codes = (node.attrs.get("output_dtype") for node in case.nodes)
    results = {ONNX_TYPES.get(code) for code in codes if isinstance(code, int)}
    return not {*results, *(x.dtype for x in case.tensors.values())}.isdisjoint((*SUB_BYTE_INTEGERS, *SMALL_FLOATS))


def _has_subnormal_constant(case: Case) -> bool:
    floats = [x.data for x in case.tensors.values() if x.constant and x.dtype in ("float32", "bfloat16")]
    floats += [np.array(value) for node in case.nodes for value in node.attrs.values() if isinstance(value, float)]
    with np.errstate(invalid="ignore"):
        return any(((values != 0) & (abs(values) < _SMALLEST_NORMAL)).any() for values in floats)


def _of_int8_weights(case: Case) -> str | None:
    """oneDNN's guide, under "Nuances of int8 computations", states both."""
    for factors in factors_of(case):
        x, zero_point, w = factors
        if not (w.constant and w.dtype == "int8"):
            continue
        codes = x or zero_point
        dtype = codes.dtype if codes else "uint8"
        if dtype == "int8" and (w.data % 2).any():
            return "without VNNI, an int8 convolution rounds its weights to even numbers"
        if dtype == "uint8" and factors.may_saturate:
            return "without VNNI, products of uint8 and weights beyond 64 may saturate"
    return None
