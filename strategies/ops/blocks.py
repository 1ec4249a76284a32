"""DepthToSpace and SpaceToDepth, which differ only in the axes that the block divides."""

from math import prod

from convfuzz.oracles.model import Rule
from convfuzz.strategies.engine import Choices, Draft, Fault, Step, has_attribute, sizes
from convfuzz.strategies.engine.invalid_values import entry, input_of_other_rank, omit, scalar_not_positive
from convfuzz.strategies.families.rearrange import moving_draft


def valid(op: str, c: Choices) -> Draft:
    opset, block = c.opset(), c.weighted({2: 45, 1: 10, 3: 25, 4: 12, 5: 4, 8: 4})
    # A batch seldom has the opset that gave SpaceToDepth a mode.
    if c.chance(20) and not has_attribute(op, 27, "mode") and c.allows_opset(28):
        opset = 28
    wishes = [sizes.batch(c), sizes.channels(c), sizes.length(c), sizes.length(c)]
    if c.chance(3):
        wishes[c.below(4)] = 0
    shape = sizes.fit(c, wishes, [1] * 4, lambda shape: prod(shape) * block**2)
    step = Step(op, ["x"], {"blocksize": block})
    if c.chance(75) and has_attribute(op, opset, "mode"):
        step.attrs["mode"] = c.pick(("DCR", "CRD", "CRD")) if c.allows("crd_order") else "DCR"
    for axis, power in step.operator.block_powers.items():
        shape[axis] *= block**power
    return moving_draft(c, opset, step, tuple(shape))


def _indivisible(c: Choices, draft: Draft, step: Step) -> None:
    axes = tuple(step.operator.block_powers)
    axis = c.pick(axes) if len(axes) > 1 else axes[0]
    block = step.integer("blocksize", 2)
    if c.chance(25):
        step.attrs["blocksize"] = c.pick((block % 9 + 1, 2**16, 2**32, c.pick(sizes.EXTREMES)))
    else:
        draft.resize_axis("x", axis, max(1, entry(draft.shape("x"), axis) + c.pick((1, -1, block % 9))))


def _unknown_mode(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, step.operator.attrs["mode"].since)
    step.attrs["mode"] = c.pick(("dcr", "RCD", "", "CRD "))


FAULTS = (
    Fault(Rule.BLOCKSIZE_POSITIVE, scalar_not_positive("blocksize"), 3),
    Fault(Rule.ATTR_REQUIRED, omit("blocksize"), 1),
    Fault(Rule.BLOCKSIZE_DIVIDES, _indivisible, 5),
    Fault(Rule.INPUT_RANK, input_of_other_rank, 3),
    Fault(Rule.MODE_VALUE, _unknown_mode, 1),
)
