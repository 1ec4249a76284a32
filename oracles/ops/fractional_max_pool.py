"""torch's fractional max pools: windows of one size, whose uneven starts follow from a sample for each plane and axis.

With a = (size - kernel) / (windows - 1), window i starts at floor((i + sample) * a) - floor(sample * a). The last one
ends with the axis.
"""

from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.maxima import Maxima
from convfuzz.oracles.families.planes import DIMS_ATTR, TORCH_FLOATS, Planes, check_output_size, read_planes
from convfuzz.oracles.families.window import read_window
from convfuzz.oracles.model import Array, Rule, Shape, Zone
from convfuzz.oracles.numerics import Numbers
from convfuzz.oracles.numerics.regions import Regions
from convfuzz.oracles.schema import Attr, Family, Input, Operator

_DIMS = (2, 3)
_SAMPLE_OF_AXIS = {2: (1, 0), 3: (0, 1, 2)}
"""The CPU's kernels and CUDA's agree: the width's sample comes first in 2-D, and last in 3-D."""
_NEAR = 4 * 2.0**-24
"""A product takes three roundings to float32: that of the step, of the sum, and its own."""


def check(call: Call) -> Plan | None:
    planes = read_planes(call, _DIMS)
    window = read_window(call, call.attrs.get("kernel_shape"), (len(planes.image),) if planes else ())
    output = check_output_size(call, planes, _output_size(call, planes))
    if planes is None:
        return None
    _check_samples(call, planes)
    if window is None or output is None:
        return None
    kernel = window.kernel
    axes = zip(planes.image, kernel, output, strict=True)
    if not call.require(all(taps + count - 1 <= size for size, taps, count in axes), Rule.FRACTIONAL_FIT):
        return None
    shape = (*planes.lead, *output)

    def pooled(inputs: Inputs) -> tuple[Maxima, Array]:
        regions, doubtful = _regions(planes, kernel, output, inputs["samples"].values)
        return Maxima(call, regions, inputs["x"], shape), doubtful.reshape(shape)

    def compute(inputs: Inputs) -> Numbers:
        maxima, doubtful = pooled(inputs)
        return maxima.values().freed(doubtful)

    def indices(inputs: Inputs) -> Numbers:
        maxima, doubtful = pooled(inputs)
        return maxima.indices(prod(planes.image)).freed(doubtful)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        maxima, doubtful = pooled(inputs)
        in_plane = np.asarray(doubtful.any(axis=tuple(range(-len(output), 0)), keepdims=True))
        return {"x": maxima.gradient(dy, prod(map(min, kernel, output))).freed(in_plane)}

    return Plan(shape, compute, prod(shape) * prod(kernel), adjoint, indices)


def _output_size(call: Call, planes: Planes | None) -> Shape | None:
    sizes: Shape | None = call.attrs.get("output_size")
    ratio = call.attrs.get("output_ratio")
    if ratio is None:
        call.require(sizes is not None, Rule.ATTR_REQUIRED)
        return sizes
    if call.doubt(sizes is not None or not 0 < ratio < 1, Zone.RATIO_RANGE) or planes is None:
        return sizes
    return tuple(int(size * ratio) for size in planes.image)


def _check_samples(call: Call, planes: Planes) -> None:
    """torch takes more rows than the batch has, and reads the first ones."""
    shape, (batch, channels) = call.shape("samples"), (1, *planes.lead)[-2:]
    if shape is not None:
        call.require(shape[1:] == (channels, len(planes.image)) and shape[0] >= batch, Rule.SAMPLES_SHAPE)
    if (samples := call.data("samples")) is not None:
        with np.errstate(invalid="ignore"):
            values = samples.astype(np.float64)
        call.doubt(not ((values >= 0) & (values < 1)).all(), Zone.SAMPLE_RANGE)


def _regions(planes: Planes, kernel: Shape, output: Shape, samples: Array) -> tuple[Regions, Array]:
    """The windows, and as [planes, *output] those whose start is a matter of rounding."""
    dims = len(kernel)
    rows = samples.reshape(-1, dims)[: planes.rows]
    bounds, doubtful = [], np.zeros((planes.rows, *output), bool)
    for axis, (size, taps, count) in enumerate(zip(planes.image, kernel, output, strict=True)):
        starts, unsure = _starts(rows[:, _SAMPLE_OF_AXIS[dims][axis], None], size - taps, count)
        bounds.append((starts, starts + taps))
        doubtful |= unsure.reshape(planes.rows, *[count if other == axis else 1 for other in range(dims)])
    return Regions(planes.image, bounds), doubtful


def _starts(samples: Array, room: int, count: int) -> tuple[Array, Array]:
    """A kernel may work in the samples' own type, or in float32 or wider. A start is fixed where these all agree."""
    starts = np.full((len(samples), count), room, np.int64)
    unsure = np.zeros(starts.shape, bool)
    if count > 1:
        own, single, double = (_products(samples.astype(dtype), room, count) for dtype in (samples.dtype, "f4", "f8"))
        whole_step = float(np.float32(room / (count - 1))) * (count - 1) == room
        near = (np.abs(double - np.rint(double)) < _NEAR * double) & ~(whole_step & (single == double))
        starts[:, :-1] = np.minimum(_offsets(double), room)
        unsure[:, :-1] = near | near[:, :1] | (_offsets(own) != starts[:, :-1])
        unsure[:, 0] = False
    return starts, unsure


def _products(samples: Array, room: int, count: int) -> Array:
    """(i + sample) * a for all windows but the last, with each step rounded to the samples' type."""
    held = np.array([room, count - 1], np.float64).astype(samples.dtype)
    numbers = np.arange(count - 1, dtype=np.float64).astype(samples.dtype)
    products: Array = (numbers + samples) * (held[:1] / held[1:])
    return products.astype(np.float64)


def _offsets(products: Array) -> Array:
    offsets: Array = np.floor(products) - np.floor(products[:, :1])
    return offsets


FRACTIONAL_MAX_POOL = Operator(
    "FractionalMaxPool",
    check,
    family=Family.FRACTIONAL_POOL,
    domain="torch",
    opsets=(7,),
    takes=(Input("x", TORCH_FLOATS), Input("samples", "x")),
    attrs={
        "kernel_shape": Attr(tuple, required=True),
        "output_size": Attr(tuple),
        "output_ratio": Attr(float),
        **DIMS_ATTR,
    },
    indices_since=7,
    selects=True,
    differentiable=("x",),
    dims=_DIMS,
    minor=True,
)
