"""Differential fuzzing and conformance for convolution, padding and im2col operators."""
