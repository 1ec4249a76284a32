"""torch's max_unpool: each value goes to the place in its own plane that its index names, and the rest is 0."""

from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.planes import ANY_DIMS, DIMS_ATTR, TORCH_FLOATS, Planes, check_output_size, read_planes
from convfuzz.oracles.families.unpooling import check_indices, check_operands, least_output, scatter_plan
from convfuzz.oracles.families.window import read_window
from convfuzz.oracles.model import DTYPES, Array, Rule, Shape
from convfuzz.oracles.numerics import Window
from convfuzz.oracles.schema import INT64, Attr, Family, Input, Operator


def check(call: Call) -> Plan | None:
    call.fill = np.zeros((), DTYPES[call.result]) if call.result else None
    planes = read_planes(call, ANY_DIMS)
    window = read_window(call, call.attrs.get("kernel_shape"), (len(planes.image),) if planes else ())
    if planes is None:
        return None
    x = (*planes.lead, *planes.image)
    if (window := check_operands(call, x, window)) is None:
        return None
    if (output := _output_size(call, planes, window)) is None:
        return None
    shape, plane = (*planes.lead, *output), prod(output)
    check_indices(call, plane)

    def places_of(inputs: Inputs) -> Array:
        rows = inputs["indices"].values.reshape(planes.rows, -1)
        places: Array = rows + plane * np.arange(planes.rows)[:, None]
        return places.ravel()

    return scatter_plan(x, shape, places_of)


def _output_size(call: Call, planes: Planes, window: Window) -> Shape | None:
    """That of the smallest input which the pool takes to this one, or `output_size`, which may list all four axes."""
    least = least_output(window, planes.image)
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
