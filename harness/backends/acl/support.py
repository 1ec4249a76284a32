"""Where cases are drawn for the Arm Compute Library. The translations decline the rest by themselves."""

from collections.abc import Collection, Mapping
from typing import Any

from convfuzz.oracles.model import Rule
from convfuzz.strategies.support import Support

from .call import FLOATS, QUANTISED, TYPES

_Form = dict[str, Any]

_IMAGES = (1, 2, 3)
_USUAL_TYPES = [dtype for dtype in TYPES if not dtype.endswith("64") and dtype != "bfloat16"]
_VALID: _Form = {"only": "valid"}
_POOL: _Form = {"dtypes": [*FLOATS, *QUANTISED], "ranks": _IMAGES}
_NEVER = (
    "addend",
    "chains",
    "empty",
    "negative_steps",
    "negative_pads",
    "crd_order",
    "indices",
    "requantising_pools",
    "wide_arguments",
    "wide_edges",
)


def _windows(form: _Form, *without: str) -> list[_Form]:
    """What has to be worked out beforehand is worked out only for valid cases."""
    direct = [*without, "output_padding", "output_shape", "auto_pad"]
    return [{**form, **_VALID, "without": without}, {**form, "only": "adversarial", "without": direct}]


def _forms(*, groups: bool) -> dict[str, list[_Form]]:
    planar: _Form = {"dtypes": FLOATS, "ranks": (1, 2)}
    lacking = () if groups else ("wide_groups",)
    return {
        "Conv": [*_windows(planar, *lacking), *_windows({**planar, "ranks": _IMAGES}, "groups", "dilation")],
        "FusedConv": [{**planar, **_VALID, "without": lacking}],
        "ConvTranspose": _windows(planar, "groups", "dilation", "output_padding"),
        **{op: _windows(_POOL, "dilation") for op in ("MaxPool", "AveragePool")},
        **{op: [{**_POOL, **_VALID}] for op in ("GlobalAveragePool", "GlobalMaxPool")},
        **{op: [{**_POOL, **_VALID}] for op in ("QLinearAveragePool", "QLinearGlobalAveragePool")},
        "Pad": [{**_VALID, "dtypes": _USUAL_TYPES, "pad_modes": ["constant", "reflect", "edge"]}],
        "Flatten": [{**_VALID, "dtypes": _USUAL_TYPES}],
        "Reshape": [{"dtypes": _USUAL_TYPES}],
        "QuantizeLinear": [{**_VALID, "dtypes": [*FLOATS, *QUANTISED, "uint16"], "without": "per_axis_scales"}],
        "DequantizeLinear": [{**_VALID, "dtypes": [*FLOATS, *QUANTISED], "without": "per_axis_scales"}],
    }


def preferred(ops: Collection[str], rules: Mapping[str, Collection[Rule]], *, groups: bool) -> Support:
    """`rules` are those that each operator's API can break. Without `groups`, only a depthwise Conv has any."""
    forms = _forms(groups=groups)
    per_op = {op: [{**form, "rules": rules.get(op, ())} for form in forms.get(op, [{}])] for op in ops}
    return Support(ops=list(ops), dtypes=list(TYPES), without=_NEVER, per_op=per_op)
