"""Times one call both ways, for a user who asks."""

import timeit
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from pijit.cache.stats import PROCESS
from pijit.cpython.copies import original_of
from pijit.cpython.originals import functools
from pijit.platform import unpatched

_ROUNDS = 2
_MOST_ROUNDS = 10  # those in which something was compiled do not count


class Gain(NamedTuple):
    plain_seconds: float
    compiled_seconds: float

    def __str__(self) -> str:
        plain, compiled = (f"{seconds * 1000:#.3g} ms" if seconds < 0.1 else f"{seconds:.2f} s" for seconds in self)
        return f"{describe_ratio(self[0] / self[1])} ({plain} plainly, {compiled} compiled)"


def describe_ratio(ratio: float) -> str:
    return f"measured at {ratio:.{0 if ratio >= 10 else 1}f}x the plain speed"


def _plain(fn: Any) -> Callable[..., Any]:
    if isinstance(fn, MethodType):
        return MethodType(_plain(fn.__func__), fn.__self__)
    if not isinstance(fn, FunctionType) or (original_of(fn.__code__) is fn.__code__ and hasattr(fn, "__wrapped__")):
        raise TypeError("only the explanation of one function, without wrappers, can be measured")
    plain = FunctionType(original_of(fn.__code__), fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__)
    plain.__kwdefaults__ = fn.__kwdefaults__
    return plain


def _seconds(call: Callable[[], Any]) -> float:
    count, seconds = timeit.Timer(call, "import gc; gc.enable()", unpatched.perf_counter).autorange()
    return seconds / count


def measure(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Gain:
    plain, compiled = (functools.partial(each, *args, **kwargs) for each in (_plain(fn), fn))
    times: list[float] = []
    settled = 0
    while settled < _ROUNDS and len(times) < _MOST_ROUNDS:
        before = PROCESS.totals.get("compile_seconds")
        times.append(_seconds(compiled))
        settled += PROCESS.totals.get("compile_seconds") == before
    # A recursive function calls itself by its name, which would lead back to compiled code.
    namespace, name = fn.__globals__, fn.__name__
    own_name = {name: fn} if namespace.get(name) is fn else {}
    namespace.update(dict.fromkeys(own_name, plain.func))
    try:
        return Gain(min(_seconds(plain) for _ in range(_ROUNDS)), min(times))
    finally:
        namespace.update(own_name)
