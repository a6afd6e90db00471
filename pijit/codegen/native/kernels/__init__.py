"""Generates the innermost loops of array kernels."""
