"""onnxruntime's 8-bit pools: NhwcMaxPool, and the average pools that dequantise, pool in float32 and quantise."""

from dataclasses import replace
from functools import partial

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.pooling import POOL_ATTRS
from convfuzz.oracles.families.stages import Check, Stages, restated, with_channels_last
from convfuzz.oracles.schema import Attr, Family, Input, Operator, Types

from .average_pool import AVERAGE_POOL
from .dequantize_linear import DEQUANTIZE_LINEAR
from .global_pools import GLOBAL_AVERAGE_POOL
from .max_pool import MAX_POOL
from .quantize_linear import QUANTIZE_LINEAR

_TEXT = 10
"""The opset whose text these schemas repeat. It also has no scale per axis."""


def _check_max(call: Call) -> Plan | None:
    return MAX_POOL.check(restated(call, call.attrs, _TEXT, call.inputs))


def _check_average(pool: Check, call: Call) -> Plan | None:
    def check(upright: Call) -> Plan | None:
        stages = Stages(upright).then(DEQUANTIZE_LINEAR.check, {}, _TEXT, scale="x_scale", zero_point="x_zero_point")
        stages.then(partial(_in_float32, pool), call.attrs, _TEXT)
        return stages.then(QUANTIZE_LINEAR.check, {}, _TEXT, scale="y_scale", zero_point="y_zero_point").plan()

    return with_channels_last(check, ("x",), call) if call.attrs.get("channels_last") else check(call)


def _in_float32(pool: Check, call: Call) -> Plan | None:
    call.result = "float32"
    return pool(call)


def _takes(*, optional: bool) -> tuple[Input, ...]:
    pairs = [(Input(f"{side}_scale", {7: ("float32",)}), Input(f"{side}_zero_point", "x", optional)) for side in "xy"]
    return Input("x", _BYTES), *pairs[0], *pairs[1]


_BYTES: Types = {7: ("uint8", "int8")}
_WINDOW = {**POOL_ATTRS, "ceil_mode": Attr(bool)}

NHWC_MAX_POOL = Operator(
    "NhwcMaxPool",
    partial(with_channels_last, _check_max, ("x",)),
    family=Family.POOL,
    domain="com.microsoft",
    opsets=(7,),
    takes=(Input("x", _BYTES),),
    attrs={**_WINDOW, "dilations": Attr(tuple)},
    channels_last=("x",),
    extends="MaxPool",
    minor=True,
)
QLINEAR_AVERAGE_POOL = replace(
    NHWC_MAX_POOL,
    name="QLinearAveragePool",
    check=partial(_check_average, AVERAGE_POOL.check),
    takes=_takes(optional=True),
    attrs={**_WINDOW, "count_include_pad": Attr(bool), "channels_last": Attr(bool)},
    output_scale="y_scale",
    extends="",
)
QLINEAR_GLOBAL_AVERAGE_POOL = replace(
    QLINEAR_AVERAGE_POOL,
    name="QLinearGlobalAveragePool",
    check=partial(_check_average, GLOBAL_AVERAGE_POOL.check),
    takes=_takes(optional=False),
    attrs={"channels_last": Attr(bool)},
    whole_image=True,
)
