"""Gives pijit the standard library's own functions and classes, whatever the program has put under their names.

Programs patch libraries, before and after they import pijit. So pijit imports `math` and its like from here. A rule is
then keyed on the real function, and pijit never calls a replacement.
"""

import gc
import importlib
import sys
from importlib._bootstrap import module_from_spec  # `importlib.util` has it too, but imports much else
from types import BuiltinFunctionType, FunctionType

from pijit.platform.light_typing import TYPE_CHECKING, Any

__all__ = [
    "array",
    "bisect",
    "builtins",
    "cmath",
    "collections",
    "datetime",
    "functools",
    "heapq",
    "io",
    "itertools",
    "math",
    "operator",
    "re",
    "struct",
    "time",
]

_IMMUTABLE = 1 << 8  # the flag of a class that no `class` statement has made


class Originals:
    """Stands for a module. Each name is looked for once, when it is first used."""

    def __init__(self, name: str, home: str = "") -> None:
        self.__name__ = name
        self._home = home or name  # the C module behind it
        self._copies: dict[str, dict[str, Any]] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__import__":
            raise AttributeError(name)
        value = self.__dict__[name] = self._find(name)
        return value

    def is_replaced(self, name: str) -> bool:
        """Whether the real module now has something else under the name."""
        return not self._is_own(_module(self.__name__).__dict__.get(name), _ALIASES.get(name, name))

    def _is_own(self, value: Any, name: str) -> bool:
        """Whether the value was defined by this module under this name. It goes by what no wrapper can copy."""
        cls = _type(value)
        if cls is BuiltinFunctionType:
            return value.__self__ is sys.modules.get(self._home) and value.__name__ == name
        if cls is FunctionType:
            return (value.__globals__.get("__name__"), value.__code__.co_qualname) == (self.__name__, name)
        if _type not in cls.__mro__ or value.__name__ != name:
            return False
        return value.__module__ in (self.__name__, self._home) and (
            value.__flags__ & _IMMUTABLE != 0 or name not in _module(self._home).__dict__
        )

    def _find(self, name: str) -> Any:
        home = _module(self._home)
        if self._home != self.__name__ and name not in home.__dict__:
            return self._written_in_python(name)
        present = home.__dict__.get(name)
        if self._is_own(present, name):
            return present
        # A C function refers to its module, and whoever means to undo a patch has kept it.
        is_number = _type(present) is _type(0.0)
        for value in () if is_number else (*_c_classes(), *gc.get_referrers(home)):
            if self._is_own(value, name):
                return value
        return self._from_copy(self._home, name)

    def _written_in_python(self, name: str) -> Any:
        """Return a function of a Python module, from a fresh copy if need be.

        Its functions call one another by name, so they serve only while none of them is replaced.
        """
        module = _module(self.__name__)
        is_patched = [each for each in (name, *_CALLED_BY_NAME.get(self.__name__, ())) if self.is_replaced(each)]
        return self._from_copy(self.__name__, name) if is_patched else module.__dict__[name]

    def _from_copy(self, module_name: str, name: str) -> Any:
        """Take the name from a new instance of the module, which the program has never seen."""
        if module_name not in self._copies and module_name not in _MADE_ONLY_ONCE:
            spec: Any = sys.modules[module_name].__spec__
            copy = module_from_spec(spec)
            spec.loader.exec_module(copy)
            self._copies[module_name] = copy.__dict__
        if name not in self._copies.get(module_name, ()):
            raise AttributeError(f"the real {self.__name__}.{name} cannot be found")
        return self._copies[module_name][name]


_type: Any = ().__class__.__class__  # this module uses no builtin that a program is likely to have replaced
_CALLED_BY_NAME = {"functools": ("lru_cache", "update_wrapper", "partial")}
_ALIASES = {"bisect": "bisect_right"}
_MADE_ONLY_ONCE = ("builtins", "_io")  # importing one of these again would reset it


def _module(name: str) -> Any:
    return sys.modules.get(name) or importlib.import_module(name)


def _c_classes() -> list[Any]:
    """All the classes that C code has defined, bases first."""
    found = [().__class__.__base__]
    for cls in found:
        found += [each for each in _type.__subclasses__(cls) if _type(each) is _type and each.__flags__ & _IMMUTABLE]
    return found


if TYPE_CHECKING:
    import array
    import bisect
    import builtins
    import cmath
    import collections
    import datetime
    import functools
    import heapq
    import io
    import itertools
    import math
    import operator
    import re
    import struct
    import time
else:
    array = Originals("array")
    bisect = Originals("bisect", "_bisect")
    builtins = Originals("builtins")
    cmath = Originals("cmath")
    collections = Originals("collections", "_collections")
    datetime = Originals("datetime", "_datetime")
    functools = Originals("functools", "_functools")
    heapq = Originals("heapq", "_heapq")
    io = Originals("io", "_io")
    itertools = Originals("itertools")
    math = Originals("math")
    operator = Originals("operator", "_operator")
    re = Originals("re", "_sre")
    struct = Originals("struct", "_struct")
    time = Originals("time")
