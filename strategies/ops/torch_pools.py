"""torch's average and max pools, where they go beyond ONNX's."""

from convfuzz.oracles.model import Array, Rule, Shape
from convfuzz.oracles.operators import operator_named
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, draw_dtype
from convfuzz.strategies.engine.window_faults import entries_not_positive
from convfuzz.strategies.engine.windows import draw_window
from convfuzz.strategies.families.pooling import Pool, draw_pooling

from . import average_pool, max_pool

_OPSET = 22
_DIVISORS = (1, 1, 2, 3, 4, 5, 7, 9, 16, 100, 257, -1, -2, -3)
_AVERAGE = average_pool.POOL._replace(op="TorchAvgPool")
_MAXIMUM = max_pool.POOL._replace(op="IntegerMaxPool")


def _draft(c: Choices, pool: Pool, dtype: str, axes: int) -> Draft:
    """Its window is one that torch takes: equal pads of up to half the kernel, which in 3-D fits the input."""
    window = draw_window(c, axes, dilates=pool is _MAXIMUM, auto_pads=False)
    for axis in window.axes:
        axis.begin = axis.end = min(axis.begin, axis.kernel // 2)
        axis.size = max(axis.size, axis.kernel if axes == 3 else 1)
    pooling = draw_pooling(c, pool, opset := c.fixed_opset(_OPSET), window)
    pooling.step.domain = operator_named(pool.op).domain
    return Draft(opset, [pooling.step], {"x": _values(c, pool, dtype, pooling.x)})


def _values(c: Choices, pool: Pool, dtype: str, shape: Shape) -> Array:
    x = pool.values(c, Data.draw(c, dtype), shape)
    # Neighbours that float32 or float64 cannot tell apart show a kernel that goes through either.
    if dtype in ("int32", "int64") and c.chance(30):
        offset = c.pick((2**24, 2**30) if dtype == "int32" else (2**24, 2**31, 2**53))
        x = x.clip(-120, 120) + x.dtype.type(c.pick((offset, -offset)))
    return x


def average(c: Choices) -> Draft:
    """avg_pool1d has no divisor."""
    dtype = "int64" if c.chance(40) and c.allows_dtype("int64") else draw_dtype(c, _OPSET, average_pool.POOL.op)
    divides = dtype != "int64" or c.chance(40)
    draft = _draft(c, _AVERAGE, dtype, c.rank((2, 2, 3) if divides else (1, 2, 2, 3)))
    if divides:
        draft.steps[0].attrs["divisor_override"] = c.pick(_DIVISORS)
    return draft


def maximum(c: Choices) -> Draft:
    draft = _draft(c, _MAXIMUM, c.dtype(("int64", "int32", "int16")), c.rank((1, 2, 2, 3)))
    if c.may("indices", 40):
        draft.steps[0].outputs = ("y", "indices")
    return draft


def _no_divisor(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["divisor_override"] = 0


AVERAGE_FAULTS = (Fault(Rule.DIVISOR_NONZERO, _no_divisor, 12),)
MAXIMUM_FAULTS = (Fault(Rule.KERNEL_POSITIVE, entries_not_positive("kernel_shape"), 12),)
