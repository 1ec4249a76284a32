"""What the integer convolutions share: operands that do not saturate, and the faults of their parameters."""

import numpy as np

from convfuzz.oracles.model import Array, Rule
from convfuzz.strategies.engine import Choices, Draft, Fault, Step, integers
from convfuzz.strategies.engine.invalid_values import entry, near
from convfuzz.strategies.engine.window_faults import FORWARD_FAULTS

from .convolution import WEIGHT_FAULTS, Convolution
from .quantisation import full_range, zero_points


def integer_operands(c: Choices, layer: Convolution, per_channel: bool) -> dict[str, Array]:
    x_type, w_type = c.among(
        {("uint8", "uint8"): 30, ("uint8", "int8"): 35, ("int8", "int8"): 30, ("int8", "uint8"): 5},
        lambda types: c.allows_dtype(types[0]),
    )
    parameters = layer.w[:1] if per_channel else ()
    # Without VNNI, x86 kernels saturate on pairs of uint8 by larger int8 products; that is documented.
    narrow_x = (x_type, w_type) == ("int8", "uint8")
    w = integers(c, layer.w, w_type, -64, 64) if w_type == "int8" else full_range(c, layer.w, w_type)
    if w_type == "int8" and c.chance(55):
        w_zero_point = np.zeros(parameters, w.dtype)
    else:
        w_zero_point = zero_points(c, c.pick(((), parameters)), w_type)
    return {
        "x": integers(c, layer.x, x_type, -64, 64) if narrow_x else full_range(c, layer.x, x_type),
        "w": w,
        "x_zero_point": integers(c, (), x_type, -64, 64) if narrow_x else zero_points(c, (), x_type),
        "w_zero_point": np.resize(w_zero_point, parameters),
    }


def parameters_of(step: Step, owner: str) -> list[str]:
    return [name for name in step.inputs if name.startswith(f"{owner}_")]


def _wrong_length(c: Choices, draft: Draft, step: Step) -> None:
    owner, filters = c.pick("wwxy"), entry(draft.shape("w"), 0)
    shape = c.pick(((near(c, filters),), (filters, 2))) if owner == "w" else (c.pick((2, filters, 0)),)
    for name in parameters_of(step, owner):
        draft.resize(name, shape)


def _loose_scalar(c: Choices, draft: Draft, step: Step) -> None:
    for name in parameters_of(step, c.pick("xwy")):
        draft.resize(name, (1,))


INTEGER_FAULTS = (
    *WEIGHT_FAULTS,
    *FORWARD_FAULTS,
    Fault(Rule.QUANT_PARAM_LENGTH, _wrong_length, 6),
    Fault(None, _loose_scalar),
)
