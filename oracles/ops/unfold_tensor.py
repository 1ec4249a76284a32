"""UnfoldTensor: onnxruntime's form of torch's Tensor.unfold."""

from dataclasses import replace

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.stages import restated
from convfuzz.oracles.model import Zone
from convfuzz.oracles.schema import CLASSIC_TYPES, Attr, Input

from .tensor_unfold import TENSOR_UNFOLD


def check(call: Call) -> Plan | None:
    # torch takes both, and this operator's text mentions neither.
    if call.doubt(call.shape("x") == (), Zone.VENDOR_SHAPE):
        return None
    call.admit(call.attrs.get("size") == 0, Zone.EMPTY_OUTPUT)
    attrs = {**call.attrs, "axis": call.attrs.get("dim", -1)}
    return TENSOR_UNFOLD.check(restated(call, attrs, call.opset, call.inputs))


UNFOLD_TENSOR = replace(
    TENSOR_UNFOLD,
    name="UnfoldTensor",
    check=check,
    domain="com.microsoft",
    takes=(Input("x", {7: (*CLASSIC_TYPES, "bfloat16")}),),
    attrs={"dim": Attr(int), "size": Attr(int, required=True), "step": Attr(int)},
)
