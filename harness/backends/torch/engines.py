"""Which of torch's quantised engines a case runs on."""

from collections.abc import Mapping

from convfuzz.oracles.model import Case

_ENGINES = ("x86", "qnnpack")


def engines_for(case: Case, details: Mapping[str, str]) -> list[tuple[str, float]]:
    """Each engine with its share, the plainest first. Empty if no engine takes part in the case."""
    if "QLinearConv" not in case.ops:
        return []
    return [(name, 1) for name in _ENGINES if name in details["quantised engines"].split()]
