"""What LiteRT takes. The translation declines the rest by itself."""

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
    "AveragePool": [{**_IMAGES, "without": ["dilation", each]} for each in ("count_exclude_pad", "pads_unlike_same")],
    "LpPool": [{**_IMAGES, **_REAL, "without": ["dilation", "other_norms"]}],
    "Pad": [{"pad_modes": ["constant"], "ranks": [0, 1, 2, 3]}, {"pad_modes": ["reflect", "edge"], "only": "valid"}],
    "DepthToSpace": [{"dtypes": BLOCK_TYPES}],
    "SpaceToDepth": [{"dtypes": BLOCK_TYPES}],
}
_USUAL_TYPES = {
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "QuantizeLinear"), _REAL),
    "DequantizeLinear": {"dtypes": ["int8", "uint8", "int32"]},
}
SUPPORTED = translatable(TRANSLATORS, SAYABLE, _FORMS) & Support(
    domains="onnx", dtypes=TYPES, ordinary_sizes=True, without=["negative_pads", "wide_edges", "crd_order"]
)
"""Pads other than SAME are built as tensors, so an absurd one tests only the allocator."""
PREFERRED = Support(
    without=["gradients", "layouts", "output_shape"],
    per_op={
        **_USUAL_TYPES,
        # With groups, most wrong channel counts are right ones for another number of groups.
        "Conv": [{"only": "valid"}, {"without": ["groups"]}],
        "ConvTranspose": [{"only": "valid"}, {"without": ["empty"]}],
    },
)
