"""A cure: how much of one thing a node has, how to change that, and the words for it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from convfuzz.oracles.model import Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.strategies.edits.channel_order import needs_turning, turned_back, upright
from convfuzz.strategies.edits.editing import Impossible

Value = int | str

LAYOUTS = ("channels_last", "strided", "offset")
_MOVING_VALUES = ("scale axis", "scale rank", "axis", "block_size")


@dataclass(frozen=True)
class Cure:
    """`measure` says how much of the thing a node has, or which sort; `apply` changes that. `plain` is none of it.

    `given` names the thing in a title, and `without` names its absence; `{}` stands for an amount or a sort.
    """

    name: str
    measure: Callable[[NodeView], Value | None]
    apply: Callable[[NodeView, Any], Iterable[Case]]
    plain: Value
    given: str
    without: str
    workaround: str = ""
    """How a user gets the same result without the thing, if that can be done."""
    sorts: Sequence[str] = ()
    """The other sorts of the thing, which are tried too."""
    grows: bool = False
    """More of it is tried too, since a fast path may need little of it."""
    is_size: bool = False
    """Most defects need some of it merely to show."""
    is_global: bool = False
    """It belongs to the case, and not to one node."""

    def keeps_values(self, value: Value | None) -> bool:
        """Whether the same values still meet in the same sums."""
        if self.name == "dtype":
            return "float" in str(value)
        return not (self.grows or self.name in _MOVING_VALUES or self.name.endswith("zero_point input"))

    def candidates(self, view: NodeView, value: Value) -> Iterator[Case]:
        try:
            if needs_turning(view) and self.name != "channels_last":
                yield from turned_back(view, self.apply(upright(view), value))
            else:
                yield from self.apply(view, value)
        except Impossible:
            return

    def applies(self, value: Value | None) -> bool:
        if isinstance(value, int) and isinstance(self.plain, int):
            return value > self.plain
        return value not in (None, self.plain)
