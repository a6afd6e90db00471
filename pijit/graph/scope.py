"""A weak handle on a function's globals."""

import sys
import weakref
from types import FunctionType, ModuleType

from pijit.platform.light_typing import Any


class Scope:
    """A dict takes no weak reference, so this follows the module that owns it, or else the function."""

    __slots__ = ("address", "anchor")

    def __init__(self, function: FunctionType) -> None:
        name = dict.get(function.__globals__, "__name__")
        module = sys.modules.get(name) if type(name) is str else None
        owns = type(module) is ModuleType and vars(module) is function.__globals__
        self.address = id(function.__globals__)
        self.anchor: Any = weakref.ref(module if owns else function)

    def __call__(self) -> Any:
        owner = self.anchor()
        return None if owner is None else vars(owner) if type(owner) is ModuleType else owner.__globals__

    def __eq__(self, other: object) -> bool:
        return type(other) is Scope and other.address == self.address

    def __hash__(self) -> int:
        return self.address
