"""Chooses the few conditions that best tell a failing case's passing neighbours from its failing ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.features import Features

# Excluding a failing neighbour costs more than admitting a passing one: wrong data can pass by coincidence, whereas a
# failure is a fact. It is not forbidden, because a neighbour may fail for another reason.
_LOST_FAILURE = 3.0
_PRICE = 1.9
_PRICE_OF_THE_LAST_FEATURE = 0.01
_VAGUE = ("largest argument", "result")
"""Features that only say worse what another says."""
_MOST_CONDITIONS = 9
_OPENINGS = 12
_DECISIVE = 2
_CONSISTENT = 6


class Observation(NamedTuple):
    """`weight` is 1 for a neighbour that is two changes away, and more for a nearer one."""

    features: Features
    fails: bool
    weight: int


def learn(centre: Features, observations: Sequence[Observation]) -> tuple[Condition, ...]:
    """Conditions that `centre` meets, in the order of its features."""
    candidates = [
        condition
        for feature, value in centre.items()
        if not feature.endswith(_VAGUE)
        for condition in _candidates(feature, value, observations)
    ]
    chosen = [candidates[index] for index in _choose(candidates, observations)] if candidates else []
    order = list(centre)
    return tuple(sorted(chosen, key=lambda each: (order.index(each.feature), each.least is None)))


def _choose(candidates: Sequence[Condition], observations: Sequence[Observation]) -> list[int]:
    """Greedily from several openings, then again without each choice: one condition can wrongly stand for two."""
    excludes = np.array([[not each.holds(seen.features) for seen in observations] for each in candidates])
    weights = np.array([seen.weight for seen in observations], float)
    fails = np.array([seen.fails for seen in observations])
    gains = np.where(fails, -_LOST_FAILURE, 1.0) * weights
    prices = _PRICE + np.linspace(0, _PRICE_OF_THE_LAST_FEATURE, len(candidates))
    # Far neighbours alone support a condition only if many agree and none objects.
    supported = (excludes & ~fails & (weights >= _DECISIVE)).any(axis=1)
    prices[~supported] += np.where((excludes & fails).any(axis=1)[~supported], np.inf, _CONSISTENT)

    def merit(chosen: list[int]) -> float:
        return float(gains[excludes[chosen].any(axis=0)].sum() - prices[chosen].sum())

    def completed(chosen: list[int], banned: Sequence[int] = ()) -> list[int]:
        while len(chosen) < _MOST_CONDITIONS:
            worth = excludes @ (gains * ~excludes[chosen].any(axis=0)) - prices
            worth[list(banned)] = -np.inf
            if worth.max() <= 0:
                break
            chosen = [*chosen, int(worth.argmax())]
        for index in reversed(chosen):
            chosen = max(chosen, [other for other in chosen if other != index], key=merit)
        return chosen

    openings = np.argsort(prices - excludes @ gains, kind="stable")[:_OPENINGS].tolist()
    best = max((completed(start) for start in [[], *([index] for index in openings)]), key=merit)
    while True:
        rivals = [completed([other for other in best if other != index], [index]) for index in best]
        if merit(rival := max(rivals, key=merit, default=best)) <= merit(best) + 1e-9:
            return best
        best = rival


def _candidates(feature: str, value: int | str, observations: Sequence[Observation]) -> Iterator[Condition]:
    seen = {(each.features.get(feature), each.fails) for each in observations}
    failing = {value} | {each for each, fails in seen if fails}
    passing = {each for each, fails in seen if not fails} - {value}
    if not passing:
        return
    if isinstance(value, str):
        for among in failing, failing - passing:
            yield Condition(feature, among=tuple(sorted(each for each in among if isinstance(each, str))))
        return
    for bound in sorted(each for each in failing if isinstance(each, int)):
        if bound <= value:
            yield Condition(feature, least=bound)
        if bound >= value:
            yield Condition(feature, most=bound)
