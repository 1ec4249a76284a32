"""Layers for which 8-bit libraries have kernels of their own: depthwise, narrow groups, and blocks of channels."""

from math import prod

from convfuzz.strategies.engine import Axis, Choices, Window
from convfuzz.strategies.engine.windows import confine, draw_window, spatial_rank

from .convolution import Convolution, draw_convolution
from .transposed import draw_transposed

_MOST_ELEMENTS = 12_000
_MOST_WEIGHTS = 40_000


def _blocks(c: Choices) -> int:
    """Channels that fill some vectors, or miss that by a little."""
    return c.pick((8, 16, 4, 32)) * c.between(1, 3) + c.pick((0, 0, 0, 0, -1, 1, 2))


def _counts(c: Choices, kind: str) -> tuple[int, int, int]:
    """Groups, and channels and filters per group."""
    if kind == "depthwise":
        return _blocks(c), 1, c.pick((1, 1, 1, 2))
    if kind == "grouped":
        width = c.pick((2, 4, 8, 16))
        return c.pick((2, 4, 8, 16, c.between(3, 12), c.between(3, 12))), width, width * c.pick((1, 1, 1, 2))
    if c.chance(45):
        # As inside a network: whole vectors on both sides, and a width that stays, doubles or halves.
        width = c.pick((16, 16, 32, 48, 64))
        return 1, width, c.pick((width, width, width * 2, width // 2))
    return 1, c.pick((_blocks(c), _blocks(c), c.between(1, 4))), c.pick((_blocks(c), _blocks(c), c.between(1, 4)))


def _tuned(c: Choices, *, transposed: bool, rank: int) -> Convolution:
    kinds = {"dense": 60 if transposed else 35, "depthwise": 35, "grouped": 30}
    needs = {"dense": (), "depthwise": ("groups",), "grouped": ("groups", "wide_groups")}
    kind = c.among(kinds, lambda kind: all(map(c.allows, needs[kind])))
    group, channels, filters = _counts(c, kind)
    if transposed:
        kernel, stride = c.pick(((2, 2), (2, 2), (3, 2), (4, 2), (3, 1), (2, 1), (1, 1)))
        pad = c.pick((0, 0, (kernel - 1) // 2))
    else:
        kernel = c.pick((1, 1, 3, 3, 2) if kind == "dense" else (3, 3, 3, 5 if rank < 3 else 3, 7 if rank < 3 else 1))
        stride, pad = c.pick((1, 1, 2)), c.pick((kernel // 2, kernel // 2, kernel // 2, 0))
    axes = [Axis(c.between(1, 9), kernel, stride, 1, pad, pad) for _ in range(rank)]
    axes[-1].size += c.pick((0, 0, c.between(0, 30)))
    if c.chance(35):
        # A special case must also know where it ends.
        axis = c.pick(axes)
        setattr(axis, c.pick(("stride", "stride", "kernel", "dilation")), c.between(1, 3))
    confine(c, window := Window(axes))
    axes = window.axes
    while group * channels * filters * prod(axis.kernel for axis in axes) > _MOST_WEIGHTS:
        group, channels = (group // 2, channels) if group > 1 else (1, channels // 2)
    batch = c.pick((1, 1, 2, 3))
    growth = prod(axis.stride for axis in axes) if transposed else 1
    while batch * group * max(channels, filters * growth) * prod(axis.size for axis in axes) > _MOST_ELEMENTS:
        longest = max(axes, key=lambda axis: axis.size)
        if longest.size == 1:
            break
        longest.size //= 2
    for axis in axes:
        if transposed:
            axis.begin = axis.end = min(axis.begin, (axis.span - 1) // 2)
        else:
            axis.size = max(axis.size, axis.least_size)
    return Convolution(window, batch, group, channels, filters)


def draw_integer_layer(c: Choices, *, transposed: bool = False, rank: int | None = None) -> Convolution:
    """Half are like any other convolution's. A transposed layer's `w` and `y` are not its own."""
    if c.chance(50) and not c.small and any(map(c.allows_rank, (1, 2, 3))):
        return _tuned(c, transposed=transposed, rank=rank or c.rank({1: 15, 2: 65, 3: 20}))
    if transposed:
        return draw_transposed(c, draw_window(c, rank or spatial_rank(c)))
    return draw_convolution(c, draw_window(c, rank) if rank else None)
