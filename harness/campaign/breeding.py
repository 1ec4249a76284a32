"""Chooses the parent, the corners and the runs of a brood that is aimed at a kernel path."""

from bisect import bisect
from itertools import accumulate
from math import prod
from random import Random

from convfuzz.strategies.mutation.corners import ANY, CORNERS, TELLING

from .messages import Brood, Parent, PathRecord

_ODDS_OF_RANKS = {"1-D": 0.2, "3-D": 0.6}
_DOUBTED_CORNER_SHARE = 0.25
"""Of a path's broods, those that vary a corner which its kernel seems to need, or not to take."""
_LEAST_HIT_RATE = 0.8
"""Below it, a path's mutants keep to the corners that its kernel seems to need, or not to take."""
_STRAYS = 8
"""So many mutants that miss the path halve their parent's odds."""
_LEAST_USEFUL_SHARE = 0.4


def brood_for(spec: str, path: str, record: PathRecord, seed: str, size: int, *, breeds: bool) -> Brood:
    """Mutants that are not to breed stay near their parent, and are sent into no corner."""
    odds = list(accumulate(_odds(parent, record) for parent in record.parents))
    random = Random(f"parent {seed}").random
    parent = record.parents[bisect(odds, random() * odds[-1], hi=len(odds) - 1)]
    if not breeds:
        return Brood(parent, seed, size, spec, path, breeds=False)
    bound = [each for each in TELLING if not is_free(each, record) and random() >= _DOUBTED_CORNER_SHARE]
    corners = tuple(each for each in CORNERS if each not in bound)
    kept = tuple(bound) if record.hits < _LEAST_HIT_RATE * record.mutants else ()
    return Brood(parent, seed, size, spec, path, corners=corners, kept=kept, spared=_spared(record))


def is_free(corner: str, record: PathRecord) -> bool:
    """Whether the path has been seen both in it and out of it."""
    return 0 < record.corners.get(corner, 0) < record.corners.get(ANY, 0)


def _odds(parent: Parent, record: PathRecord) -> float:
    """Best for a cheap one in corners that few of the path's cases have been in, whose mutants have kept to the path.

    No mutant changes its number of axes, so that counts apart. One is cheapest, but leaves much of a kernel unused.
    """
    common = 1 / record.corners.get(ANY, 1)
    rarity = common + sum(1 / record.corners.get(corner, 1) - common for corner in parent.corners)
    cost = parent.cost * (1 + record.strays.get(parent.key, 0) / _STRAYS)
    return rarity / cost * prod(_ODDS_OF_RANKS.get(corner, 1) for corner in parent.corners)


def _spared(record: PathRecord) -> tuple[str, ...]:
    """One useful run is granted, so that a single other one condemns no variant."""
    runs, useful = record.further_runs, record.useful_runs
    return tuple(name for name in runs if useful[name] + 0.5 < _LEAST_USEFUL_SHARE * (runs[name] + 0.5))
