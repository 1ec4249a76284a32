"""GlobalAveragePool, GlobalMaxPool and GlobalLpPool."""

from convfuzz.oracles.model import Rule, Shape
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, draw_dtype, sizes
from convfuzz.strategies.engine.invalid_values import scalar_not_positive
from convfuzz.strategies.engine.windows import spatial_rank
from convfuzz.strategies.families.pooling import Pool

from .lp_pool import draw_p


def draw_images(c: Choices) -> Shape:
    """Half are the last maps of a classifier or of a squeeze-and-excitation block: square, with many channels."""
    rank, typical = spatial_rank(c), c.chance(50) and c.allows_rank(2)
    image = [c.pick((7, 7, 1, 2, 4, 8, 13, 14, 28))] * 2 if typical else [sizes.length(c) for _ in range(rank)]
    wishes = [sizes.batch(c), sizes.channels(c, typical=typical), *image]
    return tuple(sizes.fit(c, wishes, [1] * len(wishes)))


def valid(pool: Pool, c: Choices) -> Draft:
    op, opset = f"Global{pool.op}", c.opset()
    data, step = Data.draw(c, draw_dtype(c, opset, op)), Step(op, ["x"])
    if "p" in step.operator.attrs and c.chance(75):
        step.attrs["p"] = draw_p(c)
    return Draft(opset, [step], {"x": pool.values(c, data, draw_images(c))})


def _of_rank(*ranks: int) -> Fault:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        draft.resize("x", draft.shape("x")[: c.pick(ranks)])

    return Fault(Rule.INPUT_RANK if max(ranks) < 2 else None, change, 3)


def _empty_axis(c: Choices, draft: Draft, step: Step) -> None:
    draft.resize_axis("x", c.between(1, max(len(draft.shape("x")) - 1, 1)), 0)


FAULTS = (_of_rank(1, 0), _of_rank(2), Fault(None, _empty_axis, 4))
LP_FAULTS = (*FAULTS, Fault(None, scalar_not_positive("p"), 3))
