"""Valid neighbours of a valid case, which differ from it in what tuned kernels branch on."""

from .neighbours import mutants_of, mutated

__all__ = ["mutants_of", "mutated"]
