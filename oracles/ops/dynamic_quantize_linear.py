"""DynamicQuantizeLinear: spread the input's range, widened to hold 0, over uint8; give the scale and zero point too."""

from math import frexp
from typing import NamedTuple

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.quantisation import TIE_BAND, quantise
from convfuzz.oracles.model import Array, Zone
from convfuzz.oracles.numerics import FORMATS, Numbers
from convfuzz.oracles.schema import Family, Input, Operator, Output

_STEPS = 255
_FLOAT32 = FORMATS["float32"]


class _Results(NamedTuple):
    y: Numbers
    scale: Numbers
    zero_point: Numbers


def check(call: Call) -> Plan | None:
    x = call.shape("x")
    if x is None:
        return None
    call.doubt(0 in x, Zone.EMPTY_RANGE)

    def plan(shape: tuple[int, ...], position: int) -> Plan:
        def compute(inputs: Inputs) -> Numbers | None:
            given = inputs["x"]
            return _quantised(call, given.values.astype(np.float64))[position] if given.error is None else None

        return Plan(shape, compute)

    return plan(x, 0)._replace(further=(plan((), 1), plan((), 2)))


def _quantised(call: Call, x: Array) -> _Results:
    low, high = min(x.min(), 0.0), max(x.max(), 0.0)
    scale = (high - low) / _STEPS if high > low else 1.0
    if not (np.isfinite(x).all() and high - low <= _FLOAT32.largest and scale >= _FLOAT32.normal * 2**8):
        # There is no range, or float32 cannot hold it, or subnormals that may be read as 0 are a good part of a step.
        return _Results(*(Numbers(np.zeros(shape)).freed(np.ones(shape, bool)) for shape in (x.shape, (), ())))
    # By a power of two, every order of float32 operations is exact. So ties are true ties, and must round to even.
    is_exact = frexp(scale)[0] == 0.5 and not call.arithmetic.loose_ties
    relative = 0.0 if is_exact else TIE_BAND
    flushed = np.where(np.abs(x) < _FLOAT32.flushed, np.abs(x), 0.0)
    lost = 2 * flushed.max() / scale

    def rounded(quotients: Array, zero_point: Array, spread: float) -> Numbers:
        band = relative * (np.abs(quotients) + zero_point) + lost
        return quantise(quotients - band - spread, quotients + band + spread, zero_point, "uint8")

    zero_point = rounded(np.array(-low / scale), np.zeros(()), 0.0)
    if zero_point.error is None:
        y = rounded(x / scale, zero_point.values, 0.0)
    else:
        y = rounded(x / scale + 0.5, zero_point.values - 0.5, 0.5)
    error = relative * scale + flushed.max()
    return _Results(y, Numbers(np.array(scale), np.array(error) if error else None), zero_point)


DYNAMIC_QUANTIZE_LINEAR = Operator(
    "DynamicQuantizeLinear",
    check,
    family=Family.QUANTISATION,
    opsets=(11,),
    takes=(Input("x", {11: ("float32",)}),),
    gives=Output(like=None, dtype="uint8"),
    also_gives={"y_scale": Output(None, "float32", rank=0), "y_zero_point": Output(None, "uint8", rank=0)},
    quantises=True,
    minor=True,
)
