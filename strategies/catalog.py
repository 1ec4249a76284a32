"""Every operator and chain that is generated, with one row for each."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from convfuzz.oracles.model import Case, Rule
from convfuzz.oracles.operators import Family, operator_named, traits_of

from . import chains, graphs, quantised_chains
from .engine import Fault, Recipe
from .ops import (
    acl,
    adaptive_pools,
    average_pool,
    blocks,
    causal_conv,
    center_crop_pad,
    col2im,
    complex_conv,
    conv,
    conv_integer,
    conv_transpose,
    deform_conv,
    dequantize_linear,
    dynamic_pads,
    dynamic_quantize_linear,
    flatten,
    fractional_max_pool,
    fused_conv,
    global_pools,
    im2col,
    lp_pool,
    max_pool,
    max_unpool,
    pad,
    qlinear_conv,
    quantised_pools,
    quantize_linear,
    reshape,
    tensor_unfold,
    torch_lp_pool,
    torch_max_unpool,
    torch_pools,
    unfold_tensor,
)

Chain = tuple[str, ...]

GRAPH: Chain = ("Graph",)
QUANTISED_GRAPH: Chain = ("QuantisedGraph",)
GRAPHS = (GRAPH, QUANTISED_GRAPH)
"""The two rows that stand for every case which is no chain. Their cases are all valid."""


class Entry(NamedTuple):
    weight: int
    """Its share of a batch."""
    recipe: Recipe
    faults: tuple[Fault, ...] = ()
    """For a chain, those of the operator that has no row of its own."""
    never_alone: Rule | None = None
    """A rule that one of a chain's operators can break alone, but not in this chain."""


_STANDARD: Mapping[Chain, Entry] = {
    ("Conv",): Entry(40, conv.valid, conv.FAULTS),
    ("ConvTranspose",): Entry(25, conv_transpose.valid, conv_transpose.FAULTS),
    ("ConvTransposeWithDynamicPads",): Entry(13, dynamic_pads.valid, dynamic_pads.FAULTS),
    ("Pad",): Entry(24, pad.valid, pad.FAULTS),
    ("MaxPool",): Entry(17, max_pool.valid, max_pool.FAULTS),
    ("AveragePool",): Entry(17, average_pool.valid, average_pool.FAULTS),
    ("LpPool",): Entry(8, lp_pool.valid, lp_pool.FAULTS),
    ("Im2Col",): Entry(6, im2col.valid, im2col.FAULTS),
    ("AdaptiveAvgPool",): Entry(2, adaptive_pools.average, adaptive_pools.FAULTS),
    ("AdaptiveMaxPool",): Entry(1, adaptive_pools.maximum, adaptive_pools.FAULTS),
    ("FractionalMaxPool",): Entry(1, fractional_max_pool.valid, fractional_max_pool.FAULTS),
    ("TorchLpPool",): Entry(1, torch_lp_pool.valid, torch_lp_pool.FAULTS),
    ("TorchMaxUnpool",): Entry(1, torch_max_unpool.valid, torch_max_unpool.FAULTS),
    ("TensorUnfold",): Entry(1, tensor_unfold.valid, tensor_unfold.FAULTS),
    ("TorchAvgPool",): Entry(2, torch_pools.average, torch_pools.AVERAGE_FAULTS),
    ("IntegerMaxPool",): Entry(1, torch_pools.maximum, torch_pools.MAXIMUM_FAULTS),
    **{
        (op,): Entry(1, partial(complex_conv.valid, op), complex_conv.FAULTS)
        for op in ("ComplexConv", "ComplexConvTranspose")
    },
    ("Col2Im",): Entry(10, col2im.valid, col2im.FAULTS),
    ("ConvInteger",): Entry(6, conv_integer.valid, conv_integer.FAULTS),
    ("QLinearConv",): Entry(8, qlinear_conv.valid, qlinear_conv.FAULTS),
    ("QuantizeLinear",): Entry(6, quantize_linear.valid, quantize_linear.FAULTS),
    ("DequantizeLinear",): Entry(5, dequantize_linear.valid, dequantize_linear.FAULTS),
    ("DepthToSpace",): Entry(4, partial(blocks.valid, "DepthToSpace"), blocks.FAULTS),
    ("SpaceToDepth",): Entry(3, partial(blocks.valid, "SpaceToDepth"), blocks.FAULTS),
    ("Flatten",): Entry(2, flatten.valid, flatten.FAULTS),
    ("Reshape",): Entry(3, reshape.valid, reshape.FAULTS),
    ("GlobalAveragePool",): Entry(1, partial(global_pools.valid, average_pool.POOL), global_pools.FAULTS),
    ("GlobalMaxPool",): Entry(1, partial(global_pools.valid, max_pool.POOL), global_pools.FAULTS),
    ("GlobalLpPool",): Entry(1, partial(global_pools.valid, lp_pool.POOL), global_pools.LP_FAULTS),
    ("MaxUnpool",): Entry(1, max_unpool.valid, max_unpool.FAULTS),
    ("DeformConv",): Entry(2, deform_conv.valid, deform_conv.FAULTS),
    ("CausalConvWithState",): Entry(1, causal_conv.valid, causal_conv.FAULTS),
    ("CenterCropPad",): Entry(1, center_crop_pad.valid, center_crop_pad.FAULTS),
    ("DynamicQuantizeLinear",): Entry(1, dynamic_quantize_linear.valid, dynamic_quantize_linear.FAULTS),
    ("FusedConv",): Entry(2, partial(fused_conv.valid, "FusedConv"), fused_conv.FAULTS),
    ("NhwcFusedConv",): Entry(1, partial(fused_conv.valid, "NhwcFusedConv"), fused_conv.FAULTS),
    ("NhwcConv",): Entry(1, partial(fused_conv.valid, "NhwcConv"), conv.FAULTS),
    ("NhwcMaxPool",): Entry(1, quantised_pools.max_pool, quantised_pools.MAX_FAULTS),
    ("QLinearAveragePool",): Entry(1, quantised_pools.average_pool, quantised_pools.AVERAGE_FAULTS),
    ("QLinearGlobalAveragePool",): Entry(1, quantised_pools.global_average_pool, quantised_pools.GLOBAL_FAULTS),
    ("UnfoldTensor",): Entry(1, unfold_tensor.valid, unfold_tensor.FAULTS),
    # Another rank makes Pad's own list too long or too short.
    ("Pad", "Conv"): Entry(11, chains.pad_conv, never_alone=Rule.INPUT_RANK),
    ("Pad", "MaxPool"): Entry(6, partial(chains.pad_pool, max_pool.POOL), never_alone=Rule.INPUT_RANK),
    ("Pad", "AveragePool"): Entry(6, partial(chains.pad_pool, average_pool.POOL), never_alone=Rule.INPUT_RANK),
    ("Pad", "Pad"): Entry(3, chains.pad_pad),
    ("Conv", "Add"): Entry(3, partial(chains.conv_arithmetic, "Add", 20), chains.OPERAND_FAULTS),
    ("Conv", "Mul"): Entry(3, partial(chains.conv_arithmetic, "Mul", 3), chains.OPERAND_FAULTS),
    ("Conv", "BatchNormalization"): Entry(3, chains.conv_batch_normalization, chains.OPERAND_FAULTS),
    ("Conv", "Relu"): Entry(2, chains.conv_relu),
    ("DequantizeLinear", "Conv", "QuantizeLinear"): Entry(6, partial(quantised_chains.conv, ())),
    **{
        ("DequantizeLinear", "Conv", *followers, "QuantizeLinear"): Entry(3, partial(quantised_chains.conv, followers))
        for followers in (("Relu",), ("Add",), ("Add", "Relu"))
    },
    ("DequantizeLinear", "ConvTranspose", "QuantizeLinear"): Entry(12, quantised_chains.conv_transpose),
    # Around a pool or a Pad the scales are scalars, for which no axis is read.
    ("DequantizeLinear", "MaxPool", "QuantizeLinear"): Entry(
        5, partial(quantised_chains.pool, max_pool.POOL, 20), never_alone=Rule.AXIS_RANGE
    ),
    ("DequantizeLinear", "AveragePool", "QuantizeLinear"): Entry(
        6, partial(quantised_chains.pool, average_pool.POOL, 35), never_alone=Rule.AXIS_RANGE
    ),
    ("DequantizeLinear", "AdaptiveAvgPool", "QuantizeLinear"): Entry(
        1, quantised_chains.adaptive_pool, never_alone=Rule.AXIS_RANGE
    ),
    ("DequantizeLinear", "Pad", "QuantizeLinear"): Entry(2, quantised_chains.pad, never_alone=Rule.AXIS_RANGE),
    GRAPH: Entry(12, graphs.float_graph),
    QUANTISED_GRAPH: Entry(12, graphs.quantised_graph),
}

