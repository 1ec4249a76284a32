"""Operators that only move data, and the elementwise tails of chains, in torch's terms."""

from collections.abc import Sequence
from functools import partial
from math import prod

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Rule

from .program import TorchNode, Translation, pad_pairs, scalar

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_ONLY_BATCH_EMPTY = "in torch's reflect and replicate modes only the batch may be empty"


def _pad(node: TorchNode) -> None:
    mode = node.attribute("mode", str, "constant")
    if Rule.MODE_VALUE in node.rules and (mode in _MODES or mode in _MODES.values() or not mode.isidentifier()):
        raise Unsupported("torch has its own set of modes")
    options: dict[str, object] = {} if mode == "constant" else {"mode": _MODES.get(mode, mode)}
    if mode == "constant" and (value := _fill(node)):
        options["value"] = value
    shape = node.shape(0)
    pads = node.vector(1) if node.program.case.opset >= 11 else node.attribute("pads", tuple)
    if Rule.PAD_LENGTH in node.rules:
        if node.name(3) or not (len(pads) % 2 or len(pads) > 2 * len(shape)):
            raise Unsupported("torch reads a short list of pads as the last axes' pads")
        node.call("F.pad", node.input(0), pads, **options)
        return
    begins, ends = _pads_by_axis(node, pads, len(shape))
    if node.valid:
        _check_pad_limits(mode, shape, begins, ends)
    padded = [axis for axis in range(len(shape)) if begins[axis] or ends[axis]]
    count = max(len(shape) - padded[0] if padded else 0, min(len(shape), 1))
    if mode != "constant" and mode in _MODES:
        count = max(count, len(shape) - 2)
        if not 1 <= count <= min(3, len(shape) - 1):
            _pad_other_axes(node, padded or [len(shape) - 1], begins, ends, options)
            return
    first = len(shape) - count
    if node.valid and mode in ("reflect", "edge") and first == 1 and not shape[0]:
        raise Unsupported(_ONLY_BATCH_EMPTY)  # torch would read this axis as the channels of an unbatched input.
    node.call("F.pad", node.input(0), pad_pairs(begins[first:], ends[first:]), **options)


def _fill(node: TorchNode) -> float:
    if node.program.case.opset < 11:
        return float(node.attrs.get("value", 0.0))  # type: ignore[arg-type]
    value = scalar(node.data(2)) if node.name(2) else 0
    if isinstance(value, int) and abs(value) > 2**53:
        raise Unsupported("torch takes the fill value as a double")
    return value


def _pads_by_axis(node: TorchNode, pads: Sequence[int], rank: int) -> tuple[list[int], list[int]]:
    axes = node.vector(3) if node.name(3) else range(rank)
    if len(pads) != 2 * len(axes) or len({axis % rank for axis in axes if -rank <= axis < rank}) != len(axes):
        raise Unsupported("torch has no axes argument to repeat or to get wrong")
    begins, ends = [0] * rank, [0] * rank
    for position, axis in enumerate(axes):
        begins[axis], ends[axis] = pads[position], pads[position + len(axes)]
    return begins, ends


def _check_pad_limits(mode: str, shape: Sequence[int], begins: Sequence[int], ends: Sequence[int]) -> None:
    if mode in ("reflect", "edge") and 0 in shape[1:]:
        raise Unsupported(_ONLY_BATCH_EMPTY)
    for size, begin, end in zip(shape, begins, ends, strict=True):
        left = size + min(begin, 0) + min(end, 0)
        if left < 0:
            raise Unsupported("torch does not crop beyond the axis")
        if mode == "wrap" and max(begin, end) > left:
            raise Unsupported("torch wraps around at most once")
        if mode in ("reflect", "edge") and not left and (begin or end):
            raise Unsupported(_ONLY_BATCH_EMPTY)


def _pad_other_axes(
    node: TorchNode, padded: Sequence[int], begins: Sequence[int], ends: Sequence[int], options: dict[str, object]
) -> None:
    """Other modes than constant pad the last 1 to 3 axes, behind a batch."""
    shape, result = node.shape(0), node.output_shape
    if len(padded) > 3 or not shape or 0 in shape:
        raise Unsupported("torch's other modes than constant pad 1 to 3 axes, none of them empty")
    others = [axis for axis in range(len(shape)) if axis not in padded]
    order = [*others, *padded]
    moved = order != sorted(order)
    x = node.emulate(".permute", node.input(0), order) if moved else node.input(0)
    x = node.emulate(".reshape", x, [prod(shape[axis] for axis in others), *(shape[axis] for axis in padded)])
    y = node.call("F.pad", x, pad_pairs([begins[a] for a in padded], [ends[a] for a in padded]), **options)
    node.require_small(result)
    node.emulate(".reshape", y, [result[axis] for axis in order])
    if moved:
        node.emulate(".permute", y, [order.index(axis) for axis in range(len(shape))])


