"""`auto_jit_cell`: arms the main method of each subclass of some classes, of those that are defined later too."""

import weakref
from types import FunctionType

from pijit.cache import registry
from pijit.engine import arming
from pijit.options import Options
from pijit.platform.light_typing import Any

_MAIN_METHODS = ("construct", "forward", "__call__")
_HOOK_NAME = "__init_subclass__"

_watches: list["Watch"] = []
_own_hooks: dict[type, Any] = {}  # of each watched base: what it defined itself, or None


class Watch:
    def __init__(self, options: Options) -> None:
        self.options, self._bases = options, () if options.disable else options.auto_jit_cell
        self._armed: weakref.WeakSet[FunctionType] = weakref.WeakSet()
        _watches.append(self)
        for base in self._bases:
            if base not in _own_hooks:
                _watch_subclasses(base)
        pending = list(self._bases)
        for cls in pending:
            self.arm(cls)
            pending += type.__subclasses__(cls)

    def arm(self, cls: type) -> None:
        if not any(base in cls.__mro__ for base in self._bases):
            return
        found = (vars(owner)[name] for name in _MAIN_METHODS for owner in cls.__mro__ if name in vars(owner))
        method = next(found, None)
        if type(method) is not FunctionType or method in self.options.pijit_forbidden:
            return
        if method.__name__ == "__call__" and not set(method.__code__.co_names).isdisjoint(_MAIN_METHODS[:2]):
            return  # it only passes the call on, for all subclasses alike
        armed = registry.armed_of(method)
        if armed is None or not armed.is_explicit:
            arming.arm(method.__code__, self.options, explicit=True).adopt(method)
            self._armed.add(method)

    def stop(self) -> None:
        _watches.remove(self)
        for method in self._armed:
            if armed := registry.armed_of(method):
                armed.release(method)
        for base in set(_own_hooks).difference(*(watch._bases for watch in _watches)):
            own = _own_hooks.pop(base)
            delattr(base, _HOOK_NAME) if own is None else setattr(base, _HOOK_NAME, own)


def _watch_subclasses(base: Any) -> None:
    own = _own_hooks[base] = vars(base).get(_HOOK_NAME)

    def init_subclass(cls: type, /, **keywords: Any) -> None:
        (super(base, cls).__init_subclass__ if own is None else own.__get__(None, cls))(**keywords)
        for watch in _watches:
            watch.arm(cls)

    setattr(base, _HOOK_NAME, classmethod(init_subclass))
