"""Operators with a sliding window, in torch's terms: convolutions, pools, unfold and fold."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Rule, is_float

from .program import TorchNode, Translation

Sizes = tuple[int, ...]

_SAME = ("SAME_UPPER", "SAME_LOWER")
_WINDOW_RULES = frozenset(
    {
        Rule.INPUT_RANK,
        Rule.ATTR_LENGTH,
        Rule.STRIDE_POSITIVE,
        Rule.DILATION_POSITIVE,
        Rule.KERNEL_POSITIVE,
        Rule.PADS_NONNEGATIVE,
        Rule.OUTPUT_NEGATIVE,
        Rule.SIZE_OVERFLOW,
    }
)
_CONV_RULES = _WINDOW_RULES | {
    Rule.WEIGHT_RANK,
    Rule.GROUP_POSITIVE,
    Rule.CHANNEL_MATCH,
    Rule.GROUP_DIVIDES,
    Rule.BIAS_SHAPE,
}
_TRANSPOSED_RULES = _CONV_RULES | {Rule.DTYPE_MATCH, Rule.OUTPUT_PADDING_RANGE}
_BLOCK_RULES = _WINDOW_RULES | {Rule.IM2COL_RANK, Rule.IM2COL_NONEMPTY, Rule.IM2COL_ONE_BLOCK}


class Window:
    """A node's window attributes. `options` holds, under torch's names, those that the node gives."""

    def __init__(self, node: TorchNode, axes: int) -> None:
        self.node = node
        self.axes = axes
        self.options: dict[str, Any] = {}
        self.strides = self.given("strides", "stride", 1)
        self.dilations = self.given("dilations", "dilation", 1)
        self.auto_pad: str = node.attribute("auto_pad", str, "NOTSET")

    def given(self, name: str, option: str, default: int) -> Sizes:
        if name not in self.node.attrs:
            return (default,) * self.axes
        self.options[option] = sizes = self.checked(self.node.attribute(name, tuple))
        return sizes

    def checked(self, sizes: Sizes) -> Sizes:
        if len(sizes) < 2 and len(sizes) != self.axes:
            raise Unsupported("torch may widen a list of one entry, and read an empty one as its default")
        return sizes

    def pads(self, kernel: Sequence[int], explicit: Sizes | None = None) -> tuple[Sizes, Sizes]:
        """The pads at the beginnings and at the ends, with `auto_pad` worked out."""
        if self.auto_pad in _SAME:
            sizes = self.node.shape(0)[2:]
            sound = len(sizes) == len(kernel) == len(self.strides) == len(self.dilations) and 0 not in self.strides
            if self.node.rules or not sound:
                raise Unsupported("torch has no auto_pad, and an invalid window gives none to work out")
            axes = zip(sizes, kernel, self.strides, self.dilations, strict=True)
            return _split([max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in axes], self.auto_pad)
        pads = self.node.attribute("pads", tuple, (0,) * 2 * self.axes) if explicit is None else explicit
        half = len(pads) // 2
        return self.checked(pads[:half]), pads[half:]

    def pad(self, x: str, begins: Sizes, ends: Sizes, **fill: float) -> str:
        """Leave to the call as much padding as it can say, and add the rest to `x`."""
        if begins != ends:
            self.node.require_valid()
            shared = tuple(map(min, begins, ends))
            x = self.node.padded(x, _less(begins, shared), _less(ends, shared), **fill)
            begins = shared
        self.set_padding(begins)
        return x

    def set_padding(self, padding: Sizes) -> None:
        if max(padding, default=0) >= 2**63:
            raise Unsupported("the padding that auto_pad asks for does not fit in torch's arguments")
        if any(padding) or len(padding) != self.axes:
            self.options["padding"] = padding


def _less(sizes: Sizes, others: Sizes) -> Sizes:
    return tuple(size - other for size, other in zip(sizes, others, strict=True))


def _split(totals: Sequence[int], auto_pad: str) -> tuple[Sizes, Sizes]:
    """SAME_UPPER puts the odd element at the end. A negative total is growth, which is all at the end."""
    begins = tuple(max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0) for total in totals)
    return begins, _less(tuple(totals), begins)


def _spatial_axes(node: TorchNode) -> int:
    rank = len(node.shape(0))
    if rank == 2:
        raise Unsupported("torch reads an input of rank 2 as unbatched")
    if rank > 5:
        raise Unsupported("torch has at most 3 spatial axes")
    return max(rank - 2, 1)


def conv_window(node: TorchNode, weight: int = 1) -> Window:
    window = Window(node, _spatial_axes(node))
    kernel = node.shape(weight)[2:]
    if node.attrs.get("kernel_shape", kernel) != kernel and Rule.WEIGHT_RANK not in node.rules:
        raise Unsupported("torch takes the kernel's shape from the weight alone")
    if (groups := node.attribute("group", int, 1)) != 1:
        window.options["groups"] = groups
    return window


def convolve(node: TorchNode, x: str, *parameters: str) -> None:
    window = conv_window(node)
    if window.auto_pad == "SAME_UPPER" and set(window.strides) == {1}:
        window.options["padding"] = "same"
    elif window.auto_pad == "VALID":
        window.options["padding"] = "valid"
    elif Rule.AUTO_PAD_VALUE in node.rules:
        if window.auto_pad in ("same", "valid") or not window.auto_pad.isidentifier():
            raise Unsupported("torch has its own names for padding")
        window.options["padding"] = window.auto_pad
    else:
        x = window.pad(x, *window.pads(node.shape(1)[2:]))
    node.call(f"F.conv{window.axes}d", x, *parameters, **window.options)


def _conv(node: TorchNode) -> None:
    convolve(node, node.input(0), node.input(1), *_optional(node, 2))


def _optional(node: TorchNode, position: int) -> list[str]:
    return [node.input(position)] if node.name(position) else []


def _conv_transpose(node: TorchNode, *, bias: int = 2, pads: Sizes | None = None) -> None:
    window = conv_window(node)
    extra = window.given("output_padding", "output_padding", 0)
    kernel = node.shape(1)[2:]
    if window.auto_pad in _SAME or "output_shape" in node.attrs:
        wanted = node.output_shape[2:]
        axes = zip(node.shape(0)[2:], kernel, window.strides, window.dilations, extra, wanted, strict=True)
        totals = [(n - 1) * s + (k - 1) * d + 1 + more - size for n, k, s, d, more, size in axes]
        begins, ends = _split(totals, window.auto_pad)
    else:
        begins, ends = window.pads(kernel, pads)
    padding, crops = begins, None
    if begins != ends:
        node.require_valid()
        # output_padding gives back at the end what padding took, so it can say a pad that is smaller there.
        returned = [
            min(max(begin - end, 0), stride - 1 - more)
            for begin, end, more, stride in zip(begins, ends, extra, window.strides, strict=True)
        ]
        ends = tuple(end + back for end, back in zip(ends, returned, strict=True))
        if min(ends) < 0:
            raise Unsupported("torch cannot grow the output by a whole stride")
        window.options["output_padding"] = tuple(more + back for more, back in zip(extra, returned, strict=True))
        padding = tuple(map(min, begins, ends))
        crops = _less(begins, padding), _less(ends, padding)
    window.set_padding(padding)
    operands = node.input(0), node.input(1), *_optional(node, bias)
    node.call(f"F.conv_transpose{window.axes}d", *operands, **window.options)
    if crops:
        node.cropped(*crops)


def _conv_transpose_with_dynamic_pads(node: TorchNode) -> None:
    _conv_transpose(node, bias=3, pads=node.vector(2))


def _complex(translate: Callable[[TorchNode], None], node: TorchNode) -> None:
    program = node.program
    for position in filter(node.name, range(3)):
        real = node.input(position)
        given = node.data(position + 3) if node.name(position + 3) else np.zeros(1, node.dtype(position))
        node.require_small(node.shape(position))
        imaginary = np.resize(given, node.shape(position))
        is_conjugate = program.case.style.conjugate
        part = program.add_input(f"{real}_imaginary", -imaginary if is_conjugate else imaginary)
        whole = node.converted[position] = node.convert("torch.complex", real, part, into=f"{real}_complex")
        if is_conjugate:
            node.converted[position] = node.convert(".conj", whole, into=f"{real}_conjugate")
    translate(node)
    node.convert("torch.real" if node.attribute("mode", str, "real") == "real" else "torch.imag", node.target)


def _pool_window(node: TorchNode) -> tuple[Window, Sizes, Sizes, Sizes]:
    window = Window(node, _spatial_axes(node))
    kernel = window.checked(node.attribute("kernel_shape", tuple))
    window.options["stride"] = window.strides  # torch's default is the kernel.
    if node.attribute("ceil_mode", int, 0) and window.auto_pad not in _SAME:
        window.options["ceil_mode"] = True
    return window, kernel, *window.pads(kernel)


def _pool_takes(kernel: Sizes, begins: Sizes, ends: Sizes) -> bool:
    return begins == ends and all(pad <= max(size, 0) // 2 for pad, size in zip(begins, kernel, strict=False))


def _pad_for_pool(window: Window, kernel: Sizes, begins: Sizes, **fill: float) -> str:
    """Pad the end just as far as the last window reaches, which also stands in for ceil_mode."""
    node = window.node
    axes = zip(node.output_shape[2:], node.shape(0)[2:], kernel, window.strides, window.dilations, begins, strict=True)
    ends = [max((size - 1) * s + (k - 1) * d + 1 - n - begin, 0) for size, n, k, s, d, begin in axes]
    window.options.pop("ceil_mode", None)
    return node.padded(node.input(0), begins, ends, **fill)


def _max_pool(node: TorchNode) -> None:
    window, kernel, begins, ends = _pool_window(node)
    direct = _pool_takes(kernel, begins, ends)
    if direct:
        x = node.input(0)
        window.set_padding(begins)
    else:
        node.require_valid()
        dtype = node.dtype(0)
        x = _pad_for_pool(window, kernel, begins, value=-inf if is_float(dtype) else np.iinfo(dtype).min)
    node.call(f"F.max_pool{window.axes}d", x, kernel, **window.options)
    if len(node.source.outputs) > 1 and node.source.outputs[1]:
        if not direct or node.attribute("storage_order", int, 0):
            raise Unsupported("torch's indices are row-major, and would count an emulated pad")
        _add_indices(node)


def _add_indices(node: TorchNode) -> None:
    program = node.program
    indices = program.variables[node.source.outputs[1]] = program.fresh("indices")
    step = program.steps.pop()
    program.steps.append(
        step._replace(targets=(node.target, indices), options={**step.options, "return_indices": True})
    )
    if node.rules or len(node.shape(0)) < 2:
        return
    batch, channels, *plane = node.shape(0)
    if batch * channels > 1:  # torch counts within each plane, and ONNX through the whole tensor.
        starts = np.arange(batch * channels, dtype=np.int64).reshape(batch, channels, *[1] * len(plane)) * prod(plane)
        shifted = node.convert("torch.add", indices, program.add_input("plane_starts", starts), into="flat_indices")
        program.variables[node.source.outputs[1]] = shifted


def _average_window(node: TorchNode) -> tuple[Window, Sizes, Sizes, Sizes]:
    window, kernel, begins, ends = _pool_window(node)
    window.options.pop("dilation", None)
    if window.dilations != (1,) * window.axes:
        raise Unsupported("torch's average pools have no dilation")
    return window, kernel, begins, ends


def _exceeds_volume(node: TorchNode, kernel: Sizes) -> bool:
    """In 3-D, torch's average refuses a kernel that is larger than the input, though the window is valid."""
    sizes = node.shape(0)[2:]
    return node.valid and len(sizes) == 3 and any(n < k for n, k in zip(sizes, kernel, strict=False))


