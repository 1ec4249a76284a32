"""Where cases are drawn for the Arm Compute Library. The translations decline the rest by themselves."""

from collections.abc import Collection, Mapping
from typing import Any

from convfuzz.oracles.model import Rule
from convfuzz.strategies.support import Support

from .call import FLOATS, QUANTISED, TYPES

_Form = dict[str, Any]

_IMAGES = (1, 2, 3)
_USUAL_TYPES = [dtype for dtype in TYPES if not dtype.endswith("64") and dtype != "bfloat16"]
_POOL: _Form = {"dtypes": [*FLOATS, *QUANTISED], "ranks": _IMAGES, "without": ["dilation", "indices"]}
_DECONVOLUTION: _Form = {"dtypes": FLOATS, "ranks": (1, 2)}
_DERIVED = ["output_padding", "output_shape", "auto_pad"]


def _forms(*, groups: bool) -> dict[str, list[_Form]]:
    planar: _Form = {"dtypes": FLOATS, "ranks": (1, 2), "without": [] if groups else ["groups"]}
    return {
        "Conv": [planar, {"dtypes": FLOATS, "ranks": _IMAGES, "without": ["groups", "dilation"]}],
        "FusedConv": [{**planar, "only": "valid"}],
        "ConvTranspose": [{**_DECONVOLUTION, "without": ["groups", "dilation", *_DERIVED]}],
        **{op: [_POOL] for op in ("MaxPool", "AveragePool")},
        **{op: [{**_POOL, "only": "valid"}] for op in ("GlobalAveragePool", "GlobalMaxPool")},
        **{op: [{**_POOL, "only": "valid"}] for op in ("QLinearAveragePool", "QLinearGlobalAveragePool")},
        "Pad": [
            {"only": "valid", "dtypes": _USUAL_TYPES, "pad_modes": ["constant", "reflect"], "without": "negative_pads"}
        ],
        "Flatten": [{"only": "valid", "dtypes": _USUAL_TYPES}],
        "Reshape": [{"dtypes": _USUAL_TYPES}],
        "QuantizeLinear": [{"only": "valid", "dtypes": [*FLOATS, *QUANTISED, "uint16"]}],
        "DequantizeLinear": [{"only": "valid", "dtypes": [*QUANTISED, "int16"]}],
    }


def preferred(ops: Collection[str], rules: Mapping[str, Collection[Rule]], *, groups: bool) -> Support:
    """`rules` are those that each operator's API can break. Without `groups`, only a depthwise Conv has any."""
    forms = _forms(groups=groups)
    per_op = {op: [{**form, "rules": rules.get(op, ())} for form in forms.get(op, [{}])] for op in ops}
    return Support(ops=list(ops), dtypes=list(TYPES), ordinary_sizes=True, without=["chains", "empty"], per_op=per_op)
