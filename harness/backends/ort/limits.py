"""What ONNX Runtime declines or takes by design, which refusals prove nothing, and what it promises to reject."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from convfuzz.harness.adapter import Extension
from convfuzz.harness.adapter.saturation import factors_of
from convfuzz.harness.worker.cuda import CUDNN_DECLINES
from convfuzz.oracles import Case, Invalid, Node, Rule, Tensor, judge
from convfuzz.oracles.model import ErrorClass, Verdict
from convfuzz.oracles.operators import Family, traits_of

from .messages import classify

STOPS_ELSEWHERE = "it stops at something other than the broken rule"


def _is_pool(node: Node) -> bool:
    return traits_of(node).family is Family.POOL or node.op == "MaxUnpool"


def _spatial_axes(node: Node, verdict: Verdict) -> int:
    if traits_of(node).family is Family.POOL and not traits_of(node).whole_image:
        return len(_ints(node, "kernel_shape"))
    return len(verdict.shapes.get("".join(node.inputs[:1]), ())[2:])


def _resizes_planes(case: Case) -> bool:
    """Given by sizes, it may do so only in the second run."""
    ends = [(*node.inputs[:1], *node.outputs[:1]) for node in case.nodes if node.op == "Resize"]
    runs = [judge(run, values=False).shapes for run in (case, case.second_run())]
    return any(len({shapes.get(name, ())[:2] for name in names}) > 1 for shapes in runs for names in ends)


def _is_dilated_same(case: Case, node: Node) -> bool:
    return str(node.attrs.get("auto_pad")).startswith("SAME") and any(size != 1 for size in _ints(node, "dilations"))


def _has_wide_pads(case: Case, node: Node) -> bool:
    """A Pad in front may be fused into the pool's own pads."""
    widest, narrowest = max(_ints(node, "pads"), default=0), min(_ints(node, "kernel_shape"), default=0)
    return traits_of(node).family in (Family.POOL, Family.MAX_UNPOOL) and (widest >= narrowest or "Pad" in case.ops)


def _has_axes(case: Case, node: Node) -> bool:
    return node.op == "Pad" and any(node.inputs[3:])


def _pads_from_data(case: Case, node: Node) -> bool:
    return node.op == "Pad" and node.attrs.get("mode", "constant") != "constant"


def _has_float16(case: Case, node: Node) -> bool:
    return any(tensor.dtype == "float16" for tensor in case.tensors.values())


def _has_int32_target(case: Case, node: Node) -> bool:
    target = case.tensors.get("".join(node.inputs[1:2]))
    return node.op == "CenterCropPad" and target is not None and target.dtype == "int32"


def _omits_a_zero_point(case: Case, node: Node) -> bool:
    return node.op == "QLinearAveragePool" and not (len(node.inputs) == 5 and all(node.inputs))


_Excuses = Mapping[str, Callable[[Case, Node], bool]]

# Valid cases are refused in these words too, and those refusals are findings. An invalid case that gets them, and has
# a node that they are true of, was stopped short of the check that it was meant to test.
_SAID_OF_VALID_CASES: _Excuses = {
    "Dilation not supported for AutoPadType": _is_dilated_same,
    "Pad should be smaller than kernel": _has_wide_pads,
    "ParseData type mismatch": _has_axes,
    "Unexpected mode of": _pads_from_data,
    "for operator QLinear": lambda case, node: node.op == "DequantizeLinear" and len(case.nodes) > 1,
    "block_size must be 0 for per-tensor": lambda case, node: bool(node.attrs.get("block_size")),
    "InsertedPrecisionFreeCast": _has_float16,
    "of Optype (Max) bound to different types": _has_int32_target,
    "Input data type does not match the expected": _omits_a_zero_point,
}
# Said of reflections and empty axes that break no rule, and of right pads beside `axes` of undeclared shape.
_SAID_OF_SOUND_PADS: _Excuses = {
    "Pad reflect": _pads_from_data,
    "mode to pad dimension": _pads_from_data,
    "zero effective input extent": _pads_from_data,
    "Pads has incorrect number of values. Expected": _has_axes,
}
_TOO_MANY_AXES = ("unsupported pooling size", "unsupported kernel dimension")
_COMPUTED_SIZE = re.compile(r"Invalid input shape: |Padded image extent|Calculated output dimension|Computed output")
# Sizes can still be computed where these are broken. If the check is missing, other cases show it as an acceptance.
_MAY_LEAVE_NO_OUTPUT = frozenset((Rule.PADS_NONNEGATIVE, Rule.ATTR_LENGTH, Rule.OUTPUT_PADDING_RANGE))
_NODE = re.compile(r"Op \((\w+)\)|while running (\w+) node|op_type:(\w+)")
_ABSURD = 2**31 - 1
_MAX_CUDNN_RANK = 5