def _average_pool(node: TorchNode) -> None:
    window, kernel, begins, ends = _average_window(node)
    counts_pads = bool(node.attribute("count_include_pad", int, 0))
    if _pool_takes(kernel, begins, ends) and not _exceeds_volume(node, kernel):
        x = node.input(0)
        window.set_padding(begins)
    elif counts_pads:
        x = _pad_for_pool(window, kernel, begins)
    else:
        raise Unsupported("torch's average pools take equal pads up to half the kernel, and in 3-D no larger kernel")
    node.call(f"F.avg_pool{window.axes}d", x, kernel, **window.options, count_include_pad=counts_pads)


def _torch_average_pool(node: TorchNode) -> None:
    window, kernel, begins, ends = _average_window(node)
    if not _pool_takes(kernel, begins, ends) or _exceeds_volume(node, kernel):
        raise Unsupported("torch's average pools take equal pads up to half the kernel, and in 3-D no larger kernel")
    window.set_padding(begins)
    if not node.attribute("count_include_pad", int, 0) and any(begins):
        window.options["count_include_pad"] = False
    if "divisor_override" in node.attrs:
        if window.axes == 1:
            raise Unsupported("avg_pool1d has no divisor_override")
        window.options["divisor_override"] = node.attribute("divisor_override", int)
    node.call(f"F.avg_pool{window.axes}d", node.input(0), kernel, **window.options)


