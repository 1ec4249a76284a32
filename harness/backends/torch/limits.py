"""Limits that torch has on purpose. Most such cases are still sent, since a crash on one is a defect all the same."""

import re

from convfuzz.harness.worker.cuda import CUDNN_DECLINES
from convfuzz.oracles.model import Case, ErrorClass, Invalid, Rule, Valid, Verdict

from .quantised_calls import QuantisedCall
from .translate import translate
from .worker.steps import integer_arguments

_INT32 = range(-(2**31), 2**31)
_VOLUME_RANK = 5
_TOO_LARGE = re.compile("Storage size calculation overflowed|numel: integer multiplication overflow")
_SLIDING_POOL = re.compile(r"F\.(avg|max|lp)_pool")
_LOWEST_SIZE = -(2**62)
"""c10::SymInt keeps the bit patterns below this for symbolic sizes."""


def limit(case: Case, verdict: Verdict, message: str, error_class: ErrorClass | None) -> str | None:
    """The limit that explains why torch rejects this case, if there is one."""
    on_purpose = error_class is not ErrorClass.INTERNAL
    overflows = isinstance(verdict, Invalid) and Rule.SIZE_OVERFLOW in verdict.rules
    for step in translate(case, verdict).job["steps"]:
        sizes = integer_arguments([step])
        beyond_int32 = any(size not in _INT32 for size in sizes)
        if min(sizes, default=0) < _LOWEST_SIZE:
            return "torch cannot hold a size below -2^62"
        if on_purpose and _SLIDING_POOL.match(step.function) and beyond_int32:
            return "torch's pools take 32-bit arguments"
        if beyond_int32 and CUDNN_DECLINES.search(message):
            return "cuDNN takes 32-bit arguments"
        padding = step.options.get("padding")
        pads_hugely = isinstance(padding, tuple) and max(padding, default=0) >= 2**61
        if pads_hugely and "conv" in step.function and isinstance(verdict, Valid):
            return "torch's convolutions take padding below 2^62, less the input's size"
        if beyond_int32 and _TOO_LARGE.search(message) and not overflows:
            return "so large an argument asks for a buffer that cannot be allocated"
        if any(step.options.get("output_padding", ())) and "ONEDNN only supports zero output_padding" in message:
            return "the onednn engine takes no output_padding"
        if "max_unpool3d" in step.function and "output must be contiguous" in message:
            return "max_unpool3d writes only to a contiguous out= tensor"
        if "out" in step.options and "output must be contiguous" in message:
            return "this kernel takes only a contiguous out="
        quantises_spatially = step.function == "torch.quantize_per_channel" and step.args[3] > 1
        if quantises_spatially and _has_channels_last(case) and "only for axis = 0 or 1" in message:
            return "torch quantises a channels_last tensor along axis 0 or 1 only"
    is_otherwise_invalid = isinstance(verdict, Invalid) and Rule.FRACTIONAL_FIT not in verdict.rules
    if is_otherwise_invalid and "too large relative to input" in message:
        return "torch's 3-D fractional pool refuses its largest output before it looks further"
    if on_purpose and isinstance(verdict, Invalid) and Rule.IM2COL_NONEMPTY not in verdict.rules:
        inputs = case.nodes[verdict.node].inputs
        if 0 in verdict.shapes.get(inputs[0], ())[1:]:
            return "torch may refuse an empty channel or spatial axis before it looks further"
    return None


def declining_engines(case: Case, call: QuantisedCall) -> set[str]:
    """The quantised engines that are not sent a call, since they say that they do not take it."""
    op, engines = call.node.op, set[str]()
    is_volume = op != "Conv" and case.tensors[call.x.name].rank == _VOLUME_RANK
    if is_volume and op == "MaxPool":
        engines.add("qnnpack")  # "QNNPACK backend doesn't support of quantized_max_pool3d"
    if is_volume and op == "ConvTranspose":
        engines.add("qnnpack")  # The module's documentation: "Currently only the FBGEMM engine is implemented"
    if call.addend:
        engines |= {"fbgemm", "qnnpack", "x86"}  # "Didn't find engine for operation quantized::conv2d_add"
    if call.w and call.w.moved_to("int8").zero_point.any():
        engines.add("onednn")  # "ONEDNN only supports symmetric quantization of weight"
    if call.w and call.w.per_channel and op == "ConvTranspose":
        engines |= {"fbgemm", "onednn", "x86"}  # "Per Channel Quantization is currently disabled for transposed conv"
    if not call.bias_is_rounded_alike:
        engines.add("qnnpack")  # Its kernels take the bias as integers, in the scale of their sums.
    return engines


def _has_channels_last(case: Case) -> bool:
    return any(tensor.layout == "channels_last" and tensor.rank > 3 for tensor in case.tensors.values())
