"""Reverse-mode gradients of unmodified code. docs/gradients.md says how the parts work together."""

# The generated functions with their globals, under names that are the same in each process. The store finds them here.
GENERATED: dict[str, object] = {}
