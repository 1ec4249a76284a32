"""Made-up activations under which a quantised layer's results lie within their range. Saturated ones show nothing."""

from dataclasses import replace

import numpy as np

from convfuzz.oracles import Case, Valid, judge
from convfuzz.oracles.model import Array, limits
from convfuzz.oracles.node_view import NodeView, node_views
from convfuzz.oracles.operators import Family

_STEPS = 40
_SPREAD = 1 / 6
"""The results' deviation, as a share of their range."""


def calibrated(case: Case) -> Case:
    """With other codes for the input of a convolution between quantisers. Any other case stays as it is."""
    verdict = judge(case, values=False)
    views = node_views(case, verdict.shapes)
    layer = next((view for view in views if view.operator.family is Family.CONVOLUTION), None)
    if not isinstance(verdict, Valid) or layer is None or layer.transposed or not views[-1].operator.quantises:
        return case
    source, weight = layer.source("x"), _constant(layer, "w")
    if source is None or weight is None or not (codes := source.tensor("x")) or codes.constant:
        return case
    inputs, results = _grid(source), _grid(views[-1])
    bias = _constant(layer, "bias") if "bias" in layer.inputs else np.zeros(len(weight))
    if not (inputs and results and weight.size) or bias is None or not np.isfinite(weight.sum() + bias.sum()):
        return case

    (step, low, high), (_, bottom, top) = inputs, results
    gain = float(np.median(np.linalg.norm(weight.reshape(len(weight), -1), axis=1)))
    reach = min(max(3**0.5 * _SPREAD * (top - bottom) / (gain or 1), step), (high - low) / 2)
    sums = weight.reshape(layer.number("group", 1), -1, weight.shape[1], weight[0, 0].size).sum(axis=-1)
    means = _means(sums, ((bottom + top) / 2 - bias).reshape(len(sums), -1), low + reach, high - reach)

    random = np.random.default_rng(codes.shape)
    real = random.random(codes.shape, np.float32) * (2 * reach) + (means - reach).reshape(-1, *(1,) * (codes.rank - 2))
    least, most = limits(codes.dtype)
    data = np.rint((real - low) / step + least).clip(least, most).astype(codes.data.dtype)
    return replace(case, tensors={**case.tensors, source.inputs["x"]: replace(codes, data=data)})


def _constant(view: NodeView, role: str) -> Array | None:
    """An input's real values, be it given or dequantised."""
    if tensor := view.tensor(role):
        return tensor.data.astype(np.float64)
    if (source := view.source(role)) is None:
        return None
    verdict = judge(replace(view.case, nodes=(source.node,)))
    values = verdict.outputs[view.inputs[role]].values if isinstance(verdict, Valid) else None
    return None if values is None else values.astype(np.float64)


def _grid(view: NodeView) -> tuple[float, float, float] | None:
    """The step and the two ends of a quantiser's range, if it has one for the whole tensor."""
    scale, zero_point = view.tensor("scale"), view.tensor("zero_point")
    codes = zero_point or view.tensor("x")
    dtype = codes.dtype if codes else "uint8"
    if scale is None or scale.data.size != 1 or "int" not in dtype:
        return None
    step = float(scale.data.astype(np.float64).item())
    zero = int(zero_point.data.astype(np.int64).item()) if zero_point else 0
    least, most = limits(dtype)
    return (step, (least - zero) * step, (most - zero) * step) if 0 < step < np.inf else None


def _means(sums: Array, wanted: Array, low: float, high: float) -> Array:
    """A mean for each input channel, within the bounds, that brings the results' means near `wanted`.

    `sums` is [groups, filters, channels]. This is least squares by steepest descent, from as near to 0 as may be.
    """
    means = np.zeros(sums.shape[::2]).clip(low, high)
    for _ in range(_STEPS):
        direction = np.einsum("gfc,gf->gc", sums, wanted - np.einsum("gfc,gc->gf", sums, means))
        direction[((means <= low) & (direction < 0)) | ((means >= high) & (direction > 0))] = 0
        curvature = (np.einsum("gfc,gc->gf", sums, direction) ** 2).sum(axis=1, keepdims=True)
        length = (direction**2).sum(axis=1, keepdims=True) / np.where(curvature > 0, curvature, np.inf)
        means = (means + length * direction).clip(low, high)
    return means
