"""torch's adaptive pools: the mean or the maximum of windows that share the input out between `output_size` results."""

from math import prod
from typing import NamedTuple

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.maxima import Maxima
from convfuzz.oracles.families.planes import ANY_DIMS, DIMS_ATTR, TORCH_FLOATS, Planes, check_output_size, read_planes
from convfuzz.oracles.model import Array, Shape
from convfuzz.oracles.numerics import FORMATS, OUTSIDE, Numbers, times, total
from convfuzz.oracles.numerics.regions import Regions, adaptive_regions
from convfuzz.oracles.schema import Attr, Family, Input, Operator

_DIVISION = 3
"""A kernel may divide by each axis's length in turn, or round the divisor and its reciprocal and multiply."""
_ATTRS = {"output_size": Attr(tuple, required=True), **DIMS_ATTR}


class _Pool(NamedTuple):
    planes: Planes
    output: Shape

    @property
    def shape(self) -> Shape:
        return *self.planes.lead, *self.output

    @property
    def cost(self) -> int:
        """A window is at most two elements longer than its share."""
        cells = prod(size + 2 * count for size, count in zip(self.planes.image, self.output, strict=True))
        return max(self.planes.rows, 1) * cells

    @property
    def overlap(self) -> int:
        """The most windows that hold one element."""
        axes = zip(self.planes.image, self.output, strict=True)
        return prod(min(-(-count // size) + 1, count) if size % count else 1 for size, count in axes)

    def regions(self) -> Regions:
        return adaptive_regions(self.planes.image, self.output)


def _check_pool(call: Call) -> _Pool | None:
    planes = read_planes(call, ANY_DIMS)
    output = check_output_size(call, planes, call.attrs.get("output_size"))
    return None if planes is None or output is None else _Pool(planes, output)


def check_average(call: Call) -> Plan | None:
    pool = _check_pool(call)
    if pool is None:
        return None

    def divided(numbers: Numbers, regions: Regions) -> Numbers:
        reciprocals = Numbers(1 / (regions.table < OUTSIDE).sum(axis=0).reshape(pool.output))
        return times(numbers, reciprocals, call.form, roundings=_DIVISION)

    def compute(inputs: Inputs) -> Numbers:
        regions = pool.regions()
        count = len(regions.table)

        def add_up(x: Array) -> Array:
            sums: Array = regions.gather(x).sum(axis=1)
            return sums.reshape(pool.shape)

        # The sum is never stored, so it need not fit in a narrow type. A wrong bound loses a whole row of a window.
        longest = max(-(-size // windows) for size, windows in zip(pool.planes.image, pool.output, strict=True))
        wide = FORMATS["float32"] if call.form.is_narrow else call.form
        return divided(total(add_up, inputs["x"], wide, count=count, stores=0, parts=longest), regions)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        regions = pool.regions()

        def add_up(shares: Array) -> Array:
            return regions.spread(shares).reshape(inputs["x"].values.shape)

        shares, stores = divided(dy._replace(terms=None), regions), call.arithmetic.overlap_stores(pool.overlap)
        return {"x": total(add_up, shares, call.form, count=pool.overlap, stores=stores)}

    return Plan(pool.shape, compute, pool.cost, adjoint)


def check_maximum(call: Call) -> Plan | None:
    pool = _check_pool(call)
    if pool is None:
        return None

    def maxima(inputs: Inputs) -> Maxima:
        return Maxima(call, pool.regions(), inputs["x"], pool.shape)

    return Plan(
        pool.shape,
        lambda inputs: maxima(inputs).values(),
        pool.cost,
        lambda inputs, dy: {"x": maxima(inputs).gradient(dy, pool.overlap)},
        lambda inputs: maxima(inputs).indices(prod(pool.planes.image)),
    )


ADAPTIVE_AVG_POOL = Operator(
    "AdaptiveAvgPool",
    check_average,
    family=Family.ADAPTIVE_POOL,
    domain="torch",
    opsets=(7,),
    takes=(Input("x", TORCH_FLOATS),),
    attrs=_ATTRS,
    differentiable=("x",),
    linear=True,
    dims=ANY_DIMS,
    minor=True,
)

ADAPTIVE_MAX_POOL = Operator(
    "AdaptiveMaxPool",
    check_maximum,
    family=Family.ADAPTIVE_POOL,
    domain="torch",
    opsets=(7,),
    takes=(Input("x", TORCH_FLOATS),),
    attrs=_ATTRS,
    indices_since=7,
    selects=True,
    differentiable=("x",),
    dims=ANY_DIMS,
    minor=True,
)
