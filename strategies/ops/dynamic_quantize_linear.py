"""DynamicQuantizeLinear."""

import numpy as np

from convfuzz.oracles.model import Array, Shape
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, cast, sizes, uniform


def _on_a_grid(c: Choices, shape: Shape) -> Array:
    """A range of 255 times a power of two, in half steps. The scale is then exact, and many values are true ties."""
    low = -c.pick((0, 255, c.between(0, 510) / 2, c.between(0, 510) / 2))
    steps = np.floor(uniform(c, shape, 0, 511)).reshape(-1) / 2 + low
    steps[c.below(steps.size)], steps[c.below(steps.size)] = low, low + 255
    return cast(steps.reshape(shape) * 2.0 ** c.between(-12, 4), "float32")


def valid(c: Choices) -> Draft:
    shape = tuple(size or 1 for size in sizes.any_shape(c, c.tensor_rank({1: 25, 2: 22, 3: 18, 4: 30, 5: 3, 0: 2})))
    match c.weighted({"drawn": 35, "grid": 35, "scaled": 22, "constant": 8}):
        case "drawn":
            x = Data.draw(c, "float32").input(c, shape)
        case "grid":
            x = _on_a_grid(c, shape)
        case "scaled":
            low, high = c.pick(((-1, 1), (0, 1), (-1, 0), (-0.001, 1), (-1, 0.001), (0.99, 1)))
            x = cast(uniform(c, shape, low, high) * 10.0 ** c.between(-30, 30), "float32")
        case _:
            x = np.full(shape, c.pick((0.0, 0.0, -0.0, 3.0, -3.0)), np.float32)
    step = Step("DynamicQuantizeLinear", ["x"], outputs=("y", "y_scale", "y_zero_point"))
    return Draft(c.opset(11), [step], {"x": x})


def _empty(c: Choices, draft: Draft, step: Step) -> None:
    shape = list(draft.shape("x") or (1,))
    shape[c.below(len(shape))] = 0
    draft.resize("x", shape)


FAULTS = (Fault(None, _empty),)
