"""How the generated cases of a run are shared between backends that support different things.

A backend that runs alone gets cases that are drawn within its limits. Beside others, a case that it does not take
costs it nothing and serves another. So cases are then drawn within the widest declaration, and each backend runs
those that it takes. One that takes few of them gets more that are drawn for it.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from convfuzz.harness.errors import NothingSupported
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.execution.limits import Limits
from convfuzz.harness.options.parsing import Options
from convfuzz.oracles.model import Case
from convfuzz.reports.record import LeftOut
from convfuzz.reports.text import listed
from convfuzz.strategies.batches import draw_batch, draw_layers
from convfuzz.strategies.catalog import GRAPHS, Chain
from convfuzz.strategies.support import UNLIMITED, Support
from convfuzz.strategies.support.wording import left_out_by
from convfuzz.strategies.sweeps import SweepPlan, sweep_of
from convfuzz.strategies.within import obstacles, takes

_LEAST_SHARE = 0.5
"""Of a batch, that each backend gets."""
_SAMPLE = 64
_NAMED = 4


class Sharing:
    def __init__(self, options: Options, limits: Mapping[str, Limits]) -> None:
        self._options, self._limits = options, limits

    @cached_property
    def aims(self) -> dict[str, Support]:
        """By backend, where its cases are drawn. What its adapter prefers yields if that leaves nothing to draw."""
        if self._options.bounds:  # A sweep is exhaustive, so it follows no mere preference.
            return {spec: each.strict for spec, each in self._limits.items()}
        return {
            spec: each.usual if any(self._takes(each.usual, chain) for chain in self._options.chains) else each.strict
            for spec, each in self._limits.items()
        }

    @cached_property
    def widest(self) -> list[Support]:
        """Those of the strict limits that no other contains."""
        distinct = list(dict.fromkeys(each.strict for each in self._limits.values()))
        if any(each.is_unlimited for each in distinct):
            return [UNLIMITED]
        return [one for one in distinct if not any(one != other and one & other == one for other in distinct)]

    @cached_property
    def chains(self) -> list[Chain]:
        """Those of the run that some backend takes."""
        return [chain for chain in self._options.chains if any(self._takes(aim, chain) for aim in self.aims.values())]

    @cached_property
    def _is_alone(self) -> bool:
        """Whether all backends aim alike, as two builds of one do."""
        return len(set(self.aims.values())) == 1

    def _takes(self, support: Support, chain: Chain) -> bool:
        if support.is_unlimited:
            return True
        if self._options.bounds:
            return bool(sweep_of("+".join(chain), self._options.bounds, support).total)
        return takes(support, chain, self._options.only if chain not in GRAPHS else None)

    def is_declared(self, chain: Chain) -> bool:
        """Whether any backend may be sent a case of it. Only then does it have a row in the matrix."""
        return any(self._takes(each, chain) for each in self.widest)

    def batch(self, index: int, count: int, *, adversarial: bool = False) -> list[Case]:
        if not self.chains:
            return []
        seed, only = self._options.seed or 0, "adversarial" if adversarial else self._options.only
        if not self._is_alone:
            return draw_batch(seed, index, count, self.chains, only, self.widest)
        aim, strict = next(iter(self.aims.values())), self.widest[0]
        return draw_batch(seed, index, count, self.chains, only, [aim], beyond=None if strict == aim else strict)

    def layers(self, index: int, count: int) -> list[Case]:
        supports = list(self.aims.values())[:1] if self._is_alone else self.widest
        return draw_layers(self._options.seed or 0, index, count, self.chains, supports)

    def for_mutants(self, spec: str, number: int) -> Support:
        """`spec` is the backend at which they are aimed, if there is one."""
        return self.aims.get(spec) or self.widest[number % len(self.widest)]

    def further(self, spec: str, index: int, batch: Sequence[JudgedCase], share: float) -> list[Case]:
        """Cases for a backend that takes too little of a batch. `share` is how much a slow one wants of that."""
        if self._is_alone or not batch:
            return []
        aim, sample = self.aims[spec], batch[:: -(-len(batch) // _SAMPLE)]
        taken = sum(not aim.outside(each.case, each.verdict, each.node_views) for each in sample) / len(sample)
        if (count := round((_LEAST_SHARE - taken) * len(batch) * share)) <= 0:
            return []
        seed = f"{self._options.seed or 0} {list(self.aims.values()).index(aim)}"
        return draw_batch(seed, index, count, self.chains, self._options.only, [aim])

    def sweep(self, op: str) -> SweepPlan:
        assert self._options.bounds is not None
        return sweep_of(op, self._options.bounds, self.widest[0] if len(self.widest) == 1 else UNLIMITED)

    def left_out(self, spec: str) -> LeftOut | None:
        """What the report says of a backend's limits."""
        aim = self.aims[spec]
        if aim.is_unlimited or not self._options.chains:
            return None
        lacking = [chain for chain in self._options.chains if not self._takes(aim, chain)]
        taken = {op for chain in self._options.chains if chain not in lacking for op in chain}
        by_operator = {
            op: "; or else ".join(", ".join(left_out_by(form)) for form in forms)
            for op, forms in aim.per_op
            if op in taken and all(map(left_out_by, forms))
        }
        return LeftOut(left_out_by(aim), by_operator, ["+".join(chain) for chain in lacking])

    def check(self) -> None:
        """Raise `NothingSupported` if a backend that was asked for by name can be given no case, or none can."""
        chains, lineup = self._options.chains, self._options.lineup
        idle = [
            spec for spec, aim in self.aims.items() if chains and not any(self._takes(aim, each) for each in chains)
        ]
        named = {backend.spec for backend in lineup.backends if not (lineup.by_default or backend.optional)}
        for spec in idle:
            if spec in named or len(idle) == len(self.aims):
                raise NothingSupported(self._why_idle(spec))

    def _why_idle(self, spec: str) -> str:
        options = self._options
        names = ["+".join(chain) for chain in options.chains]
        what = listed(names) if len(names) <= _NAMED else "any operator"
        sort = f"{options.only} " if options.only else ""
        aim = self.aims[spec]
        keys = obstacles(aim, lambda wider: any(self._takes(wider, chain) for chain in options.chains))
        limits = "; ".join(f"{key} = {_shown(value)}" for key, value in aim.to_plain().items() if key in keys)
        return f"backend {spec} can be given no {sort}case of {what}, since it is limited to {limits}"


def _shown(value: object) -> str:
    return ", ".join(map(str, value)) or "none" if isinstance(value, list | dict) else str(value).lower()
