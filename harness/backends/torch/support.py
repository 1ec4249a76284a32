"""Where cases are drawn for torch. The translations decline the rest by themselves."""

from collections.abc import Collection
from typing import Any

from convfuzz.oracles.model import DTYPES, FLOATS, Rule
from convfuzz.strategies.support import Support

from .program import LACKING_TYPES
from .translate import TRANSLATIONS

_Form = dict[str, Any]

_IMAGES = (1, 2, 3)
_VALID: _Form = {"only": "valid", "ranks": _IMAGES}
_BYTES = ("float32", "uint8", "int8")
_IN_NO_POOL = ("unbatched", "auto_pad", "wide_pads", "storage_order")
# It has a kernel of its own, which does not narrow its arguments to 32 bits.
_MAX_POOL_1D: _Form = {"ranks": 1, "symmetric_pads": True, "without": _IN_NO_POOL}


def _direct(*without: str) -> _Form:
    """For adversarial cases, which are never emulated."""
    return {"only": "adversarial", "ranks": _IMAGES, "symmetric_pads": True, "without": ["unbatched", *without]}


def _pool(*without: str) -> _Form:
    """One that torch's call says as it is."""
    return {"ranks": _IMAGES, "symmetric_pads": True, "without": [*_IN_NO_POOL, "past_int32", *without]}


def _emulated_pool(*without: str) -> _Form:
    return {**_VALID, "without": ["past_int32", *without]}


_FORMS: dict[str, list[_Form]] = {
    "Conv": [_VALID, _direct()],
    "ConvTranspose": [_VALID, _direct("auto_pad", "output_shape")],
    **{
        op: [{**form, "ordinary_sizes": True} for form in (_VALID, _direct("auto_pad"))]
        for op in ("ComplexConv", "ComplexConvTranspose")
    },
    **{op: [{**_VALID, "ordinary_sizes": True}] for op in ("ConvTransposeWithDynamicPads", "ConvInteger")},
    **{op: [_VALID] for op in ("QLinearConv", "FusedConv", "NhwcConv", "NhwcFusedConv", "CausalConvWithState")},
    "MaxPool": [_emulated_pool("indices"), {**_pool(), "ranks": (2, 3)}, _MAX_POOL_1D],
    "AveragePool": [_emulated_pool("dilation", "count_exclude_pad"), _pool("dilation")],
    "LpPool": [_emulated_pool("dilation"), {**_pool("dilation", "pads"), "only": "adversarial"}],
    "TorchAvgPool": [_pool("dilation")],
    "IntegerMaxPool": [_pool()],
    **{op: [_VALID] for op in ("NhwcMaxPool", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "MaxUnpool")},
    "Im2Col": [{"symmetric_pads": True}],
    "Col2Im": [{**_VALID, "ranks": 2, "dtypes": FLOATS}, {"only": "adversarial", "ranks": 2, "symmetric_pads": True}],
    "Pad": [
        {"only": "valid", "without": "wide_pads"},
        {"only": "adversarial", "pad_modes": "constant", "without": "pad_axes"},
        {"only": "adversarial", "ranks": range(4), "without": ["pad_axes", "outer_pads"]},
    ],
    # Later opsets bring blocks and further types, and earlier ones have no axis to get wrong.
    "QuantizeLinear": [
        {"only": "valid", "dtypes": _BYTES, "opsets": range(10, 21)},
        {"only": "adversarial", "dtypes": _BYTES, "opsets": range(13, 21)},
    ],
    "DequantizeLinear": [{"only": "valid", "dtypes": [*_BYTES, "int32"], "opsets": range(10, 21)}],
    **{op: [{"only": "valid"}] for op in ("DynamicQuantizeLinear", "CenterCropPad", "UnfoldTensor")},
}


_VOLUMES_IN_WIDE_TYPES = [{"ranks": (1, 2)}, {"ranks": 3, "dtypes": DTYPES.keys() - {"float16", "bfloat16"}}]
ON_THE_CPU = Support(per_op=dict.fromkeys(("AveragePool", "LpPool", "TorchAvgPool"), _VOLUMES_IN_WIDE_TYPES))
"""avg_pool3d has no kernel for 16-bit floats there."""


def preferred(but: Collection[str] = ()) -> Support:
    """For the operators that have a translation, `but` for some."""
    ops = [op for op in TRANSLATIONS if op not in but]
    return Support(
        ops=ops,
        dtypes=DTYPES.keys() - LACKING_TYPES,
        rules=list(Rule),
        without=["short_lists", "malformed_lists", "foreign_names", "wrong_kernel_shape", "lowest_integers"],
        per_op={op: [{**form, "rules": TRANSLATIONS[op].rules} for form in _FORMS.get(op, [{}])] for op in ops},
    )
