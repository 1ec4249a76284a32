"""What the operators that only reorder their input share."""

from convfuzz.oracles.model import Shape
from convfuzz.strategies.engine import Choices, Data, Draft, Step, draw_dtype, sizes


def moving_draft(c: Choices, opset: int, step: Step, shape: Shape) -> Draft:
    return Draft(opset, [step], {"x": Data.draw(c, draw_dtype(c, opset, step.op)).input(c, shape)})


def draw_shape(c: Choices) -> Shape:
    shape = list(sizes.any_shape(c, c.tensor_rank({2: 20, 1: 10, 3: 22, 4: 30, 5: 10, 6: 4, 0: 4})))
    if c.may("empty", 5) and shape:
        shape[c.below(len(shape))] = 0
    return tuple(shape)
