"""What each backend really executed, and what it did with each rule."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from convfuzz.oracles.model import Rule

from .record import BackendResults, Cell, Results, RuleTally, Tally

RULES = {rule.value: rule for rule in Rule}
Grade = Literal["passed", "failed", "doubtful", "unjudged", "unsupported", "untested"]


@dataclass(frozen=True)
class Coverage:
    """One backend, over all operators. The gaps are what another backend executed, which shows that it is possible."""

    tallies: dict[str, Tally]
    features: int
    pairs: int
    rules: int
    missing_features: list[str]
    missing_pairs: dict[str, list[str]]
    """Only pairs of features that this backend executed apart, and each pair once."""


def executed(tally: Tally) -> int:
    return tally.passed + tally.failed + tally.unspecified


def generated(results: Results) -> int:
    """Repeats included, as in each backend's `offered`; `Results.cases` counts distinct cases.

    The fastest backend is offered every case.
    """
    return max([results.cases, *(backend.offered for backend in results.backends.values())])


def pair_masks(cells: Iterable[Cell], features: Sequence[str]) -> list[int]:
    """For each feature, the later ones that were executed with it."""
    masks: dict[str, int] = defaultdict(int)
    for cell in cells:
        for feature, mask in cell.pairs.items():
            masks[feature] |= int(mask, 16)
    return [masks[feature] >> first_later << first_later for first_later, feature in enumerate(features, 1)]


def count_pairs(masks: Iterable[int]) -> int:
    return sum(mask.bit_count() for mask in masks)


def coverage(results: Results) -> tuple[dict[str, Coverage], Coverage]:
    """That of each backend, and that of all together, whose missing features no backend executed."""
    backends = list(results.backends.values())
    cells = [cell for backend in backends for cell in backend.operators.values()]
    possible = pair_masks(cells, results.features)
    overall = _coverage(backends, results.features, set(results.features), possible)
    reached = set(results.features) - set(overall.missing_features)
    each = {spec: _coverage([one], results.features, reached, possible) for spec, one in results.backends.items()}
    return each, overall


def _coverage(backends: list[BackendResults], features: list[str], reached: set[str], possible: list[int]) -> Coverage:
    cells = [cell for backend in backends for cell in backend.operators.values()]
    tallies = {feature: Tally() for feature in features}
    for cell in cells:
        for feature in cell.features.keys() & tallies.keys():
            tallies[feature].add(cell.features[feature])
    ran = {position: feature for position, feature in enumerate(features) if executed(tallies[feature])}
    masks = pair_masks(cells, features)
    gaps = {
        feature: [other for bit, other in ran.items() if (possible[position] & ~masks[position]) >> bit & 1]
        for position, feature in ran.items()
    }
    rules = {slug for one in backends for slug, did in one.rules.items() if did.rejected or did.accepted or did.died}
    return Coverage(
        tallies=tallies,
        features=len(ran),
        pairs=count_pairs(masks),
        rules=len(rules),
        missing_features=[feature for feature in features if feature in reached and not executed(tallies[feature])],
        missing_pairs={feature: others for feature, others in gaps.items() if others},
    )


def feature_groups(features: Iterable[str]) -> dict[str, list[tuple[str, str]]]:
    """For each group, its features and their values, with numbers in numerical order."""
    groups = defaultdict(list)
    for feature in features:
        group, _, value = feature.partition(": ")
        groups[group].append((feature, value or group))
    for members in groups.values():
        if all(value.isdecimal() for _, value in members):
            members.sort(key=lambda member: (len(member[1]), member[1]))
    return groups


def rule_responses(slug: str, tally: RuleTally) -> list[tuple[Grade, str, int]]:
    """What a backend did with the cases that break a rule, and how often: the worst first, then the most frequent."""
    responses: list[tuple[Grade, str, int]] = [("failed", "died", tally.died), ("failed", "accepted", tally.accepted)]
    for name, number in tally.rejected.items():
        admitted = slug not in RULES or name in RULES[slug].classes
        responses.append(("passed" if admitted or name == "unclassified" else "doubtful", name, number))
    responses.append(("unsupported", "unsupported", tally.unsupported))
    order = ("failed", "doubtful", "passed", "unsupported")
    return sorted((each for each in responses if each[2]), key=lambda each: (order.index(each[0]), -each[2]))


def tested_rules(results: Results) -> list[str]:
    slugs = {slug for backend in results.backends.values() for slug in backend.rules}
    return [slug for slug in RULES if slug in slugs] + sorted(slugs - RULES.keys())
