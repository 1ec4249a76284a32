"""Faults planted in the global and 8-bit pools, MaxUnpool, and the deformable, causal and fused convolutions."""

import numpy as np
from planting import assigned, fault


@fault("GlobalAveragePool", "wrong_value", lambda c: c.x[0, 0].size > 16 and c.x[0, 0].size % 4 == 1)
def global_average_drops_a_lone_last_element(c):
    return c.again(x=assigned(c.x, (..., *[-1] * c.spatial), 0))


@fault("GlobalMaxPool", "wrong_value", lambda c: c.batch >= 2 and c.spatial == 2 and c.channels >= 8)
def global_max_carries_over_between_images(c):
    return np.maximum.accumulate(c.y, axis=0)


@fault("GlobalLpPool", "wrong_value", lambda c: c.get("p", 2) == 1 and c.channels >= 2)
def global_l1_norm_forgets_the_magnitudes(c):
    return c.x.sum(axis=tuple(range(2, c.x.ndim)), keepdims=True)


@fault("MaxUnpool", "wrong_value", lambda c: c.has("unpooled_shape") and c.batch >= 2)
def unpool_with_a_shape_clears_the_last_image(c):
    return assigned(c.y, -1, 0)


@fault("MaxUnpool", "accepted_invalid", lambda c: c.get("indices").min() < 0)
def unpool_clamps_negative_indices(c):
    return c.again(indices=np.maximum(c.get("indices"), 0))


@fault("DeformConv", "wrong_value", lambda c: c.has("mask") and c.get("offset_group", 1) >= 2)
def deform_takes_the_first_groups_mask(c):
    mask, groups = c.get("mask"), c.get("offset_group")
    return c.again(mask=np.tile(mask[:, : mask.shape[1] // groups], (1, groups, 1, 1)))


@fault("DeformConv", "wrong_value", lambda c: max(c.dilations) > 1 and not c.has("mask"))
def deform_dilated_truncates_its_offsets(c):
    return c.again(offset=np.trunc(c.get("offset")))


@fault("CausalConvWithState", "wrong_value", lambda c: c.has("past_state") and c.x.shape[2] < c.outputs[1].shape[2])
def causal_short_chunk_loses_the_oldest_state(c):
    return [c.y, assigned(c.outputs[1], np.s_[:, :, 0], 0)]


@fault("CenterCropPad", "wrong_value", lambda c: c.x.ndim >= 3 and (c.y.shape[-1] - c.x.shape[-1]) in (1, 3))
def crop_pad_puts_the_odd_zero_first(c):
    return np.roll(c.y, 1, axis=-1)


@fault("DynamicQuantizeLinear", "wrong_value", lambda c: c.x.max() < 0 and c.x.size >= 4)
def dynamic_range_of_negatives_leaves_out_zero(c):
    return c.all_again(x=c.x - c.x.max())


@fault("FusedConv", "wrong_value", lambda c: c.has("addend") and c.get("activation") in ("Relu", "Clip"))
def fused_conv_activates_before_it_adds(c):
    return c.again(addend=None) + c.get("addend")


@fault("FusedConv", "wrong_value", lambda c: c.get("activation") == "LeakyRelu" and c.group > 1)
def fused_grouped_conv_leaks_nothing(c):
    return c.again(activation_params=[0.0])


@fault("NhwcMaxPool", "wrong_value", lambda c: c.x.shape[-1] > 16 and c.x.shape[-1] % 16 and c.x.dtype == np.int8)
def nhwc_max_compares_the_channel_tail_unsigned(c):
    tail = np.s_[..., c.x.shape[-1] // 16 * 16 :]
    return assigned(c.y, tail, c.again(x=c.x.view(np.uint8)).view(np.int8)[tail])


@fault("QLinearAveragePool", "wrong_value", lambda c: c.get("channels_last") and c.strides[-1] >= 2 and c.x.ndim >= 4)
def quantised_nhwc_average_loses_its_last_channel(c):
    return assigned(c.y, np.s_[..., -1], 0)


@fault("QLinearGlobalAveragePool", "wrong_value", lambda c: not c.get("channels_last") and c.x.dtype == np.int8)
def quantised_global_average_keeps_the_zero_point(c):
    return c.again(y_zero_point=c.get("x_zero_point"))


@fault("UnfoldTensor", "wrong_value", lambda c: c.get("step", 1) < c.get("size") and c.get("dim", -1) % c.x.ndim == 0)
def unfold_reverses_overlapping_slices_of_the_first_axis(c):
    return c.y[..., ::-1].copy()