def _block_size(node: TorchNode) -> tuple[int, bool]:
    """The block size, and whether the channels need reordering: torch's order is CRD."""
    if len(node.shape(0)) > 2 and Rule.INPUT_RANK in node.rules:
        raise Unsupported("torch shuffles pixels at any rank from 3")
    size = node.attribute("blocksize", int)
    return size, not node.rules and size > 1 and node.attribute("mode", str, "DCR") == "DCR" and 0 not in node.shape(0)


def _swap_channel_factors(node: TorchNode, x: str, shape: Sequence[int], outer: int) -> str:
    batch, channels, height, width = shape
    x = node.emulate(".reshape", x, [batch, outer, channels // outer, height, width])
    return node.emulate(".reshape", node.emulate(".transpose", x, 1, 2), list(shape))


def _depth_to_space(node: TorchNode) -> None:
    size, reorder = _block_size(node)
    x = _swap_channel_factors(node, node.input(0), node.shape(0), size * size) if reorder else node.input(0)
    node.call("F.pixel_shuffle", x, size)


def _space_to_depth(node: TorchNode) -> None:
    size, reorder = _block_size(node)
    y = node.call("F.pixel_unshuffle", node.input(0), size)
    if reorder:
        _swap_channel_factors(node, y, node.output_shape, node.shape(0)[1])


def _flatten(node: TorchNode) -> None:
    axis, rank = node.attribute("axis", int, 1), len(node.shape(0))
    if node.rules and abs(axis) <= max(rank, 1):
        raise Unsupported("torch takes a negative axis at every opset")
    if node.rules or (rank > 1 and axis in (1, 1 - rank)):
        node.call("torch.flatten", node.input(0), axis)
    else:
        node.call("torch.reshape", node.input(0), node.output_shape)


def _reshape(node: TorchNode) -> None:
    shape, wanted = node.shape(0), node.vector(1)
    if not node.attribute("allowzero", int, 0):
        if 0 in wanted[len(shape) :]:
            raise Unsupported("a size of 0 is literal in torch, and copies nothing")
        wanted = tuple(size or shape[axis] for axis, size in enumerate(wanted))
    node.call("torch.reshape", node.input(0), wanted)


def _elementwise(function: str, node: TorchNode) -> None:
    node.call(function, *map(node.input, range(len(node.source.inputs))))


def _batch_normalization(node: TorchNode) -> None:
    if len({node.dtype(position) for position in range(5)}) > 1 or node.attrs.get("training_mode"):
        raise Unsupported("only inference with parameters of the input's type is mapped to torch")
    x, scale, bias, mean, variance = map(node.input, range(5))
    node.program.frozen |= {node.name(3), node.name(4)}
    epsilon = node.attribute("epsilon", float, 1e-5)
    if epsilon <= 0:
        raise Unsupported("torch wants a positive epsilon")
    node.call("F.batch_norm", x, mean, variance, scale, bias, eps=epsilon)


_BLOCK_RULES = frozenset({Rule.INPUT_RANK, Rule.BLOCKSIZE_POSITIVE, Rule.BLOCKSIZE_DIVIDES, Rule.SIZE_OVERFLOW})
_RESHAPE_RULES = frozenset(
    {Rule.RESHAPE_COUNT, Rule.RESHAPE_ONE_INFERRED, Rule.RESHAPE_ALLOWZERO, Rule.RESHAPE_DIM_VALUE, Rule.SIZE_OVERFLOW}
)

MOVEMENT = {
    "Pad": Translation(_pad, frozenset({Rule.PAD_LENGTH, Rule.MODE_VALUE, Rule.OUTPUT_NEGATIVE, Rule.SIZE_OVERFLOW})),
    "DepthToSpace": Translation(_depth_to_space, _BLOCK_RULES),
    "SpaceToDepth": Translation(_space_to_depth, _BLOCK_RULES),
    "Flatten": Translation(_flatten, frozenset({Rule.AXIS_RANGE})),
    "Reshape": Translation(_reshape, _RESHAPE_RULES),
    "Add": Translation(partial(_elementwise, "torch.add")),
    "Mul": Translation(partial(_elementwise, "torch.mul")),
    "Relu": Translation(partial(_elementwise, "F.relu")),
    "BatchNormalization": Translation(_batch_normalization),
}
