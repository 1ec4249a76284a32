"""What a module's functions can be asked, as a declaration that follows from their signatures."""

from collections.abc import Iterator, Mapping, Sequence

from convfuzz.strategies.support import Support

from .calls import OPERATORS_OF, RULES
from .worker.signatures import SIGNATURES, Parameter

ASSUMED = Support(dtypes="float32", only="valid", finite=True, ordinary_sizes=True)

_NEVER = "chains", "gradients", "second_runs", "layouts", "empty", "unbatched", "auto_pad", "wide_pads"
_NEVER_BESIDE = {"output_padding": "output_shape", "return_indices": "storage_order", "norm_type": "unusual_norms"}
"""By an argument of torch's function, a feature that no call of it is to have."""
_NEEDING = {
    "bias": "bias",
    "stride": "strides",
    "padding": "pads",
    "dilation": "dilation",
    "groups": "groups",
    "output_padding": "output_padding",
    "ceil_mode": "ceil_mode",
    "count_include_pad": "count_exclude_pad",
    "return_indices": "indices",
    "value": "pad_value",
}
"""By argument, the feature that a function cannot be asked for without it."""


def support_of(functions: Mapping[str, Sequence[Parameter]]) -> Support:
    per_op: dict[str, list[Support]] = {}
    for name, parameters in functions.items():
        for op in OPERATORS_OF[name]:
            per_op.setdefault(op, []).extend(_forms(op, name, parameters))
    per_op = {op: forms for op, forms in per_op.items() if forms}
    return Support(ops=list(per_op), rules=RULES, without=_NEVER, per_op=per_op)


def _forms(op: str, name: str, parameters: Sequence[Parameter]) -> Iterator[Support]:
    takes = {each.argument for each in parameters}
    without = {feature for argument, feature in _NEEDING.items() if argument in SIGNATURES[name].keys() - takes}
    without |= {feature for argument, feature in _NEVER_BESIDE.items() if argument in SIGNATURES[name]}
    if name == "pad":
        yield Support(pad_modes="constant", without=without)
        if "mode" in takes:
            yield Support(ranks=(1, 2, 3), without={*without, "leading_pads"})
        return
    if op == "TorchAvgPool" and "divisor_override" not in takes:
        return
    if "strides" in without and SIGNATURES[name]["stride"] is None:
        without ^= {"strides", "pool_strides"}
    if any(each.one_number for each in parameters):
        without.add("unequal_axes")
    if "dilation" not in SIGNATURES[name]:
        without.add("dilation")
    yield Support(ranks=2 if name in ("unfold", "fold") else int(name[-2]), symmetric_pads=True, without=without)
