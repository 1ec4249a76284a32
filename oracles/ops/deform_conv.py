"""DeformConv: a Conv whose every tap is moved by an offset, read by linear interpolation, and scaled by a mask."""

from itertools import product
from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.convolution import CONV_ATTRS, Convolution, check_forward
from convfuzz.oracles.model import DTYPES, Array, Rule
from convfuzz.oracles.numerics import Axis, Numbers, products, profile
from convfuzz.oracles.schema import IEEE_FLOATS, Attr, Family, Input, Operator

_POSITION = 8
"""The roundings that a position is worth: a kernel may scale it to [-1, 1] and back, as a grid sampler does."""
_WHOLE = 2**52
"""float64 holds every position up to this."""


def check(call: Call) -> Plan | None:
    conv, x, groups = check_forward(call), call.shape("x"), call.attrs.get("offset_group", 1)
    call.require(groups >= 1 and (not x or len(x) < 3 or x[1] % groups == 0), Rule.OFFSET_GROUP)
    call.entail(bool(call.faults), Rule.INPUT_SHAPE)
    if conv is None or call.faults:
        return None
    batch, _, *windows = conv.feature_shape
    taps, rank = prod(conv.w[2:]), len(conv.axes)
    for role, rows in ("offset", groups * taps * rank), ("mask", groups * taps):
        call.require(call.shape(role) in (None, (batch, rows, *windows)), Rule.INPUT_SHAPE)

    def contract(columns: Array, w: Array) -> Array:
        filters = w.reshape(conv.group, -1, conv.depth)
        return (filters @ columns.reshape(batch, conv.group, conv.depth, -1)).reshape(conv.feature_shape)

    def compute(inputs: Inputs) -> Numbers | None:
        if inputs["offset"].error is not None or not inputs["x"].values.size:
            return None
        if any(axis.last_start + axis.span + axis.begin > _WHOLE for axis in conv.axes):
            return None
        bias = inputs["bias"].moved(conv.per_channel) if "bias" in inputs else None
        stores = conv.depth + 1 if call.arithmetic.narrow else call.arithmetic.stores
        counts = {"count": conv.depth, "stores": stores, "parts": max(taps, conv.w[1])}
        columns, w = _columns(call, conv, groups, inputs), inputs["w"]
        y = products(contract, columns, w, bias, call.form, arithmetic=call.arithmetic, when_special=None, **counts)
        # A kernel may skip the taps that lie outside, or multiply their zeros by an infinite weight.
        special = ~np.isfinite(w.values.astype(np.float64)).reshape(conv.w[0], -1).all(axis=1)
        return y.freed(conv.per_channel(np.asarray(special)))._replace(groups=conv.group)

    return Plan(conv.feature_shape, compute, conv.cost * 2**rank)


def _places(axes: tuple[Axis, ...]) -> Array:
    """[taps, axes, windows]: where each tap lies before its offset."""
    taps = np.indices([axis.kernel for axis in axes], np.float64).reshape(len(axes), -1, 1)
    windows = np.indices([axis.windows for axis in axes], np.float64).reshape(len(axes), 1, -1)
    along = zip(axes, taps, windows, strict=True)
    return np.stack([tap * axis.dilation + window * axis.stride - axis.begin for axis, tap, window in along], axis=1)


def _columns(call: Call, conv: Convolution, groups: int, inputs: Inputs) -> Numbers:
    """[batch, offset groups, channels of each, taps, windows]: what each tap reads. Beyond the image lie zeros."""
    form, rank = call.form, len(conv.axes)
    sizes = np.array([axis.size for axis in conv.axes])[:, None]
    places = _places(conv.axes)
    offsets = inputs["offset"].values.astype(np.float64).reshape(conv.batch, groups, 1, *places.shape)
    positions = places + offsets
    # A narrow type rounds the position only if it cannot hold it, or the place from which it starts.
    held = _is_held(positions, call) & _is_held(places, call)
    unit = np.where(held, min(form.unit, 2.0**-24), form.unit)
    drift = _POSITION * unit * (np.abs(places) + np.abs(offsets) + sizes)
    is_near = ((positions > -1 - drift) & (positions < sizes + drift)).all(axis=-2)
    is_unknown = ~np.isfinite(offsets).all(axis=-2)
    positions = np.clip(np.nan_to_num(positions), -2, sizes + 1)

    x = profile(inputs["x"], form)
    planes = (conv.batch, groups, -1, int(sizes.prod()))
    values, mass = (_interpolated(each.reshape(planes), positions, sizes) for each in (x.values, x.sizes))
    # Between two neighbours the image changes by at most twice its largest magnitude.
    slope = 2 * x.sizes.reshape(planes).max(axis=-1)[..., None, None]
    error = (2**rank + 2 * rank + 1) * form.unit * mass + np.where(is_near, slope * drift.sum(axis=-2), 0.0)
    error = error + np.where(mass > 0, 2**rank * max(form.subnormal, form.flushed), 0.0)
    if x.error is not None:
        error = error + x.error.reshape(planes).max(axis=-1)[..., None, None]
    # A neighbour whose weight is 0 may be multiplied or skipped, and a sum of huge neighbours may overflow.
    is_special = ~(np.abs(x.values).reshape(planes).max(axis=-1) <= form.largest / 2)[..., None, None]
    if "mask" in inputs:
        mask = profile(inputs["mask"], form)
        factors = mask.values.reshape(is_near.shape)
        spread = 0.0 if mask.error is None else mask.error.reshape(is_near.shape)
        error = error * (np.abs(factors) + spread) + mass * spread + np.where(mass > 0, form.subnormal, 0.0)
        values = values * factors
        is_unknown = is_unknown | ~(np.abs(factors) * (1 + mass) <= form.largest / 2)
    free = is_unknown | is_special
    return Numbers(np.where(free, 0.0, values), np.where(free, np.inf, error))


def _is_held(numbers: Array, call: Call) -> Array:
    held: Array = numbers.astype(DTYPES[call.result or ""]).astype(np.float64) == numbers
    return held


def _interpolated(planes: Array, positions: Array, sizes: Array) -> Array:
    """The sum over the corners of each position's cell, each weighted by how near it is."""
    floors = np.floor(positions)
    fractions = positions - floors
    pitches = np.cumprod([1, *sizes[:0:-1, 0]])[::-1, None]
    result: Array = np.zeros(())
    for corner in product((0, 1), repeat=len(sizes)):
        steps = np.array(corner)[:, None]
        indices = floors.astype(np.int64) + steps
        inside = ((indices >= 0) & (indices < sizes)).all(axis=-2)
        weights = np.where(steps, fractions, 1 - fractions).prod(axis=-2) * inside
        flat = np.where(inside, (indices * pitches).sum(axis=-2), 0)
        read = np.take_along_axis(planes, flat.reshape(*flat.shape[:3], -1), axis=-1)
        result = result + read.reshape(*planes.shape[:3], *flat.shape[3:]) * weights
    return result


DEFORM_CONV = Operator(
    "DeformConv",
    check,
    family=Family.DEFORMABLE_CONVOLUTION,
    opsets=(19, 22),
    takes=(
        Input("x", {19: IEEE_FLOATS, 22: ("bfloat16",)}),
        Input("w", "x"),
        Input("offset", "x"),
        Input("bias", "x", optional=True),
        Input("mask", "x", optional=True),
    ),
    attrs={**{name: attr for name, attr in CONV_ATTRS.items() if name != "auto_pad"}, "offset_group": Attr(int)},
    minor=True,
)
