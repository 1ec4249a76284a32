"""The conditions under which a defect shows, stated over the features of a case."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from .formats.schema import Integer, TupleOf


class Measured(Protocol):
    def get(self, name: str, /) -> int | str | None: ...


@dataclass(frozen=True)
class Condition:
    """A feature is one of `among`, or else lies from `least` to `most`. A case without the feature does not meet it."""

    feature: str
    least: Integer | None = None
    most: Integer | None = None
    among: TupleOf[str] = ()

    def holds(self, features: Measured) -> bool:
        value = features.get(self.feature)
        if self.among or not isinstance(value, int):
            return value in self.among
        return (self.least is None or value >= self.least) and (self.most is None or value <= self.most)


def all_hold(conditions: Iterable[Condition], features: Measured) -> bool:
    return all(condition.holds(features) for condition in conditions)
