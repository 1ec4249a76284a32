"""DepthToSpace, SpaceToDepth, Flatten and Reshape."""

from math import prod

from convfuzz.oracles import Rule
from convfuzz.oracles.model.case import Shape
from convfuzz.strategies.engine import sizes
from convfuzz.strategies.engine.choices import Choices
from convfuzz.strategies.engine.draft import Change, Draft, Fault, Step, draw_dtype, has_attribute
from convfuzz.strategies.engine.invalid_values import (
    entry,
    input_of_other_rank,
    near,
    omit,
    other_rank,
    scalar_not_positive,
)
from convfuzz.strategies.engine.values import Data, vector


def _moving(c: Choices, opset: int, step: Step, shape: Shape) -> Draft:
    return Draft(opset, [step], {"x": Data.draw(c, draw_dtype(c, opset, step.op)).input(c, shape)})


def _blocks(c: Choices, op: str) -> Draft:
    opset, block = c.opset(), c.weighted({2: 45, 1: 10, 3: 25, 4: 12, 5: 4, 8: 4})
    if c.chance(20) and op == "SpaceToDepth":
        opset = 28  # The first with a mode.
    wishes = [sizes.batch(c), sizes.channels(c), sizes.length(c), sizes.length(c)]
    if c.chance(3):
        wishes[c.below(4)] = 0
    batch, channels, height, width = sizes.fit(c, wishes, [1] * 4, lambda shape: prod(shape) * block**2)
    step = Step(op, ["x"], {"blocksize": block})
    if c.chance(75) and has_attribute(op, opset, "mode"):
        step.attrs["mode"] = c.pick(("DCR", "CRD", "CRD"))
    if op == "DepthToSpace":
        return _moving(c, opset, step, (batch, channels * block**2, height, width))
    return _moving(c, opset, step, (batch, channels, height * block, width * block))


def depth_to_space(c: Choices) -> Draft:
    return _blocks(c, "DepthToSpace")


def space_to_depth(c: Choices) -> Draft:
    return _blocks(c, "SpaceToDepth")


def _shape(c: Choices) -> Shape:
    shape = list(sizes.any_shape(c, c.weighted({2: 20, 1: 10, 3: 22, 4: 30, 5: 10, 6: 4, 0: 4})))
    if c.chance(5) and shape:
        shape[c.below(len(shape))] = 0
    return tuple(shape)


def flatten(c: Choices) -> Draft:
    opset, shape = c.opset(), _shape(c)
    axis = c.between(0, len(shape))
    if c.chance(35) and opset >= 11 and axis < len(shape):
        axis -= len(shape)
    return _moving(c, opset, Step("Flatten", ["x"], {"axis": axis} if axis != 1 or c.chance(50) else {}), shape)


def _regroup(c: Choices, shape: Shape) -> list[int]:
    """Another shape of the same element count, which may keep some leading axes."""
    kept = c.below(len(shape) + 1) if c.chance(45) else 0
    fewest = 0 if prod(shape[kept:]) == 1 else 1
    rest = [1] * c.between(fewest, 4)
    for size in shape[kept:] if rest else ():
        factor = next((factor for factor in (2, 3, 5) if size % factor == 0), 1)
        rest[c.below(len(rest))] *= factor
        rest[c.below(len(rest))] *= size // factor
    return [*shape[:kept], *rest]


def reshape(c: Choices) -> Draft:
    opset, shape = c.opset(), _shape(c)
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
    draft = _moving(c, opset, step, shape)
    draft.arrays["shape"] = vector(target)
    return draft


def _indivisible(c: Choices, draft: Draft, step: Step) -> None:
    axis = 1 if step.op == "DepthToSpace" else c.pick((2, 3))
    block = step.integer("blocksize", 2)
    if c.chance(25):
        step.attrs["blocksize"] = c.pick((block % 9 + 1, 2**16, 2**32, c.pick(sizes.EXTREMES)))
    else:
        draft.resize_axis("x", axis, max(1, entry(draft.shape("x"), axis) + c.pick((1, -1, block % 9))))


def _unknown_mode(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, 11 if step.op == "DepthToSpace" else 28)
    step.attrs["mode"] = c.pick(("dcr", "RCD", "", "CRD "))


def _axis_out_of_range(c: Choices, draft: Draft, step: Step) -> None:
    rank = len(draft.shape("x"))
    too_early = (-1, -1) if draft.opset < 11 else ()
    step.attrs["axis"] = c.pick((rank + 1, -rank - 1, rank + 4, 2**31, 2**32, -(2**63), sizes.INT64_MAX, *too_early))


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


BLOCK_FAULTS = (
    Fault(Rule.BLOCKSIZE_POSITIVE, scalar_not_positive("blocksize"), 3),
    Fault(Rule.ATTR_REQUIRED, omit("blocksize"), 1),
    Fault(Rule.BLOCKSIZE_DIVIDES, _indivisible, 5),
    Fault(Rule.INPUT_RANK, input_of_other_rank, 3),
    Fault(Rule.MODE_VALUE, _unknown_mode, 1),
)
FLATTEN_FAULTS = (Fault(Rule.AXIS_RANGE, _axis_out_of_range, 8),)
RESHAPE_FAULTS = (
    Fault(Rule.RESHAPE_COUNT, _wrong_count, 6),
    Fault(Rule.RESHAPE_ONE_INFERRED, _with_entries(-1, -1)),
    Fault(Rule.RESHAPE_ALLOWZERO, _zero_beside_inferred(literal=True)),
    Fault(Rule.RESHAPE_DIM_VALUE, _with_entries(-2)),
    Fault(Rule.RESHAPE_DIM_VALUE, _with_entries(-(2**63)), 1),
    Fault(Rule.RESHAPE_DIM_VALUE, _copy_beyond_rank),
    Fault(None, _zero_beside_inferred(literal=False)),
    Fault(None, lambda c, draft, step: other_rank(c, draft, "shape"), 1),
)
