"""A weak handle on a function's globals."""

import sys
import weakref
from types import CodeType, FunctionType, ModuleType

from pijit.cpython.copies import original_of
from pijit.platform.light_typing import Any

_GLOBALS_OF = vars(FunctionType)["__globals__"].__get__


class Scope:
    """A dict takes no weak reference, so this follows the module that owns it, or else the function."""

    __slots__ = ("address", "anchor")

    def __init__(self, owner: FunctionType | ModuleType) -> None:
        namespace = vars(owner) if type(owner) is ModuleType else _GLOBALS_OF(owner)
        name = dict.get(namespace, "__name__")
        module = sys.modules.get(name) if type(name) is str else None
        owns = type(module) is ModuleType and vars(module) is namespace
        self.address = id(namespace)
        self.anchor: Any = weakref.ref(module if owns else owner)

    def owner(self) -> object:
        return self.anchor()

    def __call__(self) -> Any:
        owner = self.anchor()
        return None if owner is None else vars(owner) if type(owner) is ModuleType else owner.__globals__

    def __eq__(self, other: object) -> bool:
        return type(other) is Scope and other.address == self.address

    def __hash__(self) -> int:
        return self.address


def scope_of_frame(function: FunctionType, code: CodeType) -> Scope:
    """Give one that outlives the frame. One that an exit has made belongs to a blank function, which goes with it."""
    if original_of(function.__code__) is code:
        return Scope(function)
    namespace = function.__globals__
    others = (value for value in list(dict.values(namespace)) if type(value) is FunctionType)
    return Scope(next((other for other in others if other.__globals__ is namespace), function))
