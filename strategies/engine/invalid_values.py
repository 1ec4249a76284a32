"""Wrong numbers, lengths and ranks, from which the operators' faults are made."""

from collections.abc import Sequence

from .choices import Choices
from .draft import Change, Draft, Step


def entry(values: Sequence[int], position: int) -> int:
    """0 where an earlier change has left no such entry."""
    return values[position] if -len(values) <= position < len(values) else 0


def near(c: Choices, size: int) -> int:
    """Another size, such as a careless exporter would give."""
    return c.pick([other for other in (size + 1, size - 1, 2 * size, size // 2, 1, size + 5, 0) if 0 <= other != size])


def not_positive(c: Choices) -> int:
    if not c.allows("negative_steps"):
        return 0
    return c.weighted({0: 50, -1: 28, -2: 8, -3: 4, -(2**31): 3, -(2**32) + 1: 3, -(2**63): 4})


def negative(c: Choices) -> int:
    return c.weighted({-1: 62, -2: 18, -5: 8, -(2**31): 4, -(2**32): 4, -(2**63): 4})


def other_length(c: Choices, values: list[int], filler: int) -> list[int]:
    """Mostly a shorter list. That is read past its end, which shows only now and then, where a longer one is taken."""
    count, shorter = len(values), (len(values) - 1, len(values) // 2, len(values) - 2, 1)
    lengths = (*shorter, count + 1, count + 2, 2 * count, count + 4, *shorter, 0)
    length = c.pick([length for length in lengths if 0 <= length != count])
    return (values + [filler] * length)[:length]


def other_rank(c: Choices, draft: Draft, name: str) -> None:
    shape = draft.shape(name)
    draft.resize(name, c.pick((shape[:-1], (*shape, 1), (*shape, 2), shape[1:], (1, *shape), shape[:2], shape[:1], ())))


def omit(name: str) -> Change:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        step.attrs.pop(name, None)

    return change


def scalar_not_positive(name: str) -> Change:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        step.attrs[name] = not_positive(c)

    return change


def input_of_other_rank(c: Choices, draft: Draft, step: Step) -> None:
    other_rank(c, draft, "x")
