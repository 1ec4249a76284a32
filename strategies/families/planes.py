"""What the recipes of torch's own pools share: a batch axis that may be absent, and the faults of such inputs."""

from collections.abc import Sequence
from math import prod

import numpy as np

from convfuzz.oracles.model import FLOATS, Array, Attribute, Rule, Shape
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, cast, sizes, uniform
from convfuzz.strategies.engine.invalid_values import negative, other_length
from convfuzz.strategies.engine.window_faults import set_some

_DIMS = {1: 22, 2: 52, 3: 26}
_MOST_DISTINCT = {"bfloat16": 256, "float16": 2048}


def draw_dims(c: Choices, supported: Sequence[int] = (1, 2, 3)) -> int:
    return c.rank({dims: _DIMS[dims] for dims in supported})


def planes_step(c: Choices, op: str, x: Shape, attrs: dict[str, Attribute], *inputs: str) -> tuple[Step, Shape]:
    """The node for a batched input `x`, and that input's shape, which now and then loses its batch axis."""
    dims = len(x) - 2
    if c.may("unbatched", 15):
        x, attrs = x[1:], {**attrs, "dims": dims}
    return Step(op, ["x", *inputs], attrs, "torch", spatial=dims), x


def maxima_values(c: Choices, data: Data, shape: Shape) -> Array:
    """Mostly without ties, which leave an index and a gradient open. Now and then with whole windows of -inf or NaN."""
    if data.style == "integers" and data.dtype in FLOATS and c.chance(60):
        ranks = uniform(c, (prod(shape),), 0, 1).argsort().reshape(shape)
        count = min(ranks.size, 2 * _MOST_DISTINCT.get(data.dtype, ranks.size))
        return cast(
            (ranks % max(count, 1) - (count if data.sign == "negative" else count // 2)).astype(float), data.dtype
        )
    values = data.input(c, shape, c.pick((120, 120, 3)))
    if data.style == "special" and data.dtype in FLOATS and c.chance(30) and not c.support.finite:
        fill = cast(np.array(c.pick((-np.inf, np.nan))), data.dtype)
        return np.where(uniform(c, shape, 0, 1) < c.pick((0.6, 1)), fill, values)
    return values


def _like_x(draft: Draft) -> list[str]:
    return [name for name in ("x", "indices") if name in draft.arrays]


def _wrong_rank(c: Choices, draft: Draft, step: Step) -> None:
    shape, dims = draft.shape("x"), step.spatial
    step.attrs["dims"] = dims
    wrong = c.pick((shape[-dims:], (1, 1, *shape[-dims - 1 :]), (2, 1, *shape), shape[-1:], ()))
    for name in _like_x(draft):
        draft.resize(name, wrong)


def _empty_axis(c: Choices, draft: Draft, step: Step) -> None:
    axis = -1 - c.below(step.spatial + 1)
    for name in _like_x(draft):
        draft.resize_axis(name, axis, 0)
    if "samples" in draft.arrays and axis < -step.spatial:
        draft.resize_axis("samples", 1, 0)


def _output_size_of_other_length(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs.pop("output_ratio", None)
    step.attrs["output_size"] = tuple(other_length(c, step.ints("output_size", [1] * step.spatial), 1))


def _set_output_size(c: Choices, step: Step, size: int) -> None:
    step.attrs.pop("output_ratio", None)
    set_some(c, step, "output_size", size)


def vast_output(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["output_size"] = (c.pick((2**32, 2**62, sizes.INT64_MAX, 2**31)),) * step.spatial


def _other_dims(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["dims"] = c.pick([dims for dims in range(5) if dims != step.spatial])


PLANE_FAULTS = (Fault(Rule.INPUT_RANK, _wrong_rank), Fault(None, _empty_axis), Fault(None, _other_dims, 1))

OUTPUT_SIZE_FAULTS = (
    Fault(Rule.ATTR_LENGTH, _output_size_of_other_length),
    Fault(Rule.OUTPUT_NEGATIVE, lambda c, draft, step: _set_output_size(c, step, negative(c))),
    Fault(None, lambda c, draft, step: _set_output_size(c, step, 0)),
)
