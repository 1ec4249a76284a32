"""torch's adaptive pools."""

from dataclasses import replace
from math import prod

from convfuzz.oracles.model import Rule, Shape
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, sizes
from convfuzz.strategies.engine.invalid_values import omit
from convfuzz.strategies.families.columns import torch_dtype
from convfuzz.strategies.families.planes import (
    OUTPUT_SIZE_FAULTS,
    PLANE_FAULTS,
    draw_dims,
    maxima_values,
    planes_step,
    vast_output,
)

_STYLES = {"any": 26, "global": 12, "divides": 12, "network": 12, "grows": 12, "mixed": 10, "wide": 13, "long": 3}
_HEADS = (2, 3, 4, 5, 6, 7, 7)
"""The sizes that classifiers' heads and pyramid pooling ask for."""
_WIDE = {1: 600, 2: 24, 3: 8}
"""By the number of axes, a length from which a window's sum outgrows a 16-bit type."""


def _count(c: Choices, style: str, size: int) -> int:
    """How many windows an axis is shared out between."""
    if style == "mixed":
        style = c.pick(("global", "same", "any", "divides", "grows"))
    match style:
        case "global":
            return 1
        case "wide":
            return c.between(1, 2)
        case "same":
            return size
        case "divides":
            return c.pick([count for count in range(1, min(size, 64) + 1) if size % count == 0])
        case "grows":
            return size + c.between(1, min(size, 8) + 2)
    return c.between(1, size)


def draw_adaptive(c: Choices, op: str) -> tuple[Step, Shape]:
    """On a "long" axis, the product of the two sizes is beyond what float32 holds exactly."""
    dims, style = draw_dims(c), c.weighted(_STYLES)
    wishes = [sizes.batch(c), sizes.channels(c, typical=style in ("global", "network"))]
    wishes += [sizes.length(c) + c.pick((0, 0, 4)) for _ in range(dims)]
    head = c.pick(_HEADS)
    if style == "wide" and not c.small:
        wishes[2:] = [size + _WIDE[dims] for size in wishes[2:]]

    def cost(shape: list[int]) -> int:
        grown = [max(size, head) if style == "network" else size for size in shape[2:]]
        return prod(shape[:2]) * prod(grown) * (2**dims if style in ("grows", "mixed") else 1)

    floors = [1, 1, *[min(_WIDE[dims], size) if style == "wide" else 1 for size in wishes[2:]]]
    x = tuple(sizes.fit(c, wishes, floors, cost))
    if style == "long" and not c.small:
        axis = 2 + c.below(dims)
        x = tuple(c.between(4_200, 9_000) if at == axis else min(size, 2) for at, size in enumerate(x))
    output = (head,) * dims if style == "network" else tuple(_count(c, style, size) for size in x[2:])
    return planes_step(c, op, x, {"output_size": output})


def average(c: Choices) -> Draft:
    step, x = draw_adaptive(c, "AdaptiveAvgPool")
    data = Data.draw(c, torch_dtype(c))
    if c.chance(40):  # Networks average what a ReLU leaves, and such sums do not cancel.
        data = replace(data, sign="positive")
    return Draft(c.opset(), [step], {"x": data.input(c, x, c.pick((100, 9, 250)))})


def maximum(c: Choices) -> Draft:
    step, x = draw_adaptive(c, "AdaptiveMaxPool")
    if c.may("indices", 50):
        step.outputs = ("y", "indices")
    return Draft(c.opset(), [step], {"x": maxima_values(c, Data.draw(c, torch_dtype(c)), x)})


FAULTS = (
    *PLANE_FAULTS,
    *OUTPUT_SIZE_FAULTS,
    Fault(Rule.ATTR_REQUIRED, omit("output_size"), 1),
    Fault(Rule.SIZE_OVERFLOW, vast_output),
)
