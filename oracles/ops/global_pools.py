"""GlobalAveragePool, GlobalMaxPool and GlobalLpPool: the pool of one window that is the whole image."""

from dataclasses import replace
from functools import partial

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.stages import Check, restated
from convfuzz.oracles.model import Rule, Zone
from convfuzz.oracles.schema import NEWEST_OPSET, WINDOW_TYPES, Attr, Family, Input, Operator

from .average_pool import AVERAGE_POOL
from .lp_pool import LP_POOL
from .max_pool import MAX_POOL


def check_global(pool: Check, call: Call) -> Plan | None:
    x = call.shape("x")
    if x is None or not call.require(len(x) >= 2, Rule.INPUT_RANK):
        return None
    if call.doubt(len(x) == 2, Zone.NO_SPATIAL_AXIS):
        return Plan(x)
    # An empty axis still gives one element, as a window over nothing but padding does.
    pads = (*(int(size == 0) for size in x[2:]), *[0] * len(x[2:]))
    window = {"kernel_shape": tuple(size or 1 for size in x[2:]), "pads": pads}
    return pool(restated(call, {**call.attrs, **window}, NEWEST_OPSET, call.inputs))


GLOBAL_AVERAGE_POOL = Operator(
    "GlobalAveragePool",
    partial(check_global, AVERAGE_POOL.check),
    family=Family.POOL,
    opsets=(7, 22),
    takes=(Input("x", WINDOW_TYPES),),
    differentiable=("x",),
    linear=True,
    whole_image=True,
    minor=True,
)
GLOBAL_MAX_POOL = replace(
    GLOBAL_AVERAGE_POOL, name="GlobalMaxPool", check=partial(check_global, MAX_POOL.check), linear=False, selects=True
)
GLOBAL_LP_POOL = replace(
    GLOBAL_MAX_POOL,
    name="GlobalLpPool",
    check=partial(check_global, LP_POOL.check),
    attrs={"p": Attr(int)},
    exponent="p",
    selects=False,
)
