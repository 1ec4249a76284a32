"""torch's max_unpool: each value goes to the place in its own plane that its index names, and the rest is 0."""

from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.planes import ANY_DIMS, DIMS_ATTR, TORCH_FLOATS, Planes, check_output_size, read_planes
from convfuzz.oracles.families.window import read_window
from convfuzz.oracles.model import DTYPES, Array, Rule, Shape
from convfuzz.oracles.numerics import Numbers, Window
from convfuzz.oracles.schema import INT64, Attr, Family, Input, Operator

_NAMED_TWICE = "a place that several indices name holds any of their values"
_MOST_RIVALS = 16


def check(call: Call) -> Plan | None:
    call.fill = np.zeros((), DTYPES[call.result]) if call.result else None
    planes = read_planes(call, ANY_DIMS)
    window = read_window(call, call.attrs.get("kernel_shape"), (len(planes.image),) if planes else ())
    if planes is None:
        return None
    x = (*planes.lead, *planes.image)
    call.require(call.shape("indices") in (x, None), Rule.UNPOOL_INDICES_SHAPE)
    if window is None or min(window.pads) < 0:
        # The size that such a window gives may be negative, or too small for the indices.
        call.consequences += Rule.OUTPUT_NEGATIVE, Rule.UNPOOL_INDEX_RANGE
        return None
    if (output := _output_size(call, planes, window)) is None:
        return None
    shape, plane = (*planes.lead, *output), prod(output)
    given = call.inputs.get("indices")
    if given and given.dtype == "int64" and not call.zones and (held := call.data("indices")) is not None and held.size:
        call.require(held.min() >= 0 and int(held.max()) < plane, Rule.UNPOOL_INDEX_RANGE)

    def places_of(inputs: Inputs) -> Array:
        rows = inputs["indices"].values.reshape(planes.rows, -1)
        places: Array = rows + plane * np.arange(planes.rows)[:, None]
        return places.ravel()

    def compute(inputs: Inputs) -> Numbers:
        places = places_of(inputs)

        def scatter(values: Array) -> Array:
            result = np.zeros(prod(shape), values.dtype)
            result[places] = values.ravel()
            return result.reshape(shape)

        # Overlapping windows may name one maximum twice. Between different values, any may be written last.
        y = inputs["x"].moved(scatter)
        bits = f"u{y.values.itemsize}"
        lost = y.values.ravel()[places].view(bits) != inputs["x"].values.ravel().view(bits)
        contested = np.zeros(prod(shape), bool)
        contested[places[lost]] = True
        if not lost.any() or y.error is not None:
            return y.freed(contested.reshape(shape))
        return _any_written(y, contested, places, inputs["x"].values.ravel())

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        places = places_of(inputs)
        repeated = np.bincount(places)[places] > 1
        return {"x": dy.moved(lambda gradient: gradient.ravel()[places].reshape(x)).freed(repeated.reshape(x))}

    return Plan(shape, compute, prod(shape), adjoint)


def _any_written(y: Numbers, contested: Array, places: Array, values: Array) -> Numbers:
    order = places.argsort(kind="stable")
    places, values, shape = places[order], values[order], y.values.shape
    turns = np.arange(places.size) - places.searchsorted(places)
    if turns.max() >= _MOST_RIVALS:
        return y.freed(contested.reshape(shape))
    rivals = np.tile(y.values.astype(np.float64).ravel(), (turns.max() + 1, 1))
    rivals[turns, places] = values
    return y.one_of(_NAMED_TWICE, contested.reshape(shape), *rivals.reshape(-1, *shape))


def _output_size(call: Call, planes: Planes, window: Window) -> Shape | None:
    """That of the smallest input which the pool takes to this one, or `output_size`, which may list all four axes."""
    axes = window.along(planes.image)
    least = tuple((size - 1) * stride + kernel - begin - end for size, kernel, stride, _, begin, end in axes)
    asked: Shape = call.attrs.get("output_size", least)
    output = check_output_size(call, planes, asked[2:] if len(asked) == len(least) + 2 else asked)
    if output is None:
        return None
    near = all(abs(size - due) < stride for size, due, stride in zip(output, least, window.strides, strict=True))
    return output if call.require(near, Rule.UNPOOL_OUTPUT_SIZE) else None


TORCH_MAX_UNPOOL = Operator(
    "TorchMaxUnpool",
    check,
    family=Family.MAX_UNPOOL,
    domain="torch",
    opsets=(7,),
    takes=(Input("x", TORCH_FLOATS), Input("indices", INT64)),
    attrs={
        "kernel_shape": Attr(tuple, required=True),
        "strides": Attr(tuple),
        "pads": Attr(tuple),
        "output_size": Attr(tuple),
        **DIMS_ATTR,
    },
    moves=True,
    transposed=True,
    differentiable=("x",),
    dims=ANY_DIMS,
    minor=True,
)
