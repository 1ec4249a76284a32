"""An operator: its traits, and the inputs, types and attributes that it takes at each opset."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from functools import cache, cached_property
from typing import NamedTuple

from .call import Call, Operand, Plan
from .model import FLOATS, INTEGERS, Node, Rule, Zone

OLDEST_OPSET = 7
NEWEST_OPSET = 29

Types = Mapping[int, tuple[str, ...]]
"""The types that each opset added."""

IEEE_FLOATS = ("float32", "float64", "float16")
FLOAT8 = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
CLASSIC_TYPES = (*IEEE_FLOATS, *INTEGERS, "bool")
WINDOW_TYPES: Types = {7: IEEE_FLOATS, 22: ("bfloat16",)}
NEWER_TYPES: Types = {23: ("float4_e2m1fn",), 24: ("float8_e8m0fnu",), 25: ("int2", "uint2")}
TORCH_TYPES: Types = {7: (*FLOATS, "bool")}
INT64: Types = {7: ("int64",)}


def types_at(types: Types, opset: int) -> tuple[str, ...]:
    return tuple(name for since, names in types.items() if since <= opset for name in names)


class Input(NamedTuple):
    """`types` may be the role of an earlier input, whose type this one must share.

    An input whose declaration changed is listed once for each range of opsets.
    """

    role: str
    types: Types | str
    optional: bool = False
    since: int = OLDEST_OPSET
    until: int = NEWEST_OPSET


class Attr(NamedTuple):
    """`kind` is int, float, str, tuple (of integers), Floats or bool (an integer that is 0 or 1)."""

    kind: type
    required: bool = False
    since: int = OLDEST_OPSET
    until: int = NEWEST_OPSET


class Signature(NamedTuple):
    inputs: tuple[Input, ...]
    allowed: Mapping[str, frozenset[str]]
    attrs: Mapping[str, type]
    required: tuple[str, ...]


class Output(NamedTuple):
    """What can be said of the output even where the node is invalid."""

    like: str | None = "x"
    """The input whose type it has."""
    dtype: str | None = None
    """Its type where there is no such input."""
    rank: int | None = None
    """Its rank, if that is fixed."""
    sizes: str | None = None
    """The input that lists its sizes: the spatial ones, if the operator is windowed."""


class Family(StrEnum):
    """Operators that runtimes build from the same kernels."""

    CONVOLUTION = "convolution"
    DEFORMABLE_CONVOLUTION = "deformable convolution"
    CAUSAL_CONVOLUTION = "causal convolution"
    POOL = "pool"
    ADAPTIVE_POOL = "adaptive pool"
    FRACTIONAL_POOL = "fractional pool"
    MAX_UNPOOL = "max unpool"
    COLUMNS = "columns"
    SLICES = "slices"
    PAD = "pad"
    CROP = "crop"
    REARRANGE = "rearrange"
    QUANTISATION = "quantisation"
    ELEMENTWISE = "elementwise"
    OTHER = "other"


_WINDOWED = (
    *(Family.CONVOLUTION, Family.DEFORMABLE_CONVOLUTION, Family.CAUSAL_CONVOLUTION),
    *(Family.POOL, Family.MAX_UNPOOL, Family.COLUMNS),
)


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """Whatever the engine knows of an operator, it reads here. `opsets` are those at which it changed."""

    name: str
    check: Callable[[Call], Plan | None]
    _: KW_ONLY
    family: Family
    opsets: tuple[int, ...]
    takes: tuple[Input, ...]
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    gives: Output = field(default_factory=Output)
    domain: str = ""
    indices_since: int | None = None
    """The opset from which it has a second output."""
    also_gives: Mapping[str, Output] = field(default_factory=dict)
    """By role, the outputs after the first that every node of it has."""
    channels_last: tuple[str, ...] = ()
    """The inputs that have their channels on the last axis, as the result has. An attribute of that name may decide."""
    whole_image: bool = False
    """Its one window is the whole image."""
    controls: tuple[str, ...] = ()
    """The inputs whose values decide the output's shape, as attributes would."""
    differentiable: tuple[str, ...] = ()
    """The inputs that get a gradient."""
    linear: bool = False
    """It is linear in its first input, given no bias or fill value."""
    selects: bool = False
    """Each output is the maximum of some inputs of its plane, and they alone get its gradient."""
    moves: bool = False
    """Its output holds only inputs and a fill value."""
    reshapes: bool = False
    """It keeps the elements in their order, so runtimes need no kernel for it."""
    transposed: bool = False
    """Each input element spreads over a window of the output."""
    spatial_rank: int | None = None
    """Its windows slide over just this many last axes, and its batch axis is optional."""
    dims: tuple[int, ...] = ()
    """The numbers of spatial axes for which torch has a function. `dims_of` gives a node's; its batch is optional."""
    extends: str = ""
    """The ONNX operator that it is, but for its further types, inputs and attributes, and the order of its axes."""
    complex: bool = False
    """Its inputs are the real and imaginary parts of complex tensors."""
    exponent: str = ""
    """It is a root of a sum of powers, whose exponent is this attribute, or else 2."""
    minor: bool = False
    """Few networks spend time in it, so the search turns to its kernels only when the others have had their cases."""
    follower: bool = False
    """It is tested only behind another operator, into which optimisers fold it."""
    activates: bool = False
    """It is an activation, and so runs where Relu would."""
    variadic: bool = False
    """It takes any number of like inputs, of which the oracle reads as many as `takes` lists."""
    commutative: bool = False
    """Its two inputs broadcast, and may change places."""
    quantises: bool = False
    """It rounds real numbers to codes, so the least difference in its input can move the output by one."""
    output_scale: str | None = None
    """The input by which the result is divided before it is rounded."""
    modes: tuple[str, ...] = ()
    """The values of its `mode` attribute at the newest opset, from the default to the least plain."""
    block_powers: Mapping[int, int] = field(default_factory=dict)
    """By axis of the first input, the power of `blocksize` that must divide its size."""

    def __repr__(self) -> str:
        return f"Operator({self.name!r}, domain={self.domain!r})"

    @property
    def has_backward_kernel(self) -> bool:
        return bool(self.differentiable) and not self.reshapes

    def last_channels(self, attrs: Mapping[str, object]) -> tuple[str, ...]:
        """The inputs of a node whose channels come last."""
        return self.channels_last if attrs.get("channels_last", "channels_last" not in self.attrs) else ()

    @property
    def dequantises(self) -> bool:
        return self.family is Family.QUANTISATION and not self.quantises

    @property
    def windowed(self) -> bool:
        return self.family in _WINDOWED or bool(self.dims)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The inputs' roles, in order."""
        return tuple(dict.fromkeys(entry.role for entry in self.takes))

    def dtypes(self, opset: int) -> tuple[str, ...]:
        """The types that the first input may have; none before the operator existed."""
        types = self.takes[0].types
        return () if isinstance(types, str) or opset < self.opsets[0] else types_at(types, opset)

    def attributes(self, opset: int) -> tuple[str, ...]:
        return tuple(signature(self, min(opset, NEWEST_OPSET)).attrs)


