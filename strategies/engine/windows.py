"""Sliding windows: kernels, strides, dilations and pads that fit their input, and how a node spells them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from convfuzz.oracles.model import Attribute, Shape
from convfuzz.oracles.numerics import SAME

from . import sizes
from .choices import Aspect, Choices

SPATIAL_RANKS = {1: 25, 2: 56, 3: 18, 4: 1}


@dataclass(slots=True)
class Axis:
    size: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    begin: int = 0
    end: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def least_size(self) -> int:
        return max(1, self.span - self.begin - self.end)

    def positions(self, size: int) -> int:
        return max(1, (size + self.begin + self.end - self.span) // self.stride + 1)


@dataclass
class Window:
    axes: list[Axis]
    auto_pad: str = "NOTSET"
    typical: bool = False
    """Whether the channel counts, too, should be those of a network."""

    @property
    def image(self) -> Shape:
        return tuple([axis.size for axis in self.axes])

    @property
    def kernel(self) -> Shape:
        return tuple([axis.kernel for axis in self.axes])

    @property
    def pads(self) -> Shape:
        return tuple([axis.begin for axis in self.axes] + [axis.end for axis in self.axes])

    def output(self, image: Sequence[int]) -> list[int]:
        if self.auto_pad in SAME:
            return [-(-size // axis.stride) for axis, size in zip(self.axes, image, strict=True)]
        return [axis.positions(size) for axis, size in zip(self.axes, image, strict=True)]


def spatial_rank(c: Choices) -> int:
    return c.rank(SPATIAL_RANKS)


def _kernels(c: Choices, rank: int) -> list[int]:
    match c.weighted({"small": 58, "pointwise": 12, "classic": 20, "large": 0 if c.small else 10}):
        case "small":
            return [c.between(1, 5 if rank < 3 else 3) for _ in range(rank)]
        case "pointwise":
            return [1] * rank
        case "classic":
            return [c.pick((3, 3, 3, 2, 5, 7) if rank < 3 else (3, 2))] * rank
    if rank == 2 and c.chance(40):
        return [c.between(6, 13)] * 2
    kernels = [c.between(1, 3) for _ in range(rank)]
    kernels[c.below(rank)] = c.between(6, 17) if c.chance(75) else c.pick((31, 32, 33, 63, 64, 65))
    return kernels


def _steps(c: Choices, rank: int, used: bool) -> list[int]:
    """Strides or dilations."""
    if not used:
        return [1] * rank
    steps = (2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7, 8) if rank < 3 else (2, 2, 2, 3, 3, 4)
    if c.chance(35):
        return [c.pick(steps)] * rank
    chosen = c.some(rank)
    return [c.pick(steps) if at in chosen else 1 for at in range(rank)]


def _pad(c: Choices, axes: list[Axis]) -> None:
    style = c.weighted({"within": 55, "half": 22, "one": 8, "beyond": 15})
    asymmetric = c.uses(Aspect.ASYMMETRY, 45)
    for axis in axes:
        most = {"one": 1, "beyond": axis.span + 2}.get(style, max(1, axis.kernel - 1))
        if len(axes) > 2:
            most = min(most, 4)
        least = 1 if style == "one" else 0
        axis.begin = axis.span // 2 if style == "half" else c.between(least, most)
        axis.end = c.between(0, most) if asymmetric else axis.begin
    if asymmetric and c.chance(25):
        side = c.pick(("begin", "end"))
        for axis in axes:
            setattr(axis, side, 0)


def _network_window(c: Choices, rank: int, auto_pads: bool) -> Window:
    """A window such as networks use, which is where kernels have their special cases."""
    kernel, stride = c.pick((1, 3, 3, 3, 3, 2, 5, 7) if rank < 3 else (1, 3, 2)), c.pick((1, 1, 2))
    half = kernel // 2
    begin, end = c.pick(((0, 0), (half, half), (half, half), (half, half), (0, 1)))
    axes = [Axis(sizes.length(c) + kernel, kernel, stride, 1, begin, end) for _ in range(rank)]
    if c.may("auto_pad", 15) and auto_pads:
        return Window([replace(axis, begin=0, end=0) for axis in axes], c.pick(SAME), typical=True)
    return Window(axes, typical=True)


def draw_window(c: Choices, rank: int, *, dilates: bool = True, auto_pads: bool = True) -> Window:
    """A window whose sizes are wishes: `fit_window` makes them valid and affordable."""
    kernels = _kernels(c, rank)
    strides = _steps(c, rank, c.uses(Aspect.STRIDE, 46))
    dilations = _steps(c, rank, c.uses(Aspect.DILATION, 38) and dilates)
    if c.chance(5):
        strides = kernels
    axes = [Axis(sizes.length(c), *parts) for parts in zip(kernels, strides, dilations, strict=True)]
    window = Window(axes)
    if c.uses(Aspect.AUTO_PAD, 27) and auto_pads:
        window.auto_pad = c.pick(("VALID", *SAME, *SAME))
    elif c.uses(Aspect.PADS, 72):
        _pad(c, axes)
    snug = c.chance(7)
    for axis in axes:
        if snug:
            axis.size = axis.span
        elif c.chance(60):
            axis.size += axis.least_size - 1
    if c.chance(12) and prod([axes[0].span] * rank) < 700:
        window.axes = [replace(axes[0]) for _ in axes]
    return _network_window(c, rank, auto_pads) if c.chance(12) else window


def confine(c: Choices, window: Window, *, pools: bool = False) -> None:
    """Take out of a window what is not supported. Its sizes are yet to be fitted to it."""
    support = c.support
    if not (support.without or support.symmetric_pads):
        return
    for axis in window.axes:
        _confine_axis(c, axis, pools)
    if not c.allows("unequal_axes"):
        window.axes = [replace(window.axes[0], size=axis.size) for axis in window.axes]
    if not c.allows("auto_pad"):
        window.auto_pad = "NOTSET"
    if window.auto_pad in SAME and not all(_may_pad_to_same(c, axis, pools) for axis in window.axes):
        window.auto_pad = "VALID"
        for axis in window.axes:
            axis.begin = axis.end = 0


def _confine_axis(c: Choices, axis: Axis, pools: bool) -> None:
    if not c.allows("strides"):
        axis.stride = 1
    if pools and not c.allows("pool_strides"):
        axis.kernel = axis.stride = axis.kernel if c.allows("strides") else 1
    if not c.allows("dilation"):
        axis.dilation = 1
    if not c.allows("pads"):
        axis.begin = axis.end = 0
    if pools and not c.allows("wide_pads"):
        axis.begin, axis.end = min(axis.begin, axis.kernel // 2), min(axis.end, axis.kernel // 2)
    if c.support.symmetric_pads and axis.begin != axis.end:
        axis.begin = axis.end = (axis.begin + axis.end + 1) // 2


def _may_pad_to_same(c: Choices, axis: Axis, pools: bool) -> bool:
    """Whether SAME gives supported pads at every size."""
    if not c.allows("pads"):
        return axis.span == 1
    if pools and not c.allows("wide_pads") and axis.dilation > 1:
        return False
    if c.support.symmetric_pads and axis.span % 2 == 0:
        return False
    return axis.stride == 1 or (c.allows("unequal_axes") and not c.support.symmetric_pads)


def stretch(c: Choices, window: Window, *, pads: bool = True) -> None:
    """Give some axes extreme attributes that still leave a tiny output."""
    if window.auto_pad in SAME or c.support.ordinary_sizes:
        return
    for at in c.some(len(window.axes)):
        axis, huge = window.axes[at], sizes.extreme(c)
        reach = min(huge, 2**59)
        match c.below(4 if pads and window.auto_pad == "NOTSET" else 2):
            case 0:
                axis.stride = huge
            case 1:
                axis.kernel, axis.dilation = 1, huge
            case 2:
                axis.begin, axis.end = c.pick(((reach, reach), (reach, reach), (reach, 0), (0, reach)))
                axis.stride = max(c.pick((reach, 2 * reach, 4 * reach)), c.pick((0, huge)))
            case _:
                axis.kernel, axis.dilation = 3, reach
                axis.begin, axis.end = c.pick(((reach, reach), (2 * reach, 0), (0, 2 * reach)))


def fit_window(
    c: Choices,
    window: Window,
    counts: Sequence[int],
    cost: Callable[[list[int], int, int], int],
    *,
    dense: bool = False,
    spare: int = 0,
    pools: bool = False,
) -> list[int]:
    """Settle the image sizes and `counts` (batch, channels and the like), and return the latter.

    `cost` takes the counts and the number of input and output positions. `dense` keeps each padded axis as long as its
    dilation, so that no window steps over all of the data. SAME's windows leave at most `spare` elements unread.
    """
    confine(c, window, pools=pools)
    same = window.auto_pad in SAME
    floors = [1 if same else axis.least_size for axis in window.axes]
    if dense:
        for at, axis in enumerate(window.axes):
            if axis.kernel > 1:
                floors[at] = max(floors[at], axis.dilation)
    wishes = [max(floor, axis.size) for floor, axis in zip(floors, window.axes, strict=True)]
    split = len(counts)
    fitted = sizes.fit(
        c,
        [*counts, *wishes],
        [1] * split + floors,
        lambda both: cost(both[:split], prod(both[split:]), prod(window.output(both[split:]))),
    )
    for axis, size in zip(window.axes, fitted[split:], strict=True):
        unused = (size - 1) % axis.stride + 1 - axis.span
        axis.size = size - unused + spare if same and unused > spare else size
    return fitted[:split]


def spell(c: Choices, window: Window, *, dilations: bool = True, pads: bool = True) -> dict[str, Attribute]:
    """The window's attributes. Those at their default are omitted, given, or a mix of both."""
    verbosity = c.pick((0, 0, 50, 100))
    attrs: dict[str, Attribute] = {}
    steps = {"strides": tuple([axis.stride for axis in window.axes])}
    if dilations:
        steps["dilations"] = tuple([axis.dilation for axis in window.axes])
    for name, values in steps.items():
        if max(values) > 1 or c.chance(verbosity):
            attrs[name] = values
    if window.auto_pad != "NOTSET":
        attrs["auto_pad"] = window.auto_pad
    elif pads and (any(window.pads) or c.chance(verbosity)):
        attrs["pads"] = window.pads
    return attrs


def spell_defaults(c: Choices, attrs: dict[str, Attribute], **defaults: Attribute) -> None:
    """Give some absent attributes the value that they would have anyway."""
    verbosity = c.pick((0, 50, 50, 100))
    for name, value in defaults.items():
        if name not in attrs and c.chance(verbosity):
            attrs[name] = value
