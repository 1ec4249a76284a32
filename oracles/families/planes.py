"""What torch's own pools share: a function for each number of spatial axes, and a batch axis that may be absent."""

from math import prod
from typing import NamedTuple

from convfuzz.oracles.call import Call
from convfuzz.oracles.model import FLOATS, Rule, Shape, Zone
from convfuzz.oracles.schema import Attr, Types, dims_of

TORCH_FLOATS: Types = {7: tuple(FLOATS)}
ANY_DIMS = (1, 2, 3)
DIMS_ATTR = {"dims": Attr(int)}


class Planes(NamedTuple):
    """`lead` is the batch and the channels, or the channels alone."""

    lead: Shape
    image: Shape

    @property
    def rows(self) -> int:
        return prod(self.lead)


def read_planes(call: Call, supported: tuple[int, ...]) -> Planes | None:
    x = call.shape("x")
    if x is None:
        return None
    dims = dims_of(call.attrs, len(x), supported)
    if call.doubt(dims not in supported, Zone.NO_SUCH_FUNCTION):
        return None
    if not call.require(len(x) - dims in (1, 2), Rule.INPUT_RANK, Rule.ATTR_LENGTH):
        return None
    call.admit(x[-dims - 1] == 0, Zone.EMPTY_AXIS)
    call.doubt(0 in x[-dims:], Zone.EMPTY_AXIS)
    return Planes(x[:-dims], x[-dims:])


def check_output_size(call: Call, planes: Planes | None, sizes: Shape | None) -> Shape | None:
    """The output's spatial sizes as the caller asks for them, if they make a shape."""
    if sizes is None:
        return None
    # A message may blame the argument as well as the size.
    sound = call.require(min(sizes, default=0) >= 0, Rule.OUTPUT_NEGATIVE, Rule.OUTPUT_SHAPE_NONNEGATIVE)
    if planes is None or not call.require(len(sizes) == len(planes.image), Rule.ATTR_LENGTH, Rule.INPUT_RANK):
        return None
    call.admit(sound and 0 in sizes, Zone.EMPTY_OUTPUT)
    return sizes if sound else None
