"""Whole-array NumPy code: what each operation gives, as nodes that `passes/fusion.py` later joins into kernels."""
