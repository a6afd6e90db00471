"""The object model: attributes, classes, functions, numbers and containers."""