def _lp_pool(node: TorchNode) -> None:
    """torch documents a sum of x^p, without magnitudes, and takes no padding. Zeros add nothing to a norm."""
    window, kernel, begins, ends = _average_window(node)
    if len(kernel) != window.axes:
        raise Unsupported("torch's signature fixes the length of an Lp pool's kernel")
    x, p = node.input(0), node.attribute("p", int, 2)
    if begins + ends != (0, 0) * window.axes or _exceeds_volume(node, kernel):
        x = _pad_for_pool(window, kernel, begins)
    if p % 2 and not node.rules:
        x = node.convert("torch.abs", x)
    node.call(f"F.lp_pool{window.axes}d", x, p, kernel[0] if window.axes == 1 else kernel, **window.options)


def _im2col(node: TorchNode) -> None:
    window = Window(node, 2)
    kernel = window.checked(node.attribute("kernel_shape", tuple))
    x = window.pad(node.input(0), *window.pads(kernel))
    node.call("F.unfold", x, kernel, **window.options)


def _col2im(node: TorchNode) -> None:
    window = Window(node, 2)
    image, block = node.vector(1), window.checked(node.vector(2))
    if node.source.domain != "torch":
        if len(image) != 2:
            raise Unsupported("torch folds exactly 2 spatial axes")
        if len(node.shape(0)) == 2:
            raise Unsupported("torch reads an input of rank 2 as unbatched")
    begins, ends = window.pads(block)
    padding, crops = begins, None
    if begins != ends:
        node.require_valid()
        padding = tuple(map(min, begins, ends))
        crops = _less(begins, padding), _less(ends, padding)
        image = tuple(map(sum, zip(image, *crops, strict=True)))
    window.set_padding(padding)
    node.call("F.fold", node.input(0), window.checked(image), block, **window.options)
    if crops:
        node.cropped(*crops)


