"""DequantizeLinear."""

import numpy as np

from convfuzz.strategies.engine import MIXED_TYPES, Choices, Draft, Fault, Step, integers, special_values, sprinkle
from convfuzz.strategies.families.quantisation import (
    PARAMETER_FAULTS,
    REALS,
    TYPE_NUMBERS,
    full_range,
    granularity,
    parameter_names,
    quantised_dtypes,
    real_dtype,
    scales,
    zero_points,
)


def valid(c: Choices) -> Draft:
    opset = c.opset(10)
    quantised = "int32" if c.chance(10) and c.allows_dtype("int32") else c.dtype(quantised_dtypes(opset))
    step = Step("DequantizeLinear", ["x", "scale"])
    shape, parameters = granularity(c, opset, step)
    x = integers(c, shape, quantised, -999, 999) if quantised == "int32" else full_range(c, shape, quantised)
    if c.chance(25):
        x = sprinkle(c, x, special_values(quantised))
    arrays = {"x": x, "scale": scales(c, parameters, real_dtype(c, opset))}
    if c.chance(75):
        wide = quantised == "int32"
        arrays["zero_point"] = np.zeros(parameters, np.int32) if wide else zero_points(c, parameters, quantised)
    if c.chance(20) and opset >= 23:
        step.attrs["output_dtype"] = TYPE_NUMBERS[c.pick(REALS)]
    step.inputs = list(arrays)
    return Draft(opset, [step], arrays)


def _wide_zero_point(c: Choices, draft: Draft, step: Step) -> None:
    if len(names := parameter_names(step)) == 2 and step.inputs[0] in draft.arrays:
        for name in step.inputs[0], names[1]:
            draft.arrays[name] = integers(c, draft.shape(name), "int32", 1, 99)


FAULTS = (*PARAMETER_FAULTS, Fault(None, _wide_zero_point, 1), MIXED_TYPES)
