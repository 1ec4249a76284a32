"""What one backend of a run is given: its own declaration and the user's, taken together."""

from dataclasses import dataclass
from typing import Any

from convfuzz.harness.adapter import Adapter
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.strategies.support import UNLIMITED, Support


@dataclass(frozen=True)
class Limits:
    """It is sent no case outside `strict`. `usual` is narrower by what its adapter prefers."""

    strict: Support = UNLIMITED
    usual: Support = UNLIMITED

    @staticmethod
    def of(adapter: Adapter, asked: Support) -> "Limits":
        """Of an adapter that has started. Raises `Unavailable` if the two declarations exclude each other."""
        own, given = adapter.supports.to_plain(), asked.to_plain()
        both = adapter.supports & asked
        for key, values in both.to_plain().items():
            if values == [] and key != "rules" and own.get(key) and given.get(key):
                mine, theirs = (", ".join(map(str, each[key])) for each in (own, given))
                raise Unavailable(f"it declares {key} = {mine}, and was asked for {theirs}")
        strict = both.or_else(adapter.assumes)
        return Limits(strict, strict & adapter.prefers)

    def to_plain(self) -> list[dict[str, Any]]:
        return [self.strict.to_plain(), self.usual.to_plain()]

    @staticmethod
    def restored(plain: list[dict[str, Any]]) -> "Limits":
        return Limits(*map(Support.restored, plain))
