"""NumPy's functions that are written in Python and use only what has a rule. Capture inlines their own code."""

from typing import Any

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.capture.numpy.functions.registry import rule
from pijit.capture.numpy.shapes import Family
from pijit.capture.objects import conversions, ndarrays, numbers, sequences, virtuals
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Invoke
from pijit.cpython.originals import functools
from pijit.graph import kinds
from pijit.graph.nodes import Value

_NAMES = "array_equal atleast_1d atleast_2d correlate flatnonzero fliplr flipud imag ndim polyval real shape size"
_PLAIN = (kinds.BOOL, kinds.INT, kinds.FLOAT, kinds.NONE, kinds.STR)


def _overrides_nothing(cx: Interpreter, value: Value) -> bool:
    """Whether NumPy would find no `__array_function__` but its own."""
    narrowed = cx.narrow(value)
    if virtuals.class_of(cx, narrowed) in (list, tuple):
        items = sequences.known_items(cx, narrowed)
        return items is not None and all(_overrides_nothing(cx, item) for item in items)
    return ndarrays.is_array(cx, narrowed) or conversions.is_scalar(narrowed) or numbers.kind_of(cx, narrowed) in _PLAIN


def _inline(function: Any, cx: Interpreter, /, *args: Value, **named: Value) -> Invoke | None:
    values = (*args, *named.values())
    return Invoke(cx.const(function), values, tuple(named)) if all(_overrides_nothing(cx, v) for v in values) else None


for _function in (getattr(np, name) for name in _NAMES.split()):
    rule(Family.FUNCTIONS, _function)(functools.partial(_inline, abi.implementation(_function)))
