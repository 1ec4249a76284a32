"""torch's lp_pool, with any real p."""

from dataclasses import replace
from math import inf, nan, prod

import numpy as np

from convfuzz.oracles.model import Attribute, Rule
from convfuzz.strategies.engine import Aspect, Choices, Data, Draft, Fault, Step, sizes, uniform, window_faults
from convfuzz.strategies.engine.invalid_values import omit
from convfuzz.strategies.engine.windows import draw_window, fit_window, spell
from convfuzz.strategies.families.columns import torch_dtype
from convfuzz.strategies.families.planes import PLANE_FAULTS, draw_dims, planes_step

_NORMS = {
    2.0: 14,
    1.0: 12,
    3.0: 10,
    4.0: 4,
    5.0: 2,
    1.5: 8,
    2.5: 8,
    0.5: 8,
    inf: 10,
    -inf: 4,
    -1.0: 3,
    -2.0: 2,
    -0.5: 2,
}


def valid(c: Choices) -> Draft:
    window = draw_window(c, draw_dims(c), dilates=False, auto_pads=False)
    tiled = c.chance(30)
    for axis in window.axes:
        axis.begin = axis.end = 0
        axis.stride = axis.kernel if tiled else axis.stride
    taps = prod(window.kernel)
    counts = fit_window(
        c,
        window,
        [sizes.batch(c), sizes.channels(c, typical=window.typical)],
        lambda counts, inputs, outputs: prod(counts) * max(inputs, outputs * taps // 2),
        pools=True,
    )
    p = c.between(20, 600) / 100 if c.chance(20) else c.weighted(_NORMS)
    if not c.allows("unusual_norms") and not 0 < p < inf:
        p = 2.0
    attrs: dict[str, Attribute] = {"norm_type": p, "kernel_shape": window.kernel}
    attrs |= spell(c, window, dilations=False, pads=False)
    if c.uses(Aspect.CEIL_MODE, 30):
        attrs["ceil_mode"] = 1
        if c.chance(15):
            axis = c.pick(window.axes)
            axis.size = max(axis.kernel - c.below(axis.stride), 1)
    step, x = planes_step(c, "TorchLpPool", (*counts, *window.image), attrs)
    data = Data.draw(c, torch_dtype(c))
    # Networks pool what a ReLU leaves: no negative value, and many zeros.
    rectified = c.chance(50) or not (c.allows("unusual_norms") or p == 1 or p % 2 == 0)
    values = replace(data, sign="positive" if rectified else data.sign).input(
        c, x, 4 if data.dtype == "float16" else 20
    )
    if rectified and c.chance(50):
        values = np.where(uniform(c, x, 0, 1) < c.pick((0.5, 0.9)), np.zeros((), values.dtype), values)
    return Draft(c.opset(), [step], {"x": values})


def _norm(value: float) -> Fault:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        step.attrs["norm_type"] = value

    return Fault(Rule.NORM_NONZERO if value == 0 else None, change, 1)


FAULTS = (
    *PLANE_FAULTS,
    _norm(0.0),
    _norm(nan),
    Fault(Rule.ATTR_REQUIRED, omit("kernel_shape"), 1),
    Fault(Rule.ATTR_LENGTH, window_faults.wrong_length("kernel_shape", "strides"), 1),
    Fault(Rule.KERNEL_POSITIVE, window_faults.entries_not_positive("kernel_shape")),
    Fault(Rule.STRIDE_POSITIVE, window_faults.entries_not_positive("strides")),
    Fault(Rule.OUTPUT_NEGATIVE, window_faults.oversized_kernel(negative_output=True)),
    Fault(None, window_faults.oversized_kernel(negative_output=False), 1),
)
