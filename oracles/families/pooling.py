"""The rules and grey zones that the pools share."""

from typing import NamedTuple

from convfuzz.oracles.call import Call
from convfuzz.oracles.model import Convention, Rule, Shape, Zone
from convfuzz.oracles.numerics import SAME, Axis, Window, split, table_cost
from convfuzz.oracles.schema import Attr

from .window import output_sizes, place_same_windows, read_window

POOL_ATTRS = {
    "auto_pad": Attr(str),
    "kernel_shape": Attr(tuple, required=True),
    "strides": Attr(tuple),
    "pads": Attr(tuple),
    "ceil_mode": Attr(bool, since=10),
}

_WINDOWS_SEARCHED = 2**16


class Pool(NamedTuple):
    x: Shape
    axes: tuple[Axis, ...]

    @property
    def shape(self) -> Shape:
        return (*self.x[:2], *[axis.windows for axis in self.axes])

    @property
    def cost(self) -> int:
        return table_cost(self.axes, self.x[0] * self.x[1], compact=True)


def check_pool(call: Call, *, drops_last: bool, floors_auto_pad: bool = False) -> Pool | None:
    """`drops_last` says that the text drops a window that starts past the data. With `floors_auto_pad`, its formulas
    for auto_pad round down, against the attribute's own description.
    """
    x, kernel = call.shape("x"), call.attrs.get("kernel_shape")
    if x is not None and not call.require(len(x) >= 3, Rule.INPUT_RANK, Rule.ATTR_LENGTH):
        x = None
    window = read_window(call, kernel, (len(x) - 2,) if x else ())
    if x and kernel and len(kernel) != len(x) - 2:
        call.consequences.append(Rule.INPUT_RANK)
    if x is None or window is None:
        return None

    call.admit(0 in x[1:], Zone.EMPTY_AXIS)
    ceil = bool(call.attrs.get("ceil_mode")) and window.auto_pad not in SAME
    axes = window.slide(x[2:], ceil=ceil)
    if ceil and window.auto_pad == "VALID":
        axes = call.choose(Zone.CEIL_VALID, {Convention.ROUNDS_UP: axes, Convention.ROUNDS_DOWN: window.slide(x[2:])})
    elif floors_auto_pad and window.auto_pad != "NOTSET" and not call.attrs.get("ceil_mode"):
        floored = tuple(_floored(axis, window) for axis in axes)
        axes = call.choose(Zone.AVERAGE_AUTO_PAD, {Convention.ROUNDS_UP: axes, Convention.ROUNDS_DOWN: floored})
    axes = place_same_windows(call, window, axes, by_formula=True)
    if not output_sizes(call, window, tuple([axis.windows for axis in axes])):
        return None
    if any(map(_starts_past_data, axes)):
        axes = _settle_late_windows(call, axes, ceil=ceil, drops_last=drops_last)
    call.admit(not call.zones and any(map(_has_empty_window, axes)), Zone.EMPTY_WINDOW)
    return Pool(x, axes)


def _floored(axis: Axis, window: Window) -> Axis:
    if window.auto_pad == "VALID":
        return axis._replace(windows=(axis.size - axis.span + 1) // axis.stride)
    windows = axis.size // axis.stride
    begin, end = split((windows - 1) * axis.stride + axis.span - axis.size, window.auto_pad)
    return axis._replace(begin=begin, end=end, windows=windows)


def _settle_late_windows(call: Call, axes: tuple[Axis, ...], *, ceil: bool, drops_last: bool) -> tuple[Axis, ...]:
    """The formula counts the windows that start past the data. Later texts ignore them, and kernels drop the last."""
    options = {}
    if not (ceil and drops_last):
        options[Convention.KEEPS_LATE_WINDOWS] = axes
    if ceil:
        options[Convention.DROPS_LAST_WINDOW] = tuple(
            axis._replace(windows=axis.windows - _starts_past_data(axis)) for axis in axes
        )
    if ceil or drops_last:
        options[Convention.DROPS_LATE_WINDOWS] = tuple(
            axis._replace(windows=min(axis.windows, -(-(axis.size + axis.begin) // axis.stride))) for axis in axes
        )
    return call.choose(Zone.CEIL_LAST_WINDOW if ceil and not drops_last else Zone.EMPTY_WINDOW, options)


def _starts_past_data(axis: Axis) -> bool:
    return axis.windows > 0 and axis.last_start >= axis.size


def _has_empty_window(axis: Axis) -> bool:
    if axis.begin >= axis.span or axis.last_start >= axis.size:
        return True
    if axis.dilation <= axis.size:
        return False
    # The taps can step over the whole input. The windows' offsets repeat or miss within `size + 1` windows.
    windows = min(axis.windows, axis.size + 1)
    return windows > _WINDOWS_SEARCHED or any(
        (window * axis.stride - axis.begin) % axis.dilation >= axis.size for window in range(windows)
    )
