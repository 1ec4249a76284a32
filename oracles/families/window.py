"""The rules on the window attributes that convolutions, pools and Im2Col share."""

from collections.abc import Callable, Collection

from convfuzz.oracles.call import Call
from convfuzz.oracles.model import Convention, Rule, Shape, Zone
from convfuzz.oracles.numerics import SAME, Axis, Window
from convfuzz.oracles.schema import Attr

AUTO_PADS = ("NOTSET", "VALID", *SAME)
STEP_ATTRS = {"strides": Attr(tuple), "dilations": Attr(tuple), "pads": Attr(tuple)}


def read_window(call: Call, kernel: Shape | None, ranks: Collection[int]) -> Window | None:
    """Check the window's attributes, and return them if sizes can be computed from them.

    `ranks` holds the number of spatial axes: several if the inputs disagree on it, none if it is unknown.
    """
    attrs = call.attrs
    strides, dilations, pads = attrs.get("strides"), attrs.get("dilations"), attrs.get("pads")
    auto_pad = attrs.get("auto_pad", "NOTSET")
    before = len(call.faults)
    lengths = {len(pads) / 2} if pads is not None else set()
    for name in ("strides", "dilations", "kernel_shape", "output_padding"):
        if name in attrs:
            lengths.add(len(attrs[name]))
    if lengths:
        call.require(len(lengths) == 1 and (not ranks or lengths.pop() in ranks), Rule.ATTR_LENGTH)
    call.require(not strides or min(strides) >= 1, Rule.STRIDE_POSITIVE)
    call.require(not dilations or min(dilations) >= 1, Rule.DILATION_POSITIVE)
    call.require(not kernel or min(kernel) >= 1, Rule.KERNEL_POSITIVE)
    if auto_pad != "NOTSET" and call.require(auto_pad in AUTO_PADS, Rule.AUTO_PAD_VALUE):
        call.require(pads is None, Rule.AUTO_PAD_WITH_PADS)
    sound = len(call.faults) == before
    call.require(not pads or min(pads) >= 0, Rule.PADS_NONNEGATIVE)
    if not sound or kernel is None or len(ranks) != 1 or len(kernel) not in ranks:
        return None
    ones = (1,) * len(kernel)
    return Window(kernel, strides or ones, dilations or ones, pads or (0, 0) * len(kernel), auto_pad)


def output_sizes(call: Call, window: Window, sizes: Shape) -> bool:
    """Check the spatial sizes of an output. False if they make no shape."""
    smallest = min(sizes)
    if min(window.pads) < 0:
        call.entail(smallest < 0, Rule.OUTPUT_NEGATIVE)
        return False
    call.admit(smallest == 0, Zone.EMPTY_OUTPUT)
    return call.require(smallest >= 0, Rule.OUTPUT_NEGATIVE)


def place_same_windows(call: Call, window: Window, axes: tuple[Axis, ...], *, by_formula: bool) -> tuple[Axis, ...]:
    """Where SAME's windows do not cover the input, say which elements they skip.

    Only a text that gives the padding `by_formula` can mean that a single spare element is cropped from the start.
    """
    if window.auto_pad not in SAME or all(axis.begin + axis.end >= 0 for axis in axes):
        return axes

    def skipping(at_start: Callable[[int], int]) -> tuple[Axis, ...]:
        placed = []
        for axis in axes:
            spare = -axis.begin - axis.end
            if spare > 0:
                skipped = at_start(spare) if by_formula or spare > 1 else 0
                axis = axis._replace(begin=-skipped, end=skipped - spare)
            placed.append(axis)
        return tuple(placed)

    options = {
        Convention.NO_PADDING: skipping(lambda spare: 0),
        Convention.CROPS_MORE_AT_END: skipping(lambda spare: spare // 2),
        Convention.CROPS_MORE_AT_START: skipping(lambda spare: spare - spare // 2),
    }
    return call.choose(Zone.SAME_NEGATIVE, options)
