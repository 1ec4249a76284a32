"""A module's declaration of support, on its way to the harness."""

from __future__ import annotations

import json
from typing import Any

from .runtime import Unavailable

ATTRIBUTE = "SUPPORTS"
DETAIL = "supports"


def declared_by(owner: Any) -> dict[str, str]:
    """The entry for a worker's `describe`, if a module or class has `SUPPORTS`. The harness checks what it says."""
    declared = getattr(owner, ATTRIBUTE, None)
    if declared is None:
        return {}
    try:
        return {DETAIL: json.dumps(declared, default=_plain)}
    except (TypeError, ValueError) as error:
        raise Unavailable(f"{ATTRIBUTE} must be a dict of names, numbers and lists: {error}") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "to_plain"):
        return value.to_plain()
    if isinstance(value, (set, frozenset, range)):
        return list(value)
    if isinstance(value, type):  # Such as numpy.float32.
        return value.__name__
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value).removeprefix("torch.")
