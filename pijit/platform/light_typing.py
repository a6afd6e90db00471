"""The names from `typing` that pijit uses, for the modules that are loaded on the program's own time.

A type checker sees the real ones. At run time these do only what pijit needs of them: importing `typing` takes longer
than importing pijit, and each real `NamedTuple` compiles code.
"""

from types import FunctionType, GenericAlias

__all__ = [
    "TYPE_CHECKING",
    "Any",
    "Final",
    "Generic",
    "Literal",
    "NamedTuple",
    "Protocol",
    "TypeVar",
    "cast",
    "overload",
]

TYPE_CHECKING = False

if TYPE_CHECKING:
    from typing import Any, Final, Generic, Literal, NamedTuple, Protocol, TypeVar, cast, overload
else:
    from _collections import _tuplegetter

    Any = Final = object

    def TypeVar(name, bound=None):
        return object

    def cast(cls, value):
        return value

    def overload(function):
        return function

    class Generic:
        __slots__ = ()

        def __class_getitem__(cls, arguments):
            return cls

    class Protocol(Generic):
        __slots__ = ()

    class Literal:
        __class_getitem__ = classmethod(GenericAlias)

    _new_tuple = tuple.__new__
    _constructors = {}  # their code, by the number of fields

    def _constructor(name, fields, defaults):
        if len(fields) not in _constructors:
            names = "".join([f"_{index}, " for index in range(len(fields))])
            _constructors[len(fields)] = eval(f"lambda cls, {names}: _new_tuple(cls, ({names}))").__code__
        code = _constructors[len(fields)].replace(co_varnames=("_cls", *fields), co_qualname=f"{name}.__new__")
        return FunctionType(code, globals(), "__new__", defaults)

    class _Record(tuple):
        __slots__ = ()

        @classmethod
        def _make(cls, values):
            return cls(*values)

        def _replace(self, /, **changes):
            changed = _new_tuple(type(self), map(changes.pop, self._fields, self))
            if changes:
                raise TypeError(f"{type(self).__name__} has no fields {[*changes]}")
            return changed

        __replace__ = _replace

        def _asdict(self):
            return dict(zip(self._fields, self))

        def __getnewargs__(self):
            return tuple(self)

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(map('{}={!r}'.format, self._fields, self))})"

    class _MakesRecords(type):
        def __new__(maker, name, bases, namespace):
            cls = type(name, (_Record, *bases[1:]), namespace | {"__slots__": ()})
            cls._fields = cls.__match_args__ = fields = tuple(cls.__annotations__)
            cls._field_defaults = {field: namespace[field] for field in fields if field in namespace}
            cls.__new__ = staticmethod(_constructor(name, fields, tuple(cls._field_defaults.values())))
            for index, field in enumerate(fields):
                setattr(cls, field, _tuplegetter(index, None))
            return cls

    NamedTuple = type.__new__(_MakesRecords, "NamedTuple", (), {})
