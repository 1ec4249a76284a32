"""Tensor.unfold."""

from math import prod

from convfuzz.oracles.model import Rule
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, draw_dtype, sizes
from convfuzz.strategies.engine.invalid_values import negative, omit, scalar_not_positive


def valid(c: Choices) -> Draft:
    shape = list(sizes.any_shape(c, c.tensor_rank({1: 20, 2: 25, 3: 25, 4: 20, 5: 6, 0: 4})))
    rank = max(len(shape), 1)
    axis = c.pick((rank - 1, c.below(rank)))
    if shape and c.may("empty", 3):
        shape[axis] = 0
    length = shape[axis] if shape else 1
    most = max(1, sizes.MOST_ELEMENTS // (4 * max(prod(shape), 1)))
    size = c.weighted({c.between(min(length, 1), min(length, most)): 85, length: 10, 0: 5})
    step = c.pick((1, max(size, 1), max(size // 2, 1), c.between(1, size + 3)))
    attrs = {"axis": axis - rank * c.chance(40), "size": size or int(not c.allows("empty")), "step": step}
    if c.chance(3) and not c.support.ordinary_sizes:
        attrs["step"] = c.pick(sizes.EXTREMES)
    opset = c.opset()
    x = Data.draw(c, draw_dtype(c, opset, "TensorUnfold")).input(c, tuple(shape))
    return Draft(opset, [Step("TensorUnfold", ["x"], {**attrs}, "torch")], {"x": x})


def _axis_out_of_range(c: Choices, draft: Draft, step: Step) -> None:
    rank = max(len(draft.shape("x")), 1)
    step.attrs["axis"] = c.pick((rank, -rank - 1, rank + 3, 2**32))


def _slice_that_does_not_fit(c: Choices, draft: Draft, step: Step) -> None:
    length = (draft.shape("x") or (1,))[step.integer("axis", 0)]
    step.attrs["size"] = c.pick(
        (length + 1, length + step.integer("step", 1) % 9 + 1, negative(c), c.pick(sizes.EXTREMES))
    )


FAULTS = (
    Fault(Rule.ATTR_REQUIRED, omit("size"), 1),
    Fault(Rule.AXIS_RANGE, _axis_out_of_range),
    Fault(Rule.SLICE_FITS, _slice_that_does_not_fit, 4),
    Fault(Rule.STRIDE_POSITIVE, scalar_not_positive("step"), 3),
)
