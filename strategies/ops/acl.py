"""Layers of the Arm Compute Library that ONNX has no operator for."""

from math import prod

from convfuzz.oracles.model import Attribute, Rule, Shape
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, sizes
from convfuzz.strategies.engine.invalid_values import input_of_other_rank, near, scalar_not_positive


def _layer(c: Choices, op: str, shapes: dict[str, Shape], **attrs: Attribute) -> Draft:
    data = Data(c.dtype({"float32": 60, "float16": 25, "uint8": 8, "int32": 7}))
    arrays = {name: data.input(c, shape) for name, shape in shapes.items()}
    return Draft(c.opset(), [Step(op, list(arrays), attrs, "acl")], arrays)


def _nonempty(c: Choices, rank: int) -> Shape:
    return tuple(size or 1 for size in sizes.any_shape(c, rank))


def weights_reshape(c: Choices) -> Draft:
    shape = tuple(sizes.fit(c, [sizes.channels(c), sizes.channels(c), c.between(1, 7), c.between(1, 7)], [1] * 4))
    return _layer(c, "WeightsReshape", {"x": shape, "bias": shape[:1]} if c.chance(50) else {"x": shape})


def convert_fully_connected_weights(c: Choices) -> Draft:
    return _layer(c, "ConvertFullyConnectedWeights", {"x": _nonempty(c, 2)})


def batch_to_space(c: Choices) -> Draft:
    block = c.pick((2, 2, 1, 3, 4))
    wishes = [c.between(1, 3), sizes.channels(c), sizes.length(c), sizes.length(c)]
    batch, *rest = sizes.fit(c, wishes, [1] * 4, lambda shape: prod(shape) * block**2)
    return _layer(c, "BatchToSpace", {"x": (batch * block**2, *rest)}, blocksize=block)


def elementwise_unary(c: Choices) -> Draft:
    return _layer(c, "ElementwiseUnary", {"x": _nonempty(c, c.tensor_rank(range(1, 5)))})


def _wrong_bias(c: Choices, draft: Draft, step: Step) -> None:
    draft.arrays["bias"] = draft.arrays["x"]
    draft.resize("bias", (near(c, draft.shape("x")[0]),))
    step.connect(1, "bias")


_EMPTY = Fault(None, lambda c, draft, step: draft.resize_axis("x", -1, 0), 1)
_RANK = Fault(Rule.INPUT_RANK, input_of_other_rank)

WEIGHTS_RESHAPE_FAULTS = (Fault(Rule.BIAS_SHAPE, _wrong_bias), _EMPTY)
CONVERT_FAULTS = (_RANK, _EMPTY)
BATCH_TO_SPACE_FAULTS = (
    Fault(Rule.BLOCKSIZE_POSITIVE, scalar_not_positive("blocksize")),
    Fault(Rule.BLOCKSIZE_DIVIDES, lambda c, draft, step: draft.resize_axis("x", 0, draft.shape("x")[0] + 1)),
    _RANK,
    _EMPTY,
)
UNARY_FAULTS = (_EMPTY,)
