"""Keeps the gates and entries of each piece of code, and the `__code__` of its functions."""