WINDOWED = {
    "Conv": Translation(_conv, _CONV_RULES | {Rule.DTYPE_MATCH, Rule.AUTO_PAD_VALUE}),
    "ConvTranspose": Translation(_conv_transpose, _TRANSPOSED_RULES),
    "ConvTransposeWithDynamicPads": Translation(
        _conv_transpose_with_dynamic_pads, _TRANSPOSED_RULES | {Rule.DYNAMIC_PADS_SHAPE}
    ),
    "MaxPool": Translation(_max_pool, _WINDOW_RULES),
    "AveragePool": Translation(_average_pool, _WINDOW_RULES),
    "TorchAvgPool": Translation(_torch_average_pool, _WINDOW_RULES | {Rule.DIVISOR_NONZERO}),
    "IntegerMaxPool": Translation(_max_pool, _WINDOW_RULES),
    "ComplexConv": Translation(partial(_complex, _conv), _CONV_RULES),
    "ComplexConvTranspose": Translation(partial(_complex, _conv_transpose), _CONV_RULES | {Rule.OUTPUT_PADDING_RANGE}),
    "LpPool": Translation(_lp_pool, _WINDOW_RULES),
    "Im2Col": Translation(_im2col, _BLOCK_RULES),
    "Col2Im": Translation(_col2im, _BLOCK_RULES | {Rule.COL2IM_CHANNELS, Rule.COL2IM_BLOCKS}),
}
