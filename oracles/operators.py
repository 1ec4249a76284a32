"""The table of operators."""

from .model import Node
from .ops.acl import BATCH_TO_SPACE, CONVERT_FULLY_CONNECTED_WEIGHTS, ELEMENTWISE_UNARY, WEIGHTS_RESHAPE
from .ops.activations import CLIP, HARD_SIGMOID, HARD_SWISH, LEAKY_RELU, RELU, SIGMOID, TANH
from .ops.adaptive_pools import ADAPTIVE_AVG_POOL, ADAPTIVE_MAX_POOL
from .ops.average_pool import AVERAGE_POOL
from .ops.batch_normalization import BATCH_NORMALIZATION
from .ops.blocks import DEPTH_TO_SPACE, SPACE_TO_DEPTH
from .ops.causal_conv import CAUSAL_CONV, CONTRIB_CAUSAL_CONV
from .ops.center_crop_pad import CENTER_CROP_PAD
from .ops.col2im import COL2IM, TORCH_COL2IM
from .ops.complex_conv import COMPLEX_CONV, COMPLEX_CONV_TRANSPOSE
from .ops.conv import CONV
from .ops.conv_integer import CONV_INTEGER
from .ops.conv_transpose import CONV_TRANSPOSE, CONV_TRANSPOSE_WITH_DYNAMIC_PADS
from .ops.deform_conv import DEFORM_CONV
from .ops.dequantize_linear import DEQUANTIZE_LINEAR
from .ops.dynamic_quantize_linear import DYNAMIC_QUANTIZE_LINEAR
from .ops.elementwise import ADD, CAST, MUL, SUM
from .ops.flatten import FLATTEN
from .ops.fractional_max_pool import FRACTIONAL_MAX_POOL
from .ops.fused_conv import FUSED_CONV, NHWC_CONV, NHWC_FUSED_CONV
from .ops.global_pools import GLOBAL_AVERAGE_POOL, GLOBAL_LP_POOL, GLOBAL_MAX_POOL
from .ops.im2col import IM2COL
from .ops.lp_pool import LP_POOL
from .ops.max_pool import MAX_POOL
from .ops.max_unpool import MAX_UNPOOL
from .ops.pad import PAD
from .ops.qlinear_conv import QLINEAR_CONV
from .ops.quantised_pools import NHWC_MAX_POOL, QLINEAR_AVERAGE_POOL, QLINEAR_GLOBAL_AVERAGE_POOL
from .ops.quantize_linear import QUANTIZE_LINEAR
from .ops.reshape import RESHAPE
from .ops.resize import RESIZE
from .ops.routing import CONCAT, SLICE, TRANSPOSE
from .ops.tensor_unfold import TENSOR_UNFOLD
from .ops.torch_lp_pool import TORCH_LP_POOL
from .ops.torch_max_unpool import TORCH_MAX_UNPOOL
from .ops.torch_pools import INTEGER_MAX_POOL, TORCH_AVG_POOL
from .ops.unfold_tensor import UNFOLD_TENSOR
from .schema import OLDEST_OPSET, Family, Input, Operator

__all__ = ["OPERATORS", "Family", "Operator", "operator_named", "operator_of", "traits_of"]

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
        ADAPTIVE_AVG_POOL,
        ADAPTIVE_MAX_POOL,
        FRACTIONAL_MAX_POOL,
        TORCH_LP_POOL,
        TORCH_MAX_UNPOOL,
        TENSOR_UNFOLD,
        TORCH_AVG_POOL,
        INTEGER_MAX_POOL,
        COMPLEX_CONV,
        COMPLEX_CONV_TRANSPOSE,
        MAX_POOL,
        AVERAGE_POOL,
        LP_POOL,
        CONV_INTEGER,
        QLINEAR_CONV,
        QUANTIZE_LINEAR,
        DEQUANTIZE_LINEAR,
        DEPTH_TO_SPACE,
        SPACE_TO_DEPTH,
        FLATTEN,
        RESHAPE,
        ADD,
        SUM,
        MUL,
        BATCH_NORMALIZATION,
        RELU,
        CLIP,
        LEAKY_RELU,
        HARD_SIGMOID,
        HARD_SWISH,
        SIGMOID,
        TANH,
        CAST,
        CONCAT,
        TRANSPOSE,
        SLICE,
        RESIZE,
        GLOBAL_AVERAGE_POOL,
        GLOBAL_MAX_POOL,
        GLOBAL_LP_POOL,
        MAX_UNPOOL,
        DEFORM_CONV,
        CAUSAL_CONV,
        CENTER_CROP_PAD,
        DYNAMIC_QUANTIZE_LINEAR,
        FUSED_CONV,
        NHWC_CONV,
        NHWC_FUSED_CONV,
        NHWC_MAX_POOL,
        QLINEAR_AVERAGE_POOL,
        QLINEAR_GLOBAL_AVERAGE_POOL,
        CONTRIB_CAUSAL_CONV,
        UNFOLD_TENSOR,
        WEIGHTS_RESHAPE,
        CONVERT_FULLY_CONNECTED_WEIGHTS,
        BATCH_TO_SPACE,
        ELEMENTWISE_UNARY,
    )
}
"""Every operator, by domain and name."""

_UNKNOWN = Operator("", lambda call: None, family=Family.OTHER, opsets=(OLDEST_OPSET,), takes=(Input("x", {}),))
_BY_NAME = {name: operator for (_, name), operator in sorted(OPERATORS.items(), reverse=True)}


def operator_of(node: Node) -> Operator | None:
    return OPERATORS.get((node.domain, node.op))


def traits_of(node: Node) -> Operator:
    """The node's operator. One that the oracle does not know has one input and no traits."""
    return OPERATORS.get((node.domain, node.op), _UNKNOWN)


def operator_named(name: str) -> Operator:
    """As `traits_of`, for a bare name. Where two domains have that name, it means ONNX's."""
    return _BY_NAME.get(name, _UNKNOWN)
