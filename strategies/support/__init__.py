"""Declarations of support: which cases a backend takes."""

from .declaration import UNLIMITED, Support
from .features import FEATURES
from .reading import BadDeclaration

__all__ = ["FEATURES", "UNLIMITED", "BadDeclaration", "Support"]
