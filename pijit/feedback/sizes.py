"""How much data some values stand for. Runs no user code, and does not import NumPy."""

import gc
import sys
from collections.abc import Iterable
from types import CellType, FunctionType, ModuleType

from pijit.cpython import layout, memory
from pijit.platform.light_typing import Any

LARGE_ARRAY = 2000  # elements, from which NumPy's loop takes longer than calling it

_SIZED = frozenset(map(id, (list, tuple, dict, set, str, bytes, bytearray)))
_HOLDERS = frozenset(map(id, (list, tuple, dict)))
_MOST_HELD = 16
_INSTANCE_FLAGS = layout.HEAP_TYPE_FLAG | 0xFF << 24  # the high bits mark subclasses of list, dict, type and the like


def array_class() -> Any:
    numpy = sys.modules.get("numpy")
    return vars(numpy).get("ndarray") if type(numpy) is ModuleType else None  # a lazy module must not be woken


def array_elements(values: Iterable[Any]) -> int:
    array = array_class()
    return 0 if array is None else sum([value.size for value in values if type(value) is array])


def bulk(values: list[Any]) -> int:
    return array_elements(values) or sum(len(value) for value in values if id(type(value)) in _SIZED) or 1


def _contents(values: list[Any]) -> list[Any]:
    """Return what the instances, cells and small containers among the values hold."""
    holders = [
        value
        for value in values
        if (id(type(value)) in _HOLDERS and len(value) <= _MOST_HELD)
        or type(value) is CellType
        or (memory.type_flags(type(value)) & _INSTANCE_FLAGS == layout.HEAP_TYPE_FLAG)
    ]
    return gc.get_referents(*holders)


def may_work_on_large_arrays(function: FunctionType, variables: list[Any]) -> bool:
    """Whether the function names NumPy, or has such an array within reach."""
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return False
    named = [dict.get(function.__globals__, name) for name in function.__code__.co_names]
    held = _contents(variables)
    near = (*variables, *named, *held, *_contents(held))
    return id(numpy) in map(id, named) or array_elements(near) >= LARGE_ARRAY
