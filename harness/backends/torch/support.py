"""Where cases are drawn for torch. The translations decline the rest by themselves."""

from collections.abc import Collection
from typing import Any

from convfuzz.oracles.model import DTYPES, Rule
from convfuzz.strategies.support import Support

from .program import LACKING_TYPES
from .translate import TRANSLATIONS

_Form = dict[str, Any]

_VALID: _Form = {"only": "valid"}
# What has to be emulated is emulated only for valid cases.
_DIRECT: _Form = {"only": "adversarial", "symmetric_pads": True, "without": ["auto_pad", "output_shape"]}
_DIRECT_POOL = ["auto_pad", "wide_pads", "storage_order"]
_IMAGES = (1, 2, 3)


def _pool(*, dilates: bool) -> _Form:
    return {"symmetric_pads": True, "without": _DIRECT_POOL + ([] if dilates else ["dilation"])}


_WINDOWS: dict[str, list[_Form]] = {
    **{op: [_VALID, {"only": "adversarial", "symmetric_pads": True}] for op in ("Conv", "ComplexConv")},
    **{op: [_VALID, _DIRECT] for op in ("ConvTranspose", "ComplexConvTranspose")},
    "MaxPool": [{**_VALID, "without": "indices"}, _pool(dilates=True)],
    "AveragePool": [{**_VALID, "without": ["dilation", "count_exclude_pad"]}, _pool(dilates=False)],
    "LpPool": [{**_VALID, "without": "dilation"}, {"only": "adversarial", "without": ["dilation", "pads", "auto_pad"]}],
    **{op: [_VALID] for op in ("QLinearConv", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "MaxUnpool")},
    **{op: [_VALID] for op in ("FusedConv", "NhwcConv", "NhwcFusedConv", "NhwcMaxPool")},
    **{op: [{**_VALID, "ordinary_sizes": True}] for op in ("ConvTransposeWithDynamicPads", "ConvInteger")},
}
_OTHERS: dict[str, list[_Form]] = {
    "Im2Col": [{"symmetric_pads": True}],
    "Col2Im": [{**_VALID, "ranks": 2}, {**_DIRECT, "ranks": 2}],
    "Pad": [
        {**_VALID, "without": "wide_pads"},
        {"only": "adversarial", "pad_modes": "constant", "without": "pad_axes"},
        {"only": "adversarial", "ranks": range(4), "without": ["pad_axes", "outer_pads"]},
    ],
    "QuantizeLinear": [{"dtypes": ["float32", "uint8", "int8"], "opsets": range(10, 21)}],
    "DequantizeLinear": [{**_VALID, "dtypes": ["float32", "uint8", "int8", "int32"], "opsets": range(10, 21)}],
    **{op: [_VALID] for op in ("DynamicQuantizeLinear", "CenterCropPad", "UnfoldTensor", "CausalConvWithState")},
}


def preferred(but: Collection[str] = ()) -> Support:
    """For the operators that have a translation, `but` for some."""
    ops = [op for op in TRANSLATIONS if op not in but]
    forms = {op: [{"ranks": _IMAGES, **form} for form in own] for op, own in _WINDOWS.items()} | _OTHERS
    return Support(
        ops=ops,
        dtypes=DTYPES.keys() - LACKING_TYPES,
        rules=list(Rule),
        without="short_lists",
        per_op={op: [{**form, "rules": TRANSLATIONS[op].rules} for form in forms.get(op, [{}])] for op in ops},
    )
