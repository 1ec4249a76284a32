"""What OpenCV's DNN module takes, and what it declines by design."""

import re

from convfuzz.harness.adapter.onnx_request import fits_numpy
from convfuzz.oracles.model import INTEGERS, Case
from convfuzz.oracles.operators import OPERATORS, Family, traits_of
from convfuzz.strategies.support import Support

_LACKING = (
    *("Col2Im", "DeformConv", "GlobalLpPool"),
    *("ConvTransposeWithDynamicPads", "FusedConv", "NhwcConv", "NhwcFusedConv", "NhwcMaxPool", "UnfoldTensor"),
)
_TAKEN = {name: each for (domain, name), each in OPERATORS.items() if domain in ("", "com.microsoft")}
_NO_FLOAT64 = {"dtypes": ["float32", "float16", "int8", "uint8"], "ranks": [1, 2, 3]}
_BLOCKS = {"dtypes": ["float32", "float64", "float16", "int8", "uint8", "int64"]}
SUPPORTED = Support(ordinary_sizes=True)
"""Its shapes and attributes are 32-bit integers."""
PREFERRED = Support(
    ops=[name for name in _TAKEN if name not in _LACKING],
    dtypes=["float32", "float64", "float16", "bool", *INTEGERS],
    without=["gradients", "layouts"],
    per_op={
        **{name: _NO_FLOAT64 for name, each in _TAKEN.items() if each.family in (Family.CONVOLUTION, Family.POOL)},
        "MaxPool": [{**_NO_FLOAT64, "without": ["indices"]}, {**_NO_FLOAT64, "ranks": [2]}],
        "MaxUnpool": {"ranks": [2]},
        "Pad": {"ranks": [0, 1, 2, 3]},
        "DepthToSpace": _BLOCKS,
        "SpaceToDepth": _BLOCKS,
    },
)
_NO_FLOAT64_KERNEL = re.compile(r"func != nullptr|wtype0 == CV_32F|'inputs\[0\] == CV_32F'|unsupported data type")


def of_data(case: Case) -> str | None:
    """The limit that a case meets without a word from the library, if any."""
    return None if fits_numpy(case) else "the Python binding has only NumPy's own element types"


def of_refusal(case: Case, message: str) -> str | None:
    """A limit needs both the feature in the case and the library's word for it, so that it hides no other refusal."""
    first = case.tensors.get(next(iter(case.nodes[0].inputs), ""))
    if first is None:
        return None
    if first.dtype == "float64" and _NO_FLOAT64_KERNEL.search(message):
        return "windows lack float64"
    if first.rank > 5 and re.search(r"PAD_MAX_DIMS|MAX_CONV_DIMS|MAX_POOL_DIMS|ints_size\(\) == 1", message):
        return "windows and Pad have at most three spatial axes"
    if first.rank in (3, 5) and "MaxPool with indices: only 4D" in message:
        return "MaxPool's indices are for two spatial axes"
    if first.rank in (3, 5) and "MaxUnpool" in case.ops and "kernel_shape.size() == 2" in message:
        return "MaxUnpool has two spatial axes"
    has_blocks = any("blocksize" in traits_of(node).attrs for node in case.nodes)
    if has_blocks and first.dtype not in _BLOCKS["dtypes"] and "input == CV_32F" in message:
        return "the block operators lack this element type"
    return None
