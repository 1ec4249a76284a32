"""The rules and grey zones that the pools share."""

from typing import NamedTuple

from convfuzz.oracles.call import Call
from convfuzz.oracles.model import Rule, Shape, Zone
from convfuzz.oracles.numerics import SAME, Axis, table_cost
from convfuzz.oracles.schema import Attr

from .window import doubt_negative_same, output_sizes, read_window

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


def check_pool(call: Call, *, drops_last: bool) -> Pool | None:
    """`drops_last` says that the text drops a window that ceil_mode starts past the data."""
    x, kernel = call.shape("x"), call.attrs.get("kernel_shape")
    if x is not None and not call.require(len(x) >= 3, Rule.INPUT_RANK, Rule.ATTR_LENGTH):
        x = None
    window = read_window(call, kernel, (len(x) - 2,) if x else ())
    if x and kernel and len(kernel) != len(x) - 2:
        call.consequences.append(Rule.INPUT_RANK)
    if x is None or window is None:
        return None

    call.doubt(0 in x[1:], Zone.EMPTY_AXIS)
    ceil = bool(call.attrs.get("ceil_mode")) and window.auto_pad not in SAME
    axes = window.slide(x[2:], ceil=ceil)
    doubt_negative_same(call, window, axes)
    if ceil and window.auto_pad == "VALID":
        call.doubt(axes != window.slide(x[2:]), Zone.CEIL_VALID)
    if not output_sizes(call, window, tuple([axis.windows for axis in axes])):
        return None
    if ceil and any(map(_starts_past_data, axes)) and not call.doubt(not drops_last, Zone.CEIL_LAST_WINDOW):
        axes = tuple(axis._replace(windows=axis.windows - 1) if _starts_past_data(axis) else axis for axis in axes)
    call.doubt(not call.zones and any(map(_has_empty_window, axes)), Zone.EMPTY_WINDOW)
    return Pool(x, axes)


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
