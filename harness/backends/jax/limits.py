"""What JAX takes, and what it declines by design. Each function gives the limit that a case meets, if any."""

import re

import numpy as np

from convfuzz.harness.adapter.translating import translatable
from convfuzz.oracles.model import FLOATS, Case
from convfuzz.strategies.support import Support

from .operators import EXPRESSIONS, SAYABLE

SUPPORTED = Support(ordinary_sizes=True)
"""XLA visits every tap of a window, over padding too, so an absurd kernel or pad is slow by design."""
_FORMS: dict[str, list[dict[str, object]]] = {
    "ConvTranspose": [{"only": "valid"}, {"without": ["empty"]}],
    "Im2Col": [{"finite": True, "dtypes": FLOATS}],
    "Pad": [{"only": "valid"}, {"pad_modes": ["constant"]}],
}
PREFERRED = translatable(EXPRESSIONS, SAYABLE, _FORMS) & Support(
    without=["indices", "layouts", "dynamic_shapes", "second_runs"]
)

_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal


def of_data(case: Case) -> str | None:
    if "Im2Col" not in case.ops:
        return None
    for tensor in case.tensors.values():
        with np.errstate(all="ignore"):
            sizes = abs(tensor.data.astype(np.float64))
        if tensor.dtype not in FLOATS or not ((sizes == 0) | (sizes >= _SMALLEST_NORMAL) & (sizes < np.inf)).all():
            return "patches are cut by a convolution, which keeps only finite, normal floats"
    return None


def of_refusal(case: Case, message: str) -> str | None:
    """A limit needs both the feature in the case and the library's word for it, so that it hides no other refusal."""
    is_dilated = any(isinstance(each := node.attrs.get("dilations"), tuple) and {*each} != {1} for node in case.nodes)
    if is_dilated and re.search(r"VJP not implemented for .* with window dilation", message):
        return "a dilated maximum has no gradient"
    return None