_VENDOR: Mapping[Chain, Entry] = {
    ("WeightsReshape",): Entry(4, acl.weights_reshape, acl.WEIGHTS_RESHAPE_FAULTS),
    ("ConvertFullyConnectedWeights",): Entry(3, acl.convert_fully_connected_weights, acl.CONVERT_FAULTS),
    ("BatchToSpace",): Entry(4, acl.batch_to_space, acl.BATCH_TO_SPACE_FAULTS),
    ("ElementwiseUnary",): Entry(3, acl.elementwise_unary, acl.UNARY_FAULTS),
}

ENTRIES = {**_STANDARD, **_VENDOR}
CHAINS: tuple[Chain, ...] = tuple(_STANDARD)
VENDOR_CHAINS: tuple[Chain, ...] = tuple(_VENDOR)


def chain_of(case: Case) -> Chain:
    """The case's row: its operator, the operators of a chain or of what is left of one, or else one of `GRAPHS`."""
    if len(case.nodes) < 2:
        return case.ops
    if not case.exposed and (line := _line(case)) and _is_listed(line):
        return line
    return QUANTISED_GRAPH if any(traits_of(node).family is Family.QUANTISATION for node in case.nodes) else GRAPH


def is_graph(case: Case) -> bool:
    return chain_of(case) in GRAPHS


def _line(case: Case) -> Chain:
    """The operators along first inputs, from the last node back. Empty if any other node does more than dequantise."""
    ops: list[str] = []
    wanted = None
    for node in reversed(case.nodes):
        if wanted is None or wanted in node.outputs:
            ops.append(node.op)
            wanted = node.inputs[0] if node.inputs else ""
        elif not traits_of(node).dequantises:
            return ()
    return tuple(reversed(ops))


@lru_cache(maxsize=1024)
def _is_listed(line: Chain) -> bool:
    """Shrinking may take any node out of a quantised chain. A link without the layer before it is no chain."""
    if line in ENTRIES or len(line) == 1:
        return True
    operators = [operator_named(op) for op in line]
    is_quantised = any(operator.family is Family.QUANTISATION for operator in operators)
    has_layer = any(operator.windowed for operator in operators) or not any(each.follower for each in operators)
    return is_quantised and has_layer and any(_is_part(line, chain) for chain in CHAINS)


def _is_part(line: Chain, chain: Chain) -> bool:
    remaining = iter(chain)
    return all(op in remaining for op in line)
