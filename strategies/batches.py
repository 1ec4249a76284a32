"""Repeatable batches of cases, for campaigns."""

from bisect import bisect
from collections.abc import Collection, Sequence
from itertools import accumulate, islice
from random import Random

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import seed as seeded

from convfuzz.oracles.model import Case

from .catalog import ENTRIES, GRAPHS, Chain
from .engine import OPSETS, Choices, Swarm, swarms
from .generate import faults_of
from .mutation import mutants_of
from .networks import draw_layer
from .support import UNLIMITED, Support
from .within import Sort, case_within, pick_form, takes

_SWARM_SIZE = 64
_VALID_SHARE = 60
_BEYOND_SHARE = 2
_ATTEMPTS = 200
_WIDELY_LOADED = tuple(opset for opset in OPSETS if opset <= 26)


def _draw_swarms(seed: int, count: int) -> list[Swarm]:
    drawn: list[Swarm] = []

    @seeded(seed)
    @settings(
        max_examples=count + 1,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        backend="hypothesis",
    )
    @given(swarms)
    def collect(swarm: Swarm) -> None:
        drawn.append(swarm)

    collect()
    # The first example is always the simplest.
    return drawn[1:]


def _few_opsets(c: Choices) -> tuple[int, ...]:
    """One opset from each era, so that a runtime can load many of a batch's cases as one model."""
    old, middle = c.pick((7, 8, 9, 10, 10, 10, 11, 11, 11, 12, 12)), c.pick((13, 13, 14, 15, 16, 17, 17, 18, 18, 18))
    recent, newest = c.pick((19, 19, 20, 21, 21)), c.pick((22, 22, 22, 23, 24, 24, 25, 25, 26, 27, 28))
    return old, middle, recent, newest, newest


def _schedule(chains: Sequence[Chain], index: int, count: int, offset: float) -> list[Chain]:
    """Each chain once, as far as the count goes, and the rest so that the whole is in proportion to the weights.

    A chain whose share is less than one case thus gets just that one, and many such take little from the others.
    """
    turn = index * count % len(chains)
    schedule = [*chains[turn:], *chains[:turn]][:count]
    rest = count - len(schedule)
    weights = [ENTRIES[chain].weight for chain in chains]
    total = sum(weights)
    edges = list(accumulate(max(weight * count - total, 0) for weight in weights))
    return schedule + [chains[bisect(edges, (at + offset) / rest * edges[-1], hi=len(edges) - 1)] for at in range(rest)]


def draw_batch(
    seed: int | str,
    index: int,
    count: int,
    chains: Sequence[Chain],
    only: Sort | None = None,
    supports: Sequence[Support] = (UNLIMITED,),
    beyond: Support | None = None,
) -> list[Case]:
    """Batch `index` of the campaign `seed`: `count` cases, the same wherever Hypothesis's version is.

    Each case lies within one of `supports`. A chain that none of them takes is left out, and if that is all, so are
    the cases. A few are drawn within the wider `beyond` instead, so that what a runtime has gained is not missed.

    The recipes are those of the public strategies. Hypothesis draws the swarms; the choices within a swarm come from a
    seeded generator, because a Hypothesis draw for each would cost several times as much as running the case.
    """
    if not chains:
        raise ValueError("there is no operator to draw cases of")
    if unknown := [chain for chain in chains if chain not in ENTRIES]:
        raise ValueError(f"there is no strategy for {'+'.join(unknown[0])}")
    if only == "adversarial":
        chains = [chain for chain in chains if chain not in GRAPHS] or chains
    chains = [
        chain for chain in chains if any(takes(each, chain, only if faults_of(chain) else None) for each in supports)
    ]
    if not chains:
        return []
    # Of this generator's methods, only `random` keeps its stream across versions of Python.
    random = Random(f"{seed} {index} {only}").random
    c = Choices(lambda n: int(random() * n), np.random.PCG64(int(random() * 2**53)), frozenset())
    few = _few_opsets(c)
    drawn = _draw_swarms(c.below(2**53), count // _SWARM_SIZE + 2)
    cases: list[Case] = []
    for at, chain in enumerate(c.shuffled(_schedule(chains, index, count, random()))):
        c.swarm = drawn[at * len(drawn) // count]
        sort: Sort = "valid"
        if only != "valid" and faults_of(chain) and (only == "adversarial" or not c.chance(_VALID_SHARE)):
            sort = "adversarial"
        if not any(takes(each, chain, sort) for each in supports):
            sort = "adversarial" if sort == "valid" else "valid"
        c.opsets = _WIDELY_LOADED if sort == "adversarial" and c.chance(40) else few
        support = pick_form(c, tuple(each for each in supports if takes(each, chain, sort)))
        if beyond and c.chance(_BEYOND_SHARE) and takes(beyond, chain, sort):
            support = beyond
        cases += islice(filter(None, (case_within(c, support, chain, sort) for _ in range(_ATTEMPTS))), 1)
    return cases


def draw_layers(
    seed: int | str, index: int, count: int, chains: Sequence[Chain], supports: Sequence[Support] = (UNLIMITED,)
) -> list[Case]:
    """The layers of real networks that go with batch `index`. There are none if no network has any of `chains`."""
    rng = Random(f"{seed} {index} layers")
    drawn = (draw_layer(rng, chains, supports[(index + at) % len(supports)]) for at in range(count))
    return [case for case in drawn if case is not None]


def draw_mutants(
    parent: Case,
    seed: str,
    count: int,
    support: Support = UNLIMITED,
    corners: Collection[str] = (),
    kept: Collection[str] = (),
) -> list[Case]:
    """Up to `count` valid neighbours of a valid case."""
    drawn = islice(mutants_of(parent, Random(seed), support, corners, kept), count)
    return [case for case in drawn if case is not None]