def limit(case: Case, verdict: Verdict, message: str) -> str | None:
    """A limit needs both the feature in the case and the runtime's word for it, so that it hides no other refusal."""
    many_axes = any(_is_pool(node) and _spatial_axes(node, verdict) > 3 for node in case.nodes)
    if many_axes and any(words in message.lower() for words in _TOO_MANY_AXES):
        return "pools have at most three spatial axes"
    is_planar = all(node.op != "DeformConv" or _spatial_axes(node, verdict) in (2, 0) for node in case.nodes)
    if not is_planar and "must be 4D" in message:
        return "DeformConv has two spatial axes"
    if "'Linear' mode only supports" in message and _resizes_planes(case):
        return "a linear Resize keeps the batch and the channels"
    # Its releases and providers each fuse other activations.
    if any(f"unimplemented activation: {node.attrs.get('activation')}" in message for node in case.nodes):
        return "FusedConv lacks this activation"
    if CUDNN_DECLINES.search(message):
        if any(len(shape) > _MAX_CUDNN_RANK for shape in verdict.shapes.values()):
            return "cuDNN takes at most three spatial axes"
        if _has_absurd_entry(case):
            return "cuDNN takes 32-bit arguments"
    if "only supports precision" in message and any(node.attrs.get("precision") for node in case.nodes):
        return "QuantizeLinear has no kernel for this precision"
    if isinstance(verdict, Invalid) and _stops_elsewhere(case, verdict, message):
        return STOPS_ELSEWHERE
    return None


def may_saturate(case: Case) -> bool:
    """Without VNNI, which is what its quantiser has `reduce_range` for. uint8 weights are widened first."""
    return any(factors.w.dtype == "int8" and factors.may_saturate for factors in factors_of(case))


def _stops_elsewhere(case: Case, verdict: Invalid, message: str) -> bool:
    """Whether the message is true of the case, yet says nothing of how the runtime treats the rule."""
    if _applies(_SAID_OF_VALID_CASES, case, message):
        return True
    if "Non per-tensor quantization" in message:
        return "ConvInteger" in case.ops and Rule.QUANT_PARAM_LENGTH not in verdict.rules
    error_class = classify(message)
    if error_class in (None, ErrorClass.INTERNAL, *verdict.classes):
        return False
    # The oracle knows no shapes past the first fault, so it cannot list what else is wrong there.
    named = _NODE.search(message)
    if named and len(case.nodes) > 1 and named[named.lastindex or 0] != case.ops[verdict.node]:
        return True
    if error_class is ErrorClass.SHAPE and any(len(shape) > 2 and 0 in shape[1:] for shape in verdict.shapes.values()):
        return True  # An empty axis breaks no rule, but may be refused.
    if _applies(_SAID_OF_SOUND_PADS, case, message):
        return True
    if "Integer overflow" in message:
        return _has_absurd_entry(case)
    if _COMPUTED_SIZE.search(message):
        return not _MAY_LEAVE_NO_OUTPUT.isdisjoint(verdict.rules)
    # One kernel serves every opset, so it takes a vector of scales as per-axis even where there is no axis.
    return Rule.QUANT_PARAM_LENGTH in verdict.rules and "is not in valid range" in message


def _applies(excuses: _Excuses, case: Case, message: str) -> bool:
    return any(words in message and holds(case, node) for words, holds in excuses.items() for node in case.nodes)


def _ints(node: Node, name: str) -> tuple[int, ...]:
    value = node.attrs.get(name)
    return value if isinstance(value, tuple) else ()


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


_UNSET_IF_EMPTY = ("strides", "dilations", "pads", "output_padding", "output_shape")


def _without_empty_lists(case: Case) -> Case:
    def restated(node: Node) -> Node:
        if not traits_of(node).windowed:
            return node
        attrs = {name: value for name, value in node.attrs.items() if value != () or name not in _UNSET_IF_EMPTY}
        return replace(node, attrs=attrs)

    return replace(case, nodes=tuple(map(restated, case.nodes)))


def _with_spatial_output_shape(case: Case) -> Case:
    """The kernel never reads the first two entries. If they are not the result's own, that is a fault besides."""
    for position, node in enumerate(case.nodes):
        full = _ints(node, "output_shape")
        if node.op == "ConvTranspose" and node.outputs and len(full) > 2:
            spatial = replace(node, attrs={**node.attrs, "output_shape": full[2:]})
            restated = replace(case, nodes=(*case.nodes[:position], spatial, *case.nodes[position + 1 :]))
            if judge(restated, values=False).shapes.get(node.outputs[0]) == full:
                case = restated
    return case


def _with_vectors_of_pads(case: Case) -> Case:
    names = {name for node in case.nodes if node.op == "Pad" for name in node.inputs[1:2]}

    def restated(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        rows = {name: pads for name, pads in tensors.items() if name in names and pads.shape[:-1] == (1,)}
        return {**tensors, **{name: replace(pads, data=pads.data[0]) for name, pads in rows.items()}}

    return replace(case, tensors=restated(case.tensors), rerun=restated(case.rerun))


EXTENSIONS = (
    Extension(
        "An empty list of strides, dilations, pads, output_padding or output_shape counts as unset",
        "Its kernels test for an empty list and then take the default: pool_attributes.h, conv_attributes.h, conv.cc "
        "and conv_transpose_attributes.h in onnxruntime/core/providers/cpu/nn, and col2im.cc in cpu/tensor.",
        _without_empty_lists,
    ),
    Extension(
        "ConvTranspose takes an output_shape that begins with the batch and the channels",
        'For any other length its message is "output_shape attribute has N elements, expected RANK or RANK + 2".',
        _with_spatial_output_shape,
    ),
    Extension(
        "Pad takes its pads as a matrix of one row",
        'Its message is "Pads tensor should be a 1D tensor of shape [2 * num_axes] or a 2D tensor of shape '
        '[1, 2 * num_axes]".',
        _with_vectors_of_pads,
    ),
)
