"""What Im2Col and Col2Im share."""

from math import prod

from convfuzz.oracles.model import FLOATS
from convfuzz.strategies.engine import Aspect, Choices, Draft, Step, float32_unless, sizes
from convfuzz.strategies.engine.windows import Window, draw_window, fit_window, stretch


def draw_blocks(c: Choices, rank: int, symmetric: bool) -> tuple[Window, int, int]:
    window = draw_window(c, rank, auto_pads=False)
    if c.chance(20):
        stretch(c, window)
    if symmetric:
        for axis in window.axes:
            axis.begin = axis.end = (axis.begin + axis.end + 1) // 2
    taps = prod(window.kernel)
    batch, channels = fit_window(
        c,
        window,
        [sizes.batch(c), sizes.channels(c)],
        lambda counts, inputs, outputs: prod(counts) * max(inputs, outputs * taps),
    )
    return window, batch, channels


def torch_dtype(c: Choices) -> str:
    return float32_unless(c, c.uses(Aspect.OTHER_TYPES, 45), FLOATS[1:])


def wrong_rank(c: Choices, draft: Draft, step: Step) -> None:
    shape = draft.shape("x")
    draft.resize("x", c.pick((shape[-1:], shape[-2:], (1, *shape), (1, 1, *shape), (*shape, 1), (2, 1, *shape), ())))


def empty_axis(c: Choices, draft: Draft, step: Step) -> None:
    draft.resize_axis("x", -1 - c.below(3 if step.operator.spatial_rank else 2), 0)
