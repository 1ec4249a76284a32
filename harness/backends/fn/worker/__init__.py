"""Runs beside a kernel author's module. It imports torch only for a function that takes tensors."""
