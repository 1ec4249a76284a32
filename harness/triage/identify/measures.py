"""A case in the cures' terms. A cure of a node goes by its operator and its own name, as in "Conv dilation"."""

from collections.abc import Iterator

from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles.model import Case, Invalid, Unspecified, Zone
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family

from .cures import Cure, Value, cures_of

GREY_ZONE = "grey zone"
"""No cure has this name. Its value says why the case is unspecified."""

SIZES = (" batch", " channels", " filters", " extent")
"""How the names of the cures end that lower a size of the data."""

_ZONES = {zone.value: zone.name for zone in Zone}
"""An operator's own reason has no name but itself."""
_OF_THE_DATA = frozenset({"x layout", "constant x", "dtype", "axes", "batch", "channels", "extent"})


class Measures:
    """They are worked out as they are asked for."""

    def __init__(self, judged: JudgedCase) -> None:
        self.judged = judged
        self._views = {view.label: view for view in judged.node_views}
        self._values: dict[str, Value | None] = {}

    def get(self, name: str, /) -> Value | None:
        if name == GREY_ZONE:
            verdict = self.judged.verdict
            return _ZONES.get(verdict.reason, verdict.reason) if isinstance(verdict, Unspecified) else None
        if name not in self._values:
            found = self.find(name)
            self._values[name] = found[0].measure(found[1]) if found else None
        return self._values[name]

    def find(self, name: str) -> tuple[Cure, NodeView] | None:
        label, _, own = name.partition(" ")
        view = self._views.get(label)
        if view is None:
            view, own = main_view(self.judged), name
        cure = cures_of(view.operator).get(own)
        return (cure, view) if cure and cure.is_global == (own == name) else None

    def changed(self, name: str, value: Value) -> Iterator[Case]:
        if found := self.find(name):
            yield from found[0].candidates(found[1], value)

    def cures(self) -> dict[str, Cure]:
        """Those that the case can be measured by, in order. The data's sizes count once, at the main node."""
        main = main_view(self.judged)
        cures = {}
        for view in main, *(each for each in self._views.values() if each is not main):
            for own, cure in cures_of(view.operator).items():
                if view is main or not (cure.is_global or own in _OF_THE_DATA):
                    cures[own if cure.is_global else f"{view.label} {own}"] = cure
        measured = [(name, cure) for name, cure in cures.items() if self.get(name) is not None]
        return dict(sorted(measured, key=lambda entry: entry[1].is_size))


def main_view(judged: JudgedCase) -> NodeView:
    """The node at fault in an invalid case. Otherwise the one that does the work, which others are fused into."""
    views = judged.node_views
    if isinstance(judged.verdict, Invalid):
        return views[judged.verdict.node]
    return min(views, key=lambda view: (not view.windowed, view.operator.family is Family.QUANTISATION))
