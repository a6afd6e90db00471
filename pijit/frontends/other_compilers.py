"""Numba reads `__code__`, and knows nothing of gates. A function that it compiles gets its own code back first."""

import sys
import weakref
from types import FunctionType

from pijit.platform.light_typing import Any

NUMBA_READER = "numba.core.bytecode"


def disarm(function: Any) -> None:
    from pijit.cache import registry
    from pijit.cpython.copies import original_of

    if type(function) is FunctionType:
        original = original_of(function.__code__)
        for armed in registry.all_armed():
            if armed.listing.code is original:
                armed.release(function)


class NumbaNotice:
    """A value for `__numba__`, which Numba tests before it reads the code.

    It could name another function to compile instead, but `functools.wraps` would copy that name onto wrappers.
    """

    def __init__(self, function: FunctionType | None) -> None:
        self._function = function and weakref.ref(function)

    def __bool__(self) -> bool:
        if sys._getframe(1).f_globals.get("__name__") == NUMBA_READER:
            disarm(self._function and self._function())
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        return NumbaNotice, (self._function and self._function(),)


def give_way_to_numba() -> None:
    """Make Numba read the original code of armed functions.

    The functions of a hooked module are made without us, and so cannot carry a notice.
    """
    reader: Any = sys.modules.get(NUMBA_READER)
    if reader is None or reader.get_function_object.__module__ == __name__:
        return
    unwrap = reader.get_function_object

    def get_function_object(obj: Any) -> Any:
        function = unwrap(obj)
        disarm(function)
        return function

    reader.get_function_object = get_function_object
