"""Operators that only move data, and the elementwise tails of chains, in torch's terms."""

from collections.abc import Sequence
from math import prod

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles import Rule

from .program import Site, Translation, pad_pairs, scalar

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_ONLY_BATCH_EMPTY = "in torch's reflect and replicate modes only the batch may be empty"


def _pad(site: Site) -> None:
    mode = site.attribute("mode", str, "constant")
    if Rule.MODE_VALUE in site.rules and (mode in _MODES or mode in _MODES.values() or not mode.isidentifier()):
        raise Unsupported("torch has its own set of modes")
    options: dict[str, object] = {} if mode == "constant" else {"mode": _MODES.get(mode, mode)}
    if mode == "constant" and (value := _fill(site)):
        options["value"] = value
    shape = site.shape(0)
    pads = site.vector(1) if site.program.case.opset >= 11 else site.attribute("pads", tuple)
    if Rule.PAD_LENGTH in site.rules:
        if site.name(3) or not (len(pads) % 2 or len(pads) > 2 * len(shape)):
            raise Unsupported("torch reads a short list of pads as the last axes' pads")
        site.call("F.pad", site.input(0), pads, **options)
        return
    begins, ends = _pads_by_axis(site, pads, len(shape))
    if site.valid:
        _check_pad_limits(mode, shape, begins, ends)
    padded = [axis for axis in range(len(shape)) if begins[axis] or ends[axis]]
    count = max(len(shape) - padded[0] if padded else 0, min(len(shape), 1))
    if mode != "constant" and mode in _MODES:
        count = max(count, len(shape) - 2)
        if not 1 <= count <= min(3, len(shape) - 1):
            _pad_other_axes(site, padded or [len(shape) - 1], begins, ends, options)
            return
    first = len(shape) - count
    if site.valid and mode in ("reflect", "edge") and first == 1 and not shape[0]:
        raise Unsupported(_ONLY_BATCH_EMPTY)  # torch would read this axis as the channels of an unbatched input.
    site.call("F.pad", site.input(0), pad_pairs(begins[first:], ends[first:]), **options)


def _fill(site: Site) -> float:
    if site.program.case.opset < 11:
        return float(site.node.attrs.get("value", 0.0))  # type: ignore[arg-type]
    value = scalar(site.data(2)) if site.name(2) else 0
    if isinstance(value, int) and abs(value) > 2**53:
        raise Unsupported("torch takes the fill value as a double")
    return value


def _pads_by_axis(site: Site, pads: Sequence[int], rank: int) -> tuple[list[int], list[int]]:
    axes = site.vector(3) if site.name(3) else range(rank)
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
    site: Site, padded: Sequence[int], begins: Sequence[int], ends: Sequence[int], options: dict[str, object]
) -> None:
    """Other modes than constant pad the last 1 to 3 axes, behind a batch."""
    shape, result = site.shape(0), site.output_shape
    if len(padded) > 3 or not shape or 0 in shape:
        raise Unsupported("torch's other modes than constant pad 1 to 3 axes, none of them empty")
    others = [axis for axis in range(len(shape)) if axis not in padded]
    order = [*others, *padded]
    moved = order != sorted(order)
    x = site.emulate(".permute", site.input(0), order) if moved else site.input(0)
    x = site.emulate(".reshape", x, [prod(shape[axis] for axis in others), *(shape[axis] for axis in padded)])
    y = site.call("F.pad", x, pad_pairs([begins[a] for a in padded], [ends[a] for a in padded]), **options)
    site.require_small(result)
    site.emulate(".reshape", y, [result[axis] for axis in order])
    if moved:
        site.emulate(".permute", y, [order.index(axis) for axis in range(len(shape))])


def _block_size(site: Site) -> tuple[int, bool]:
    """The block size, and whether the channels need reordering: torch's order is CRD."""
    if len(site.shape(0)) > 2 and Rule.INPUT_RANK in site.rules:
        raise Unsupported("torch shuffles pixels at any rank from 3")
    size = site.attribute("blocksize", int)
    return size, site.valid and size > 1 and site.attribute("mode", str, "DCR") == "DCR" and 0 not in site.shape(0)


def _swap_channel_factors(site: Site, x: str, shape: Sequence[int], outer: int) -> str:
    batch, channels, height, width = shape
    x = site.emulate(".reshape", x, [batch, outer, channels // outer, height, width])
    return site.emulate(".reshape", site.emulate(".transpose", x, 1, 2), list(shape))


def _depth_to_space(site: Site) -> None:
    size, reorder = _block_size(site)
    x = _swap_channel_factors(site, site.input(0), site.shape(0), size * size) if reorder else site.input(0)
    site.call("F.pixel_shuffle", x, size)


def _space_to_depth(site: Site) -> None:
    size, reorder = _block_size(site)
    y = site.call("F.pixel_unshuffle", site.input(0), size)
    if reorder:
        _swap_channel_factors(site, y, site.output_shape, site.shape(0)[1])


def _flatten(site: Site) -> None:
    axis, rank = site.attribute("axis", int, 1), len(site.shape(0))
    if site.rules and abs(axis) <= max(rank, 1):
        raise Unsupported("torch takes a negative axis at every opset")
    if site.rules or (rank > 1 and axis in (1, 1 - rank)):
        site.call("torch.flatten", site.input(0), axis)
    else:
        site.call("torch.reshape", site.input(0), site.output_shape)


def _reshape(site: Site) -> None:
    shape, wanted = site.shape(0), site.vector(1)
    if not site.attribute("allowzero", int, 0):
        if 0 in wanted[len(shape) :]:
            raise Unsupported("a size of 0 is literal in torch, and copies nothing")
        wanted = tuple(size or shape[axis] for axis, size in enumerate(wanted))
    site.call("torch.reshape", site.input(0), wanted)


def _elementwise(function: str) -> Translation:
    def translate(site: Site) -> None:
        site.call(function, *map(site.input, range(len(site.node.inputs))))

    return Translation(translate)


def _batch_normalization(site: Site) -> None:
    if len({site.dtype(position) for position in range(5)}) > 1 or site.node.attrs.get("training_mode"):
        raise Unsupported("only inference with parameters of the input's type is mapped to torch")
    x, scale, bias, mean, variance = map(site.input, range(5))
    site.program.frozen |= {site.name(3), site.name(4)}
    epsilon = site.attribute("epsilon", float, 1e-5)
    if epsilon <= 0:
        raise Unsupported("torch wants a positive epsilon")
    site.call("F.batch_norm", x, mean, variance, scale, bias, eps=epsilon)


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
    "Add": _elementwise("torch.add"),
    "Mul": _elementwise("torch.mul"),
    "Relu": _elementwise("F.relu"),
    "BatchNormalization": Translation(_batch_normalization),
}
