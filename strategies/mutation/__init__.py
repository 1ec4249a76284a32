"""Valid neighbours of a valid case, which differ from it in what tuned kernels branch on."""

from .neighbours import mutated

__all__ = ["mutated"]
