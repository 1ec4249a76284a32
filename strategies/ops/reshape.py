"""Reshape."""

from math import prod

from convfuzz.oracles.model import Rule, Shape
from convfuzz.strategies.engine import Change, Choices, Draft, Fault, Step, vector
from convfuzz.strategies.engine.invalid_values import near, other_rank
from convfuzz.strategies.families.rearrange import draw_shape, moving_draft


def _regroup(c: Choices, shape: Shape) -> list[int]:
    """Another shape of the same element count, which may keep some leading axes."""
    kept = c.below(len(shape) + 1) if c.chance(45) else 0
    fewest = 0 if prod(shape[kept:]) == 1 else 1
    rest = [1] * c.between(fewest, 4)
    if not rest:
        return list(shape[:kept])
    for size in shape[kept:]:
        factor = next((factor for factor in (2, 3, 5) if size % factor == 0), 1)
        rest[c.below(len(rest))] *= factor
        rest[c.below(len(rest))] *= size // factor
    return [*shape[:kept], *rest]


def valid(c: Choices) -> Draft:
    opset, shape = c.opset(), draw_shape(c)
    target = _regroup(c, shape)
    step = Step("Reshape", ["x", "shape"])
    uncopied_zero = any(size == 0 and shape[at : at + 1] != (0,) for at, size in enumerate(target))
    if uncopied_zero and opset < 14:
        opset = c.opset(14)
    literal = opset >= 14 and (uncopied_zero or c.chance(25))
    if literal or (opset >= 14 and c.chance(20)):
        step.attrs["allowzero"] = int(literal)
    inferred = c.below(len(target)) if c.chance(45) and target else None
    if inferred is not None and 0 not in target[:inferred] + target[inferred + 1 :]:
        target[inferred] = -1
    if not literal and c.chance(50):
        target = [0 if shape[at : at + 1] == (size,) and c.chance(70) else size for at, size in enumerate(target)]
    draft = moving_draft(c, opset, step, shape)
    draft.arrays["shape"] = vector(target)
    return draft


def _wrong_count(c: Choices, draft: Draft, step: Step) -> None:
    shape = list(draft.shape("x")) or [1]
    at = c.below(len(shape))
    match c.below(4):
        case 0 | 1:
            shape[at] = near(c, shape[at])
        case 2:
            shape = [-1, prod(shape) + 1]
        case _:
            # Products that wrap around to the true count, or to 0.
            shape = c.pick(([2**62 + prod(shape) // 4, 4], [2**32, 2**32], [2**32 + prod(shape)], [2**62, 4, -1]))
    draft.arrays["shape"] = vector(shape)


def _with_entries(*entries: int) -> Change:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        target = [size or 1 for size in draft.shape("x")][c.below(2) :]
        for size in entries:
            target.insert(c.below(len(target) + 1), size)
        draft.arrays["shape"] = vector(target)

    return change


def _zero_beside_inferred(*, literal: bool) -> Change:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        if not literal or c.chance(60):
            draft.resize("x", (0, *draft.shape("x")[1:]))
        draft.opset = max(draft.opset, 14)
        step.attrs["allowzero"] = int(literal)
        draft.arrays["shape"] = vector(c.pick(([0, -1], [0, 1, -1], [0, -1, 2])))

    return change


def _copy_beyond_rank(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs.pop("allowzero", None)
    draft.arrays["shape"] = vector([*draft.shape("x"), *[1] * c.below(2), 0])


FAULTS = (
    Fault(Rule.RESHAPE_COUNT, _wrong_count, 6),
    Fault(Rule.RESHAPE_ONE_INFERRED, _with_entries(-1, -1)),
    Fault(Rule.RESHAPE_ALLOWZERO, _zero_beside_inferred(literal=True)),
    Fault(Rule.RESHAPE_DIM_VALUE, _with_entries(-2)),
    Fault(Rule.RESHAPE_DIM_VALUE, _with_entries(-(2**63)), 1),
    Fault(Rule.RESHAPE_DIM_VALUE, _copy_beyond_rank),
    Fault(None, _zero_beside_inferred(literal=False)),
    Fault(None, lambda c, draft, step: other_rank(c, draft, "shape"), 1),
)
