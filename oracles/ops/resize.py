"""Resize by the nearest element or linearly, as between the convolutions of a decoder or a feature pyramid."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from math import ceil, floor, isfinite
from typing import NamedTuple

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model import FLOATS, Array, Shape, Zone
from convfuzz.oracles.numerics import Format, Numbers, profile
from convfuzz.oracles.schema import CLASSIC_TYPES, IEEE_FLOATS, INT64, Attr, Family, Input, Operator

_HALF = Fraction(1, 2)
_LONGEST = 2**12
"""Up to this length, no place lies so near a tie that float32 takes it for one."""
_PLACE_ERROR = 4 * 2.0**-24
_ROUNDINGS = 4
"""For each axis: a weight, its complement, the products and their sum."""

_PLACES: Mapping[str, Callable[[int, int, int], Fraction]] = {
    "half_pixel": lambda at, old, new: (at + _HALF) * old / new - _HALF,
    "pytorch_half_pixel": lambda at, old, new: (at + _HALF) * old / new - _HALF if new > 1 else Fraction(0),
    "align_corners": lambda at, old, new: Fraction(at * (old - 1), max(new - 1, 1)),
    "asymmetric": lambda at, old, new: Fraction(at * old, new),
}
_NEAREST: Mapping[str, Callable[[Fraction], int]] = {
    "round_prefer_floor": lambda place: ceil(place - _HALF),
    "round_prefer_ceil": lambda place: floor(place + _HALF),
    "floor": floor,
    "ceil": ceil,
}


class _Axis(NamedTuple):
    position: int
    old: int
    new: int
    place: Callable[[int, int, int], Fraction]

    @property
    def places(self) -> list[Fraction]:
        """Where in the input each element of the output lies."""
        return [self.place(at, self.old, self.new) for at in range(self.new)]


def _check(call: Call) -> Plan | None:
    x, attrs = call.shape("x"), call.attrs
    if x is None:
        return None
    mode = attrs.get("mode", "nearest")
    place = _PLACES.get(attrs.get("coordinate_transformation_mode", "half_pixel"))
    nearest = _NEAREST.get(attrs.get("nearest_mode", "round_prefer_floor"))
    is_plain = not attrs.get("antialias") and attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    is_known = mode == "nearest" or (mode == "linear" and call.result in FLOATS)
    shape = _output_shape(call, x)
    if shape is None or place is None or nearest is None or not (is_plain and is_known):
        call.doubt(True, Zone.RESIZE_FORM)
        return None
    axes = [_Axis(at, old, new, place) for at, (old, new) in enumerate(zip(x, shape, strict=True)) if old != new]
    if mode == "linear":
        return Plan(shape, lambda inputs: _interpolated(axes, call.form, inputs))
    if call.doubt(any(_has_an_unsure_tie(axis, nearest) for axis in axes), Zone.RESIZE_FORM):
        return None
    return Plan(shape, lambda inputs: inputs["x"].moved(partial(_picked, axes, nearest)))


def _output_shape(call: Call, x: Shape) -> Shape | None:
    """None unless each new size is a whole number. For others the text gives two scales."""
    given = [role for role in ("scales", "sizes") if role in call.inputs and call.shape(role) != (0,)]
    axes = call.attrs.get("axes", tuple(range(len(x))))
    if len(given) != 1 or call.shape(given[0]) != (len(axes),) or (data := call.data(given[0])) is None:
        return None
    if not all(-len(x) <= axis < len(x) for axis in axes) or len({axis % len(x) for axis in axes}) < len(axes):
        return None
    shape = list(x)
    for axis, value in zip(axes, data.astype(np.float64).tolist(), strict=True):
        size = value * x[axis] if given == ["scales"] else value
        if not (isfinite(size) and size.is_integer() and min(size, x[axis]) > 0):
            return None
        if size != x[axis] and max(size, x[axis]) > _LONGEST:
            return None
        shape[axis] = int(size)
    return tuple(shape)


def _has_an_unsure_tie(axis: _Axis, nearest: Callable[[Fraction], int]) -> bool:
    """Whether an element's source depends on how a scale that float32 cannot hold is rounded."""
    if Fraction(float(np.float32(axis.new / axis.old))) == Fraction(axis.new, axis.old):
        return False
    nudge = Fraction(1, 4 * _LONGEST)
    return any(nearest(place - nudge) != nearest(place + nudge) for place in axis.places if place)


def _picked(axes: list[_Axis], nearest: Callable[[Fraction], int], array: Array) -> Array:
    for axis in axes:
        array = array.take([nearest(place) for place in axis.places], axis.position, mode="clip")
    return array


def _interpolated(axes: list[_Axis], form: Format, inputs: Inputs) -> Numbers | None:
    """Kernels differ in whether they read a neighbour whose weight is 0, so NaN and infinity spread in no fixed way."""
    x = profile(inputs["x"], form)
    if not x.finite or (x.error is not None and np.isinf(x.error).any()):
        return None
    values, error = x.values, np.zeros(x.values.shape) if x.error is None else x.error
    sizes = x.sizes + error
    for axis in axes:
        places = np.array(axis.places, np.float64).clip(0, axis.old - 1)
        # A place that rounds across an element reads the next one too.
        around = [np.floor(places).astype(int) + step for step in (-1, 0, 1, 2)]
        peaks = np.max([sizes.take(each, axis.position, mode="clip") for each in around], axis=0)
        values, error, sizes = (_between(each, places, axis.position) for each in (values, error, sizes))
        error = error + _ROUNDINGS * (form.unit * sizes + max(form.subnormal, form.flushed))
        error = error + 2 * peaks * (_PLACE_ERROR * axis.old + form.unit)
        sizes = sizes + error
    return Numbers(values, error).freed(sizes > form.largest) if axes else inputs["x"].moved(np.asarray)


def _between(array: Array, places: Array, axis: int) -> Array:
    below = np.floor(places).astype(int)
    weights = (places - below).reshape(-1, *[1] * (array.ndim - axis - 1))
    mixed: Array = array.take(below, axis) * (1 - weights) + array.take(below + 1, axis, mode="clip") * weights
    return mixed


RESIZE = Operator(
    "Resize",
    _check,
    family=Family.REARRANGE,
    opsets=(11, 13, 18, 19),
    takes=(
        Input("x", {11: CLASSIC_TYPES, 13: ("bfloat16",)}),
        Input("roi", {11: IEEE_FLOATS}, until=12),
        Input("roi", {11: IEEE_FLOATS}, optional=True, since=13),
        Input("scales", {11: ("float32",)}, until=12),
        Input("scales", {11: ("float32",)}, optional=True, since=13),
        Input("sizes", INT64, optional=True),
    ),
    attrs={
        **dict.fromkeys(("mode", "coordinate_transformation_mode", "nearest_mode"), Attr(str)),
        **dict.fromkeys(("cubic_coeff_a", "extrapolation_value"), Attr(float)),
        "exclude_outside": Attr(bool),
        "antialias": Attr(bool, since=18),
        "axes": Attr(tuple, since=18),
        "keep_aspect_ratio_policy": Attr(str, since=18),
    },
    controls=("roi", "scales", "sizes"),
    follower=True,
    modes=("nearest", "linear"),
)
