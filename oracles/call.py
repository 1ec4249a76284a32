"""One node as its operator sees it, and what the operator says of it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from .forks import Forks
from .model import INTEGERS, Arithmetic, Array, Convention, Rule, Shape, Zone
from .numerics import FORMATS, Format, Numbers

Inputs = Mapping[str, Numbers]
T = TypeVar("T")


class Operand(NamedTuple):
    """What is known of a tensor before any arithmetic. Only the case's own tensors have `data`."""

    dtype: str | None = None
    shape: Shape | None = None
    data: Array | None = None


class Plan(NamedTuple):
    """A node's output shape, and how to compute it from its inputs by role. Only a valid case is computed.

    `compute` gives None where it cannot fix the values. `cost` is the number of scratch elements that it needs.
    `adjoint` takes the output's gradient too, and gives the inputs' by role. `indices` is MaxPool's second output.
    `further` has a plan for each output that the operator `also_gives`.
    """

    shape: Shape
    compute: Callable[[Inputs], Numbers | None] | None = None
    cost: int = 0
    adjoint: Callable[[Inputs, Numbers], Inputs] | None = None
    indices: Callable[[Inputs], Numbers] | None = None
    further: "tuple[Plan, ...]" = ()


_ABSENT = Operand()


class Call:
    """An input that is missing, or whose node failed, has no shape; each check goes on with the rules that remain."""

    __slots__ = (
        "admitted",
        "arithmetic",
        "attrs",
        "consequences",
        "faults",
        "fill",
        "forks",
        "inputs",
        "opset",
        "result",
        "zones",
    )

    def __init__(self, attrs: Mapping[str, Any], opset: int, arithmetic: Arithmetic) -> None:
        self.attrs = attrs
        self.opset = opset
        self.arithmetic = arithmetic
        self.inputs: dict[str, Operand] = {}
        self.faults: list[Rule] = []
        self.consequences: list[Rule] = []
        self.zones: list[str] = []
        self.admitted: list[str] = []
        """Those of the `zones` that leave the plan as a defensible answer. Any other leaves the result open."""
        self.forks: Forks | None = None
        """None in the pass that decides the verdict, which takes the first option of each choice."""
        self.result: str | None = None
        """The output's type, which is the first input's unless the operator changes it."""
        self.fill: Array | None = None
        """The value that a data-movement operator adds to its input's."""

    def require(self, holds: bool, rule: Rule, *consequences: Rule) -> bool:
        """`consequences` are rules that the same fault breaks too, so that a rejection may name them instead."""
        if not holds:
            self.faults.append(rule)
            self.consequences += consequences
        return holds

    def entail(self, applies: bool, rule: Rule) -> None:
        """Note a consequence that a fault has only sometimes."""
        if applies:
            self.consequences.append(rule)

    def doubt(self, applies: bool, zone: str) -> bool:
        """A backend may refuse the case, or give any result. `zone` is a Zone, or an operator's own reason."""
        if applies:
            self.zones.append(zone)
        return applies

    def admit(self, applies: bool, zone: str) -> bool:
        """A backend may refuse the case, but may give no other result than the plan's."""
        if applies:
            self.admitted.append(zone)
        return self.doubt(applies, zone)

    def choose(self, zone: str, options: Mapping[Convention, T]) -> T:
        """Unless the options are all equal, a backend may refuse the case, or follow any one of them."""
        distinct: list[Convention] = []
        for convention, option in options.items():
            if all(option != options[earlier] for earlier in distinct):
                distinct.append(convention)
        if not self.admit(len(distinct) > 1, zone) or self.forks is None:
            return options[distinct[0]]
        documented = [convention for convention in options if convention in self.arithmetic.conventions]
        return options[self.forks.take(documented or distinct)]

    def shape(self, role: str) -> Shape | None:
        return self.inputs.get(role, _ABSENT).shape

    def dtype(self, role: str) -> str | None:
        return self.inputs.get(role, _ABSENT).dtype

    def data(self, role: str) -> Array | None:
        """The values of an input that the rules depend on."""
        operand = self.inputs.get(role)
        if operand is None or self.doubt(operand.data is None, Zone.COMPUTED_PARAMETER):
            return None
        return operand.data

    def integers(self, role: str) -> tuple[int, ...] | None:
        data = self.data(role)
        return tuple(data.ravel().tolist()) if data is not None and self.dtype(role) in INTEGERS else None

    @property
    def form(self) -> Format:
        """The format of a floating-point output."""
        return FORMATS[self.result or ""]
