"""Says by which call another process gets its own twin of a kind, or of one of NumPy's values."""

import sys

from pijit.graph import kinds
from pijit.graph.kinds import Kind
from pijit.platform.light_typing import Any

Maker = tuple[Any, ...]  # a function and its arguments

_ARRAY_KINDS = "pijit.arrays.kinds"  # it is loaded only once the program has imported NumPy


def maker_of_kind(kind: Kind) -> Maker | None:
    """None for the basic kinds, which have names."""
    if kind.cls is None and kind.test != "union":
        return None
    if kind.unboxed and kind.test != "scalar":
        return None
    if kind.test == "union":
        return kinds.join, tuple(kinds.ordered(kind))
    if kind.test == "shadow":
        return kinds.shadow_of, kind.detail
    if kind.test == "identity":
        return kinds.kind_of, kind.subject
    if kind.test == "function":
        return kinds.definition_by, *kind.detail
    if kind.test == "method":
        return kinds.method_of, kind.detail
    if kind.test == "builtin method":
        return kinds.bound_builtin, kind.detail
    if kind.test == "array":
        return kinds.typed_array, kind.detail
    if kind.test == "type" and kind.detail is None:
        return kinds.exact, kind.cls
    arrays = sys.modules[_ARRAY_KINDS]
    if kind.test == "ndarray":
        return arrays.array_kind, *kind.detail
    if kind.test == "time":
        return arrays.time_kind, kind.cls, arrays.np.datetime_data(kind.detail)[0]
    if kind.test == "record":
        return arrays.record_kind, arrays.described(kind.detail)
    return arrays.element_kind, kind.cls, kind.test == "other dtype"


def maker_of_numpys(value: Any) -> Maker | None:
    """For the usual dtypes, and the scalars of those that are machine numbers."""
    if _ARRAY_KINDS not in sys.modules:
        return None
    np = sys.modules[_ARRAY_KINDS].np
    if value is sys.modules[_ARRAY_KINDS].NO_VALUE:
        return (type(value),)
    if type(value) in kinds.SCALARS:
        return type(value), value.item()
    return (np.dtype, value.char) if issubclass(type(value), np.dtype) and np.dtype(value.char) is value else None
