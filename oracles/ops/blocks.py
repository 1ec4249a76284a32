"""DepthToSpace and SpaceToDepth: move square blocks between the channels and the image."""

from dataclasses import replace

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.rearrange import rearrange
from convfuzz.oracles.model import Rule, Shape
from convfuzz.oracles.schema import CLASSIC_TYPES, Attr, Family, Input, Operator

_MODES = ("DCR", "CRD")


def read_block(call: Call) -> tuple[Shape, int] | None:
    """The input's shape and the block size, if both are usable."""
    x, block = call.shape("x"), call.attrs.get("blocksize")
    call.require(call.attrs.get("mode", "DCR") in _MODES, Rule.MODE_VALUE)
    ranked = x is not None and call.require(len(x) == 4, Rule.INPUT_RANK)
    sized = block is not None and call.require(block >= 1, Rule.BLOCKSIZE_POSITIVE)
    return (x, block) if x and block and ranked and sized else None


def check_depth_to_space(call: Call) -> Plan | None:
    if (found := read_block(call)) is None:
        return None
    (n, c, h, w), b = found
    if not call.require(c % b**2 == 0, Rule.BLOCKSIZE_DIVIDES):
        call.entail(b**2 >= 2**63, Rule.SIZE_OVERFLOW)
        return None
    c //= b**2
    if call.attrs.get("mode") == "CRD":
        return rearrange((n, c, h * b, w * b), (n, c, b, b, h, w), (0, 1, 4, 2, 5, 3))
    return rearrange((n, c, h * b, w * b), (n, b, b, c, h, w), (0, 3, 4, 1, 5, 2))


def check_space_to_depth(call: Call) -> Plan | None:
    if (found := read_block(call)) is None:
        return None
    (n, c, h, w), b = found
    if not call.require(h % b == w % b == 0, Rule.BLOCKSIZE_DIVIDES):
        call.entail(c * b**2 >= 2**63, Rule.SIZE_OVERFLOW)
        return None
    order = (0, 1, 3, 5, 2, 4) if call.attrs.get("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    return rearrange((n, c * b**2, h // b, w // b), (n, c, h // b, b, w // b, b), order)


DEPTH_TO_SPACE = Operator(
    "DepthToSpace",
    check_depth_to_space,
    family=Family.REARRANGE,
    opsets=(7, 11, 13, 28),
    takes=(Input("x", {7: CLASSIC_TYPES, 13: ("bfloat16",)}),),
    attrs={"blocksize": Attr(int, required=True), "mode": Attr(str, since=11)},
    moves=True,
    differentiable=("x",),
    linear=True,
    modes=_MODES,
    block_powers={1: 2},
)
SPACE_TO_DEPTH = replace(
    DEPTH_TO_SPACE,
    name="SpaceToDepth",
    check=check_space_to_depth,
    opsets=(7, 13, 28),
    attrs={"blocksize": Attr(int, required=True), "mode": Attr(str, since=28)},
    block_powers={2: 1, 3: 1},
)
