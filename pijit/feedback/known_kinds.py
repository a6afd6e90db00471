"""Remembers the kinds of the values that an observation meets, since `kind_of` takes longer than all else in it."""

import weakref
from types import BuiltinFunctionType, FunctionType, MethodType

from pijit.cpython import layout, memory
from pijit.cpython.originals import functools
from pijit.feedback import sizes
from pijit.graph import kinds
from pijit.graph.kinds import Kind
from pijit.platform.light_typing import Any


def _follows_from_class(kind: Kind, cls: type) -> bool:
    is_of_whole_class = (kind.test == "type" and kinds.is_final(kind)) or kind.unboxed
    return is_of_whole_class and cls is not int


class KnownKinds:
    """The tables go by address. They keep nothing alive, and an entry goes before its address can be used again."""

    def __init__(self) -> None:
        self.by_class: dict[int, Kind] = {}  # where the class says all
        self.by_object: dict[int, Kind] = {}  # classes, modules and C functions
        self._by_definition: dict[tuple[int, int, bool], Kind] = {}  # code, globals, and whether it is bound
        self._by_layout: dict[tuple[int, int, int], Kind] = {}  # arrays: the dtype, the rank, and whether aligned
        self.array_class: Any = None  # once an array has been met; the observer measures each, so none is in `by_class`
        self._references: list[object] = []

    def find(self, value: Any) -> Kind:
        """Give the kind of a value that is in neither of the public tables."""
        cls = type(value)
        if cls is self.array_class:
            return self._of_array(value)
        function = value.__func__ if cls is MethodType else value
        if type(function) is FunctionType:
            key = id(function.__code__), id(function.__globals__), cls is MethodType
            kind = self._by_definition.get(key)
            if kind is None:
                kind = kinds.kind_of(value)
                scope = (kind.detail if cls is MethodType else kind).detail[0]
                self._remember(self._by_definition, key, kind, function.__code__, scope.anchor())
            return kind
        if cls is sizes.array_class():
            self.array_class = cls
            return self._of_array(value)
        kind = kinds.kind_of(value)
        if kind.test == "identity" or cls is BuiltinFunctionType:
            is_mortal = memory.field(cls, layout.TYPE_WEAKLIST)  # otherwise its kind holds it
            self._remember(self.by_object, id(value), kind, *[value] * bool(is_mortal))
        elif _follows_from_class(kind, cls):
            self._remember(self.by_class, id(cls), kind, cls)
        return kind

    def _of_array(self, array: Any) -> Kind:
        key = id(array.dtype), array.ndim, memory.field(array, layout.NDARRAY_FLAGS) & layout.NDARRAY_ALIGNED
        kind = self._by_layout.get(key) or kinds.kind_of(array)
        if kind.test == "ndarray" and kind.detail[0].detail is array.dtype:  # so the kind keeps it alive
            self._by_layout[key] = kind
        return kind

    def _remember(self, table: dict[Any, Kind], key: object, kind: Kind, *anchors: object) -> None:
        if all(anchor is not None for anchor in anchors):
            self._references += [weakref.ref(anchor, functools.partial(table.pop, key)) for anchor in anchors]
            table[key] = kind

    def clear(self) -> None:
        for table in (self.by_class, self.by_object, self._by_definition, self._by_layout, self._references):
            table.clear()
