"""The places at which a case can be read in several ways. The oracle goes through it once for each way."""

from collections.abc import Iterator

from .model import Convention


class Forks:
    """One pass. It takes the branches that `route` lists, and after those always the first."""

    __slots__ = ("_route", "_widths", "conventions")

    def __init__(self, route: tuple[int, ...] = ()) -> None:
        self._route = route
        self._widths: list[int] = []
        self.conventions: list[Convention] = []

    def take(self, branches: list[Convention]) -> Convention:
        depth = len(self._widths)
        taken = branches[self._route[depth] if depth < len(self._route) else 0]
        self._widths.append(len(branches))
        self.conventions.append(taken)
        return taken

    def untaken(self) -> Iterator["Forks"]:
        """The passes that leave this one somewhere beyond its route."""
        for depth in range(len(self._route), len(self._widths)):
            shared = self._route + (0,) * (depth - len(self._route))
            for branch in range(1, self._widths[depth]):
                yield Forks((*shared, branch))
