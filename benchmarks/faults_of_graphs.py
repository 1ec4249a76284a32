"""Planted faults of rewrites, which need a graph to show: branches, shared tensors, further outputs and near misses."""

import numpy as np
from planting import assigned, fault


def _made_by(call, role, op):
    return role in call.sources and call.sources[role].op == op


def _beside(value, due, tolerance):
    return bool(np.all(np.abs(value - due) <= tolerance * np.abs(due)) and np.any(value != due))


@fault("Conv+Add", "wrong_value", lambda c: "operand" in c.sources and c.get("operand").shape[1] == 1 < c.channels)
def fused_sum_adds_a_narrow_shortcut_to_the_first_channel(c):
    return assigned(c.y, np.s_[:, 1:], c.x[:, 1:])


@fault("Conv+Clip", "wrong_value", lambda c: c.has("max") and c.source.group > 1)
def fused_clip_of_a_grouped_conv_has_no_ceiling(c):
    return c.again(max=None)


@fault("Conv+LeakyRelu", "wrong_value", lambda c: c.has("alpha") and c.source.has("bias"))
def fused_leaky_relu_takes_the_default_slope(c):
    return c.again(alpha=None)


@fault("Conv+HardSwish", "wrong_value", lambda c: max(c.source.kernel) == 1)
def fused_hard_swish_of_a_pointwise_conv_is_only_the_gate(c):
    return (c.x / 6 + 0.5).clip(0, 1).astype(c.y.dtype)


@fault("Conv+Relu", "wrong_value", lambda c: c.source.is_output)
def fused_relu_overwrites_an_output(c):
    c.source.y[...] = c.y
    return c.y


@fault("Conv", "wrong_value", lambda c: not c.has("bias") and any(each.has("bias") for each in c.sharing("w")))
def conv_takes_the_bias_packed_with_a_shared_weight(c):
    return c.again(bias=next(each.bias for each in c.sharing("w") if each.has("bias")))


@fault("Pad+Conv", "wrong_value", lambda c: c.sharing("x") and c.source.mode == "constant" and any(c.source.begins))
def second_reader_of_a_fused_pad_has_it_all_at_the_end(c):
    return c.again(x=np.roll(c.x, [-begin for begin, _ in c.source.margins], range(c.x.ndim)))


@fault("Conv+Concat", "wrong_value", lambda c: c.get("axis") == 1 and c.channels % 8 and c.filters > c.channels)
def concat_starts_the_second_branch_in_the_firsts_padding(c):
    return assigned(c.y, np.s_[:, c.channels], 0)


@fault("Transpose+Transpose", "wrong_value", lambda c: c.x.ndim == 4 and c.source.get("perm")[c.get("perm")[1]] == 1)
def transposes_cancel_if_the_channels_come_back(c):
    return c.source.x.reshape(c.y.shape)


@fault(
    "HardSigmoid+Mul", "wrong_value", lambda c: _beside(np.float32(c.source.get("alpha", 0)), np.float32(1 / 6), 0.1)
)
def gate_with_nearly_the_slope_becomes_hard_swish(c):
    return c.again(x=c.source.again(alpha=1 / 6))


def _has_nearly_the_clips_ceiling(c):
    zero_point = c.get("zero_point", np.uint8(0))
    top = (np.iinfo(zero_point.dtype).max - int(zero_point)) * c.get("scale")
    return c.source.has("max") and _beside(top, c.source.get("max"), 0.1)


@fault("Clip+QuantizeLinear", "wrong_value", _has_nearly_the_clips_ceiling)
def clip_is_dropped_before_a_quantiser_of_nearly_its_range(c):
    return c.again(x=c.source.again(max=None))


def _has_the_next_zero_point(c):
    first, second = (int(each.get("zero_point", 0)) for each in (c.source, c))
    return c.get("scale") == c.source.get("scale") and abs(first - second) == 1


@fault("QuantizeLinear+DequantizeLinear", "wrong_value", _has_the_next_zero_point)
def pair_with_nearly_equal_zero_points_shares_one(c):
    return c.again(zero_point=c.source.get("zero_point"))


def _scale_of_sums(c):
    return c.source.get("scale") * c.sources["w"].get("scale")


def _has_nearly_the_sums_scale(c):
    is_quantised = _made_by(c, "w", "DequantizeLinear") and _made_by(c, "bias", "DequantizeLinear")
    return is_quantised and _beside(c.sources["bias"].get("scale"), _scale_of_sums(c), 0.02)


@fault("DequantizeLinear+Conv", "wrong_value", _has_nearly_the_sums_scale)
def bias_with_nearly_the_sums_scale_is_added_as_it_is(c):
    return c.again(bias=c.sources["bias"].again(scale=_scale_of_sums(c)))
