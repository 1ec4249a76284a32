"""What LiteRT takes, and what it declines by design."""

from collections.abc import Mapping

from convfuzz.harness.adapter.translating import translatable
from convfuzz.strategies.support import Support

from .graph import TYPES
from .translate import BLOCK_TYPES, SAYABLE, TRANSLATORS

_REAL = {"dtypes": ["float32"]}
_IMAGES = {"dtypes": ["float32", "int8", "uint8"], "ranks": [1, 2]}
_POOL = {**_IMAGES, "without": ["dilation", "indices"]}
_VOLUMES = {**_REAL, "ranks": [3], "without": ["groups"]}
_FORMS: dict[str, list[Mapping[str, object]]] = {
    "Conv": [_IMAGES, _VOLUMES],
    "ConvTranspose": [{**_IMAGES, "without": ["groups", "dilation"]}, _VOLUMES],
    "QLinearConv": [{"ranks": [1, 2]}],
    "MaxPool": [_POOL],
    "AveragePool": [_POOL],
    "LpPool": [{**_POOL, **_REAL}],
    "GlobalAveragePool": [_REAL],
    "GlobalMaxPool": [_REAL],
    "Pad": [{"pad_modes": ["constant", "reflect"], "without": ["negative_pads"]}],
    "DepthToSpace": [{"dtypes": BLOCK_TYPES}],
    "SpaceToDepth": [{"dtypes": BLOCK_TYPES}],
    "QuantizeLinear": [_REAL],
    "DequantizeLinear": [{"dtypes": ["int8", "uint8", "int16", "int32"]}],
}
SUPPORTED = Support(ordinary_sizes=True)
"""Pads other than SAME are built as tensors, so an absurd one tests only the allocator."""
PREFERRED = translatable(TRANSLATORS, SAYABLE, _FORMS) & Support(
    domains="onnx", dtypes=TYPES, without=["gradients", "layouts"]
)
