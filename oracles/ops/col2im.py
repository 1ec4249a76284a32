"""Col2Im: sum sliding blocks back into an image, by ONNX's contract or by that of torch's fold."""

from dataclasses import replace
from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.window import STEP_ATTRS, read_window
from convfuzz.oracles.model import DTYPES, FLOATS, Array, Rule, Shape, Zone
from convfuzz.oracles.numerics import Axis, Numbers, Taps, Window, table_cost, total, unless_wrapped
from convfuzz.oracles.schema import CLASSIC_TYPES, INT64, TORCH_TYPES, Family, Input, Operator, Output


def check(call: Call) -> Plan | None:
    x = call.shape("x")
    if x is not None and not call.require(len(x) == 3, Rule.INPUT_RANK):
        x = None
    image, window = _read(call, x, rank=None)
    if image is None or not call.require(min(image, default=0) >= 0, Rule.OUTPUT_NEGATIVE):
        return None
    call.doubt(not image, Zone.COL2IM_AXES)
    call.admit(len(image) == 1, Zone.COL2IM_AXES)
    if x is None or window is None or not image:
        return None
    call.admit(0 in image or x[1] == 0, Zone.EMPTY_AXIS)
    call.admit(x[2] == 0, Zone.EMPTY_OUTPUT)
    return _plan(call, x, window, window.slide(image))


def check_torch(call: Call) -> Plan | None:
    x = call.shape("x")
    if x is not None and not (
        call.require(len(x) in (2, 3), Rule.IM2COL_RANK) and call.require(0 not in x[-2:], Rule.IM2COL_NONEMPTY)
    ):
        x = None
    image, window = _read(call, x, rank=2)
    if image is None or not call.require(min(image, default=1) >= 1, Rule.IM2COL_NONEMPTY) or window is None:
        return None
    axes = window.slide(image)
    if min(window.pads) >= 0 and not call.require(all(axis.windows >= 1 for axis in axes), Rule.IM2COL_ONE_BLOCK):
        return None
    return None if x is None else _plan(call, x, window, axes)


def _read(call: Call, x: Shape | None, rank: int | None) -> tuple[Shape | None, Window | None]:
    image, block = call.integers("image_shape"), call.integers("block_shape")
    vectors = {role: sizes for role, sizes in (("image_shape", image), ("block_shape", block)) if sizes is not None}
    ranks = {len(sizes) for sizes in vectors.values()}
    if rank:
        ranks.add(rank)
    flat = all(call.shape(role) == (len(sizes),) for role, sizes in vectors.items())
    agree = call.require(flat and len(ranks) <= 1, Rule.ATTR_LENGTH, Rule.COL2IM_BLOCKS)
    window = read_window(call, block, ranks)
    if agree and x is not None and block and min(block) >= 1:
        call.require(x[-2] % prod(block) == 0, Rule.COL2IM_CHANNELS)
    return image, window if agree else None


def _plan(call: Call, x: Shape, window: Window, axes: tuple[Axis, ...]) -> Plan | None:
    counts = [axis.windows for axis in axes]
    matches = min(counts) >= 0 and prod(counts) == x[-1]
    if min(window.pads) < 0:
        call.entail(not matches, Rule.COL2IM_BLOCKS)
        return None
    if not call.require(matches, Rule.COL2IM_BLOCKS):
        # The count is computed from padded sizes, which a kernel may find too large before it compares.
        extents = [max(axis.size + axis.begin + axis.end, axis.span) for axis in axes]
        call.entail(max(prod(counts), *extents) >= 2**63, Rule.SIZE_OVERFLOW)
    taps = prod(window.kernel)
    shape = (*x[:-2], x[-2] // taps, *[axis.size for axis in axes])

    def compute(inputs: Inputs) -> Numbers | None:
        columns, table = inputs["x"], Taps(axes)

        def add_up(array: Array) -> Array:
            return table.scatter(array).reshape(shape) if array.size else np.zeros(shape, array.dtype)

        if call.result in FLOATS:
            return total(add_up, columns, call.form, count=taps, stores=call.arithmetic.overlap_stores(taps))
        if columns.error is not None:
            return None
        integers = columns.values.astype(DTYPES[call.result or ""])
        return unless_wrapped(add_up(integers), add_up(integers.astype(np.float64)))

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        return {"x": dy.moved(lambda image: Taps(axes).gather(image).reshape(x))}

    return Plan(shape, compute, table_cost(axes, prod(x[:-1]) // taps), adjoint)


_SIZES = (Input("image_shape", INT64), Input("block_shape", INT64))

COL2IM = Operator(
    "Col2Im",
    check,
    family=Family.COLUMNS,
    opsets=(18,),
    takes=(Input("x", {18: (*CLASSIC_TYPES, "bfloat16")}), *_SIZES),
    attrs=STEP_ATTRS,
    gives=Output(sizes="image_shape"),
    controls=("image_shape", "block_shape"),
    differentiable=("x",),
    linear=True,
)
TORCH_COL2IM = replace(COL2IM, check=check_torch, domain="torch", opsets=(7,), takes=(Input("x", TORCH_TYPES), *_SIZES))
