"""Every operator and chain that is generated: its recipe, its share of a batch, and its operators' faults."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from convfuzz.oracles import Case

from .engine.draft import Fault, Recipe
from .engine.faults import MIXED_TYPES, UNIVERSAL_FAULTS
from .ops import acl, chains, columns, conv, conv_transpose, integer_conv, pad, pool, quantisation, rearrange

Chain = tuple[str, ...]


class Entry(NamedTuple):
    recipe: Recipe
    weight: int


_STANDARD: Mapping[Chain, Entry] = {
    ("Conv",): Entry(conv.conv, 40),
    ("ConvTranspose",): Entry(conv_transpose.conv_transpose, 25),
    ("ConvTransposeWithDynamicPads",): Entry(conv_transpose.dynamic_pads, 13),
    ("Pad",): Entry(pad.pad, 24),
    ("MaxPool",): Entry(pool.max_pool, 17),
    ("AveragePool",): Entry(pool.average_pool, 17),
    ("Im2Col",): Entry(columns.im2col, 6),
    ("Col2Im",): Entry(columns.col2im, 10),
    ("ConvInteger",): Entry(integer_conv.conv_integer, 6),
    ("QLinearConv",): Entry(integer_conv.qlinear_conv, 8),
    ("QuantizeLinear",): Entry(quantisation.quantize_linear, 6),
    ("DequantizeLinear",): Entry(quantisation.dequantize_linear, 5),
    ("DepthToSpace",): Entry(rearrange.depth_to_space, 4),
    ("SpaceToDepth",): Entry(rearrange.space_to_depth, 3),
    ("Flatten",): Entry(rearrange.flatten, 2),
    ("Reshape",): Entry(rearrange.reshape, 3),
    ("Pad", "Conv"): Entry(chains.pad_conv, 11),
    ("Pad", "MaxPool"): Entry(partial(chains.pad_pool, "MaxPool"), 6),
    ("Pad", "AveragePool"): Entry(partial(chains.pad_pool, "AveragePool"), 6),
    ("Pad", "Pad"): Entry(chains.pad_pad, 3),
    ("Conv", "Add"): Entry(partial(chains.conv_arithmetic, "Add"), 3),
    ("Conv", "Mul"): Entry(partial(chains.conv_arithmetic, "Mul"), 3),
    ("Conv", "BatchNormalization"): Entry(chains.conv_batch_normalization, 3),
    ("Conv", "Relu"): Entry(chains.conv_relu, 2),
    ("DequantizeLinear", "Conv", "QuantizeLinear"): Entry(chains.quantised_conv, 4),
    ("DequantizeLinear", "MaxPool", "QuantizeLinear"): Entry(partial(chains.quantised_pool, "MaxPool"), 2),
    ("DequantizeLinear", "AveragePool", "QuantizeLinear"): Entry(partial(chains.quantised_pool, "AveragePool"), 3),
}

_VENDOR: Mapping[Chain, Entry] = {
    ("WeightsReshape",): Entry(acl.weights_reshape, 4),
    ("ConvertFullyConnectedWeights",): Entry(acl.convert_fully_connected_weights, 3),
    ("BatchToSpace",): Entry(acl.batch_to_space, 4),
    ("ElementwiseUnary",): Entry(acl.elementwise_unary, 3),
}

ENTRIES = {**_STANDARD, **_VENDOR}
CHAINS: tuple[Chain, ...] = tuple(_STANDARD)
VENDOR_CHAINS: tuple[Chain, ...] = tuple(_VENDOR)

_OWN_FAULTS: Mapping[str, tuple[Fault, ...]] = {
    "Conv": (*conv.CONV_FAULTS, MIXED_TYPES),
    "ConvTranspose": (*conv_transpose.CONV_TRANSPOSE_FAULTS, MIXED_TYPES),
    "ConvTransposeWithDynamicPads": (*conv_transpose.DYNAMIC_PADS_FAULTS, MIXED_TYPES),
    "Pad": (*pad.PAD_FAULTS, MIXED_TYPES),
    "MaxPool": pool.MAX_POOL_FAULTS,
    "AveragePool": pool.AVERAGE_POOL_FAULTS,
    "Im2Col": columns.IM2COL_FAULTS,
    "Col2Im": columns.COL2IM_FAULTS,
    "ConvInteger": (*integer_conv.CONV_INTEGER_FAULTS, MIXED_TYPES),
    "QLinearConv": (*integer_conv.QLINEAR_CONV_FAULTS, MIXED_TYPES),
    "QuantizeLinear": (*quantisation.QUANTIZE_FAULTS, MIXED_TYPES),
    "DequantizeLinear": (*quantisation.DEQUANTIZE_FAULTS, MIXED_TYPES),
    "DepthToSpace": rearrange.BLOCK_FAULTS,
    "SpaceToDepth": rearrange.BLOCK_FAULTS,
    "Flatten": rearrange.FLATTEN_FAULTS,
    "Reshape": rearrange.RESHAPE_FAULTS,
    **dict.fromkeys(("Add", "Mul", "BatchNormalization"), chains.OPERAND_FAULTS),
    **acl.VENDOR_FAULTS,
}

FAULTS: Mapping[str, tuple[Fault, ...]] = {op: (*faults, *UNIVERSAL_FAULTS) for op, faults in _OWN_FAULTS.items()}


def chain_of(case: Case) -> Chain:
    """The operators along the main data path: first inputs, followed from the last node back."""
    ops: list[str] = []
    wanted = None
    for node in reversed(case.nodes):
        if wanted is None or wanted in node.outputs:
            ops.append(node.op)
            wanted = node.inputs[0] if node.inputs else ""
    return tuple(reversed(ops))
