"""What the operators that only reorder their input share."""

from convfuzz.oracles.model import Shape
from convfuzz.strategies.engine import Choices, Data, Draft, Step, draw_dtype, sizes


def moving_draft(c: Choices, opset: int, step: Step, shape: Shape) -> Draft:
    return Draft(opset, [step], {"x": Data.draw(c, draw_dtype(c, opset, step.op)).input(c, shape)})


def draw_shape(c: Choices) -> Shape:
    """These operators have no kernel to tune for the usual ranks, so each rank is about as likely to show a mistake."""
    shape = list(sizes.any_shape(c, c.tensor_rank({2: 16, 1: 12, 3: 17, 4: 17, 5: 17, 6: 17, 0: 4})))
    if c.may("empty", 5) and shape:
        shape[c.below(len(shape))] = 0
    return tuple(shape)
