"""Remembers how some of pijit's own objects were made, so that another process can make their twins."""

from collections.abc import Callable
from types import FunctionType

from pijit.cpython.originals import builtins
from pijit.platform.light_typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_makers: dict[int, tuple[Any, ...]] = {}  # by the address of what they have made, which lives for ever


def remade(make: F) -> F:
    """Make the function's results last, as `functools.cache` does, and remember the call that gave each."""
    results: dict[tuple[Any, ...], object] = {}

    def cached(*args: Any) -> Any:
        if args not in results:
            made = results.setdefault(args, make(*args))
            _makers[id(made)] = cached, *args
            if type(made) is FunctionType:
                _makers.setdefault(id(made.__code__), (builtins.getattr, made, "__code__"))
        return results[args]

    return cast(F, cached)


def maker_of(value: object) -> tuple[Any, ...] | None:
    """Give the function and the arguments."""
    return _makers.get(id(value))