def dims_of(attrs: Mapping[str, object], rank: int, supported: tuple[int, ...]) -> int:
    """The attribute `dims`, or else what a batch and channels leave of the input's rank, as far as torch goes."""
    given = attrs.get("dims")
    return given if isinstance(given, int) else min(max(rank - 2, supported[0]), supported[-1])


@cache
def signature(operator: Operator, opset: int) -> Signature:
    inputs = tuple(entry for entry in operator.takes if entry.since <= opset <= entry.until)
    allowed = {e.role: frozenset(types_at(e.types, opset)) for e in inputs if not isinstance(e.types, str)}
    attrs = {name: attr for name, attr in operator.attrs.items() if attr.since <= opset <= attr.until}
    required = tuple(name for name, attr in attrs.items() if attr.required)
    return Signature(inputs, allowed, {name: attr.kind for name, attr in attrs.items()}, required)


def bind(call: Call, operator: Operator, node: Node, known: Mapping[str, Operand]) -> bool:
    """Give `call` its inputs and check what the schema alone decides. False if the node cannot be read at all."""
    inputs, allowed, attrs, required = signature(operator, call.opset)
    names = node.inputs
    complete = not any(names[len(inputs) :])
    given = call.inputs
    for entry, name in zip(inputs, names + ("",) * len(inputs), strict=False):
        if not name:
            complete = complete and entry.optional
        elif name in known:
            given[entry.role] = known[name]
        else:
            call.zones.append(Zone.WIRING)
    if operator.variadic and names and call.doubt(len(names) > len(inputs) or not all(names), Zone.OPERAND_SHAPE):
        return False
    call.require(complete, Rule.INPUT_COUNT)
    most = 2 if operator.indices_since and operator.indices_since <= call.opset else 1
    least = 1 + len(operator.also_gives)
    has_outputs = least <= len(node.outputs) <= max(least, most) and all(node.outputs[:least])
    if not has_outputs or (complete and len(names) > len(inputs)):
        call.zones.append(Zone.WIRING)
    for name, value in node.attrs.items():
        if name not in attrs:
            call.zones.append(Zone.UNKNOWN_ATTRIBUTE)
        elif not _is_a(attrs[name], value):
            call.zones.append(Zone.ATTRIBUTE_TYPE)
        elif attrs[name] is bool and value not in (0, 1):
            call.zones.append(Zone.FLAG_VALUE)
    if call.zones:
        return False

    for name in required:
        call.require(name in node.attrs, Rule.ATTR_REQUIRED)
    for role, types, _, _, _ in inputs:
        if role not in given or (dtype := given[role].dtype) is None:
            continue
        if isinstance(types, str):
            if call.dtype(types) not in (dtype, None):
                call.faults.append(Rule.DTYPE_MATCH)
        elif dtype not in allowed[role]:
            call.faults.append(Rule.DTYPE_ALLOWED)
    gives = operator.gives
    call.result = call.dtype(gives.like) if gives.like in given else gives.dtype
    return True


def _is_a(kind: type, value: object) -> bool:
    if kind is tuple:
        return isinstance(value, tuple) and all(map(_is_int64, value))
    if kind is int or kind is bool:
        return _is_int64(value)
    return isinstance(value, kind)


def _is_int64(value: object) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63
