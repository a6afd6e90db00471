"""Registers models so that they heed the options on inference."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.capture.numpy import shapes
from pijit.capture.numpy.shapes import Family
from pijit.capture.stdlib import builtins
from pijit.capture.walker.interpreter import Interpreter
from pijit.cpython.originals import functools
from pijit.graph.nodes import Value

MaybeValue = Value | None  # as an argument: it was not given; as a result: the model declines


def model(family: Family, *targets: Any) -> Callable[[Any], Any]:
    def register(run: Any) -> Any:
        @builtins.model(*targets)
        @functools.wraps(run)
        def if_allowed(cx: Interpreter, *args: Value, **named: Value) -> Any:
            shapes.allow(cx, family)
            return run(cx, *args, **named)

        return run

    return register


def by_name(*names: str, method: bool = True) -> Callable[[Any], Any]:
    """Register a model for these functions of NumPy, and for the methods of the same names."""

    def register(run: Any) -> Any:
        for name in names:
            model(Family.FUNCTIONS, *[getattr(np, name)] if hasattr(np, name) else [])(run)
            if method and hasattr(np.ndarray, name):
                model(Family.OPERATORS, getattr(np.ndarray, name))(run)
        return run

    return register
