"""The plan of an operator that only reorders its input."""

import numpy as np

from convfuzz.oracles.call import Inputs, Plan
from convfuzz.oracles.model import Shape
from convfuzz.oracles.numerics import Numbers


def rearrange(shape: Shape, parts: Shape | None = None, order: tuple[int, ...] = (0,)) -> Plan:
    """View the input as `parts`, put those in `order`, and view the result as `shape`."""
    view = parts or (-1,)

    def compute(inputs: Inputs) -> Numbers:
        return inputs["x"].moved(lambda x: x.reshape(view).transpose(order).reshape(shape))

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        moved, original = [view[axis] for axis in order], inputs["x"].values.shape
        return {"x": dy.moved(lambda y: y.reshape(moved).transpose(np.argsort(order)).reshape(original))}

    return Plan(shape, compute, adjoint=adjoint)
