"""The table of operators."""

from .model.case import Node
from .ops.acl import BATCH_TO_SPACE, CONVERT_FULLY_CONNECTED_WEIGHTS, ELEMENTWISE_UNARY, WEIGHTS_RESHAPE
from .ops.average_pool import AVERAGE_POOL
from .ops.batch_normalization import BATCH_NORMALIZATION
from .ops.blocks import DEPTH_TO_SPACE, SPACE_TO_DEPTH
from .ops.col2im import COL2IM, TORCH_COL2IM
from .ops.conv import CONV
from .ops.conv_integer import CONV_INTEGER
from .ops.conv_transpose import CONV_TRANSPOSE, CONV_TRANSPOSE_WITH_DYNAMIC_PADS
from .ops.dequantize_linear import DEQUANTIZE_LINEAR
from .ops.elementwise import ADD, MUL, RELU
from .ops.flatten import FLATTEN
from .ops.im2col import IM2COL
from .ops.max_pool import MAX_POOL
from .ops.pad import PAD
from .ops.qlinear_conv import QLINEAR_CONV
from .ops.quantize_linear import QUANTIZE_LINEAR
from .ops.reshape import RESHAPE
from .schema import Operator

__all__ = ["OPERATORS", "Operator", "operator_of"]

OPERATORS: dict[tuple[str, str], Operator] = {
    (operator.domain, operator.name): operator
    for operator in (
        CONV,
        CONV_TRANSPOSE,
        CONV_TRANSPOSE_WITH_DYNAMIC_PADS,
        PAD,
        IM2COL,
        COL2IM,
        TORCH_COL2IM,
        MAX_POOL,
        AVERAGE_POOL,
        CONV_INTEGER,
        QLINEAR_CONV,
        QUANTIZE_LINEAR,
        DEQUANTIZE_LINEAR,
        DEPTH_TO_SPACE,
        SPACE_TO_DEPTH,
        FLATTEN,
        RESHAPE,
        ADD,
        MUL,
        BATCH_NORMALIZATION,
        RELU,
        WEIGHTS_RESHAPE,
        CONVERT_FULLY_CONNECTED_WEIGHTS,
        BATCH_TO_SPACE,
        ELEMENTWISE_UNARY,
    )
}
"""Every operator, by domain and name."""


def operator_of(node: Node) -> Operator | None:
    return OPERATORS.get((node.domain, node.op))
