"""Eager torch on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import eager
from .eager import Eager

preload = eager.preload


def start(options: Mapping[str, Any]) -> Eager:
    return Eager("cpu")
