"""Quantise and dequantise pairs, as calibration places them, and their near misses."""

import numpy as np

from convfuzz.oracles.model import Array, Shape, limits
from convfuzz.strategies.engine import integers, sample, uniform
from convfuzz.strategies.near_misses import distance, near, near_code

from .builder import Builder, Grid, Value, power_of_two

_WEIGHT_PEAK = 64
"""Beyond this, kernels without VNNI are documented to saturate."""
_WEIGHT_SPREAD = 37
_PER_AXIS_OPSET = 13
_LARGEST_BIAS = 2**30


def settled(g: Builder, x: Value, percent: int = 92) -> Value:
    """In a quantised graph, `x` behind a pair. Now and then a quantiser leaves a result out."""
    return paired(g, x) if g.codes and g.c.chance(percent) else x


def paired(g: Builder, x: Value) -> Value:
    c, grid = g.c, _grid_for(g, x)
    codes = g.step("QuantizeLinear", [x.name, *filter(None, grid)], "codes")
    if c.chance(5):
        grid = _beside(g, grid, on=0)
    return _dequantised(g, codes, grid, x)


def quantised_input(g: Builder, shape: Shape) -> Value:
    """An input that is quantised in the graph, or that comes as codes."""
    x = g.input(shape)
    if g.c.chance(35) and g.c.allows_dtype(g.dtype):
        return paired(g, x)
    grid = _grid_for(g, x)
    scale, zero_point = _parameters(g, grid)
    codes = np.rint(uniform(g.c, shape, -1.7, 1.7) * x.spread / scale) + zero_point
    g.draft.arrays[x.name] = codes.clip(*limits(zero_point.dtype.name)).astype(zero_point.dtype)
    return _dequantised(g, x.name, grid, x)


def _dequantised(g: Builder, codes: str, grid: Grid, like: Value) -> Value:
    return Value(g.step("DequantizeLinear", [codes, *filter(None, grid)], "real"), like.shape, like.spread, grid=grid)


def _parameters(g: Builder, grid: Grid) -> tuple[Array, Array]:
    return g.draft.arrays[grid.scale], g.draft.arrays.get(grid.zero_point, np.zeros((), np.uint8))


def _grid(g: Builder, scale: Array, zero_point: Array) -> Grid:
    omitted = zero_point.dtype == np.uint8 and not zero_point and g.c.chance(25)
    return Grid(g.constant("scale", scale), "" if omitted else g.constant("zero_point", zero_point))


def _beside(g: Builder, grid: Grid, on: int) -> Grid:
    """The same parameters, under the same names or others; or else one of them, or both, moved."""
    c, (scale, zero_point) = g.c, _parameters(g, grid)
    how = distance(c, on)
    if how == "on" and c.chance(70):
        return grid
    moved = c.pick(("scale", "scale", "zero point", "both"))
    if moved != "zero point":
        scale = near(c, scale, how)
    return _grid(g, scale, zero_point if moved == "scale" else near_code(c, zero_point, how))


def _grid_for(g: Builder, x: Value) -> Grid:
    """Rewrites drop the pairs around a node that moves data, and an activation whose bounds the quantiser has too."""
    if x.grid:
        return _beside(g, x.grid, on=55)
    c = g.c
    dtype = g.codes if not c.chance(4) else c.dtype(("uint8", "int8"))
    least, most = limits(dtype)
    reach = x.spread * c.pick((3, 2, 4))
    low, high = (bound if np.isfinite(bound) else side * reach for side, bound in zip((-1, 1), x.bounds, strict=True))
    low, high = min(low, 0), max(high, 0)
    scale = (high - low or reach) / (most - least)
    if np.isfinite(x.bounds[1]):
        scale = float(near(c, scale, distance(c, 45)))
    else:
        scale = power_of_two(scale) if c.chance(35) else scale * (0.8 + c.below(400) / 1000)
    zero_point = np.array(min(max(round(least - low / scale), least), most), dtype)
    return _grid(g, np.array(scale, np.float32), near_code(c, zero_point, distance(c, 60)))


def quantised_weight(g: Builder, shape: Shape, spread: float, axis: int | None) -> tuple[str, Array | None]:
    """A weight's name, and its scale if it has one. `axis` is that of its filters, if they may have a scale each."""
    c = g.c
    form = c.weighted({"codes": 88, "paired": 10, "float": 2})
    if form == "float":
        return g.constant("w", g.data(shape, spread)), None
    scale = np.array(power_of_two(spread / _WEIGHT_SPREAD) if c.chance(35) else spread / _WEIGHT_SPREAD, np.float32)
    attrs, along = {}, [1] * len(shape)
    if axis is not None and g.opset >= _PER_AXIS_OPSET and c.may("per_axis_scales", 40):
        scale = (scale * sample(c, np.array([1, 0.5, 2, 0.75, 1.25]), (shape[axis],))).astype(np.float32)
        attrs, along[axis] = {"axis": axis if not c.chance(15) else axis - len(shape)}, -1
    codes = integers(c, shape, "int8", -_WEIGHT_PEAK, _WEIGHT_PEAK)
    zero_point: Array = np.zeros(scale.shape, np.int8)
    if form == "paired":
        name = g.number("w", codes * scale.reshape(along))
    else:
        zero_point = near_code(c, zero_point, "beside" if c.chance(10) else "on")
        if g.codes == "uint8" and c.chance(20):
            codes, zero_point = (np.asarray(each.astype(np.int16) + 128, np.uint8) for each in (codes, zero_point))
        name = g.constant("w", codes)
    parameters = [g.constant("w_scale", scale), g.constant("w_zero_point", zero_point)]
    if form == "paired":
        name = g.step("QuantizeLinear", [name, *parameters], "w_codes", **attrs)
    elif not zero_point.any() and c.chance(8):
        parameters.pop()
    return g.step("DequantizeLinear", [name, *parameters], "real_w", **attrs), scale


def quantised_bias(g: Builder, x: Value, w_scale: Array | None, filters: int, spread: float) -> str:
    """An integer kernel adds the codes as they are, so their scale must be the input's times the weight's."""
    c, values = g.c, uniform(g.c, (filters,), -2 * spread, 2 * spread)
    if x.grid is None or w_scale is None or c.chance(25):
        return g.number("bias", values)
    scale = near(c, g.draft.arrays[x.grid.scale] * w_scale, distance(c, 85))
    codes = np.rint(values / scale).clip(-_LARGEST_BIAS, _LARGEST_BIAS).astype(np.int32)
    inputs = [g.constant("bias", codes), g.constant("bias_scale", scale)]
    if c.chance(50):
        inputs.append(g.constant("bias_zero_point", np.zeros(scale.shape, np.int32)))
    return g.step("DequantizeLinear", inputs, "real_bias", **({"axis": 0} if scale.ndim else {}))


def quantised_constant(g: Builder, name: str) -> str:
    """The operand of an Add or a Mul, as codes."""
    values = g.draft.arrays[name]
    like = Value(name, values.shape, float(np.abs(values).max()) / 2 or 1.0)
    grid = _grid_for(g, like)
    scale, zero_point = _parameters(g, grid)
    codes = (np.rint(values / scale) + zero_point).clip(*limits(zero_point.dtype.name))
    g.draft.arrays[name] = np.asarray(codes, zero_point.dtype)
    return _dequantised(g, name, grid, like).name
