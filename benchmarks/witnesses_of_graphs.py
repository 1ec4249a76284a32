"""For each planted fault of a graph, by its name, a simple case that shows it."""

import numpy as np

from convfuzz.oracles import Case, Node, Tensor


def graph(text, exposed=(), **given):
    """`text` has a node in each part, as in "t Conv x w; y Relu t". A dictionary gives the attributes of a result."""
    nodes = []
    for part in text.split(";"):
        result, op, *inputs = part.split()
        nodes.append(Node(op, inputs, (result,), given.pop(result, {})))
    tensors = {name: Tensor(np.asarray(data), constant=name != "x") for name, data in given.items()}
    return Case(nodes, tensors, 19, exposed=exposed)


def mixed(*shape):
    return np.resize(np.float32([2, -1, 3, 1, -2]), shape)


real, byte = np.float32, np.uint8
_ROW = {"x": mixed(1, 1, 3), "w": mixed(1, 1, 1)}

WITNESSES = {
    "fused_sum_adds_a_narrow_shortcut_to_the_first_channel": graph(
        "t Conv x v; u Conv x w; y Add t u", **_ROW, v=mixed(2, 1, 1)
    ),
    "fused_clip_of_a_grouped_conv_has_no_ceiling": graph(
        "t Conv x w; y Clip t low high", x=mixed(1, 2, 3), w=mixed(2, 1, 1), t={"group": 2}, low=real(0), high=real(1)
    ),
    "fused_leaky_relu_takes_the_default_slope": graph(
        "t Conv x w b; y LeakyRelu t", **_ROW, b=real([1]), y={"alpha": 0.5}
    ),
    "fused_hard_swish_of_a_pointwise_conv_is_only_the_gate": graph("t Conv x w; y HardSwish t", **_ROW),
    "fused_relu_overwrites_an_output": graph("t Conv x w; y Relu t", ["t"], **_ROW),
    "conv_takes_the_bias_packed_with_a_shared_weight": graph("t Conv x w b; y Conv t w", **_ROW, b=real([1])),
    "second_reader_of_a_fused_pad_has_it_all_at_the_end": graph(
        "p Pad x pads; t Conv p w; y Conv p w", ["t"], **_ROW, pads=[0, 0, 1, 0, 0, 0]
    ),
    "concat_starts_the_second_branch_in_the_firsts_padding": graph("t Conv x w; y Concat t x", **_ROW, y={"axis": 1}),
    "transposes_cancel_if_the_channels_come_back": graph(
        "t Transpose x; y Transpose t", x=mixed(1, 1, 2, 2), t={"perm": (0, 2, 3, 1)}, y={"perm": (0, 3, 2, 1)}
    ),
    "gate_with_nearly_the_slope_becomes_hard_swish": graph("t HardSigmoid x; y Mul t x", x=mixed(3), t={"alpha": 0.17}),
    "clip_is_dropped_before_a_quantiser_of_nearly_its_range": graph(
        "t Clip x low high; y QuantizeLinear t s", x=real([300]), low=real(0), high=real(250), s=real(1)
    ),
    "pair_with_nearly_equal_zero_points_shares_one": graph(
        "t QuantizeLinear x s a; y DequantizeLinear t s b", x=real([3]), s=real(1), a=byte(1), b=byte(2)
    ),
    "bias_with_nearly_the_sums_scale_is_added_as_it_is": graph(
        "a DequantizeLinear x s; k DequantizeLinear w s; c DequantizeLinear b near; y Conv a k c",
        x=byte([[[1]]]),
        w=np.int8([[[1]]]),
        b=np.int32([1000]),
        s=real(1),
        near=real(1.01),
    ),
}
