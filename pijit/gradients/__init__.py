"""Reverse-mode gradients of unmodified code. docs/gradients.md says how the parts work together."""
