"""Hidden functions that each do the work of one instruction, for the call outs that no builtin stands for.

They are run by CPython, so their errors are the instruction's own.
"""

from collections.abc import Callable
from typing import Any

from pijit.cpython.host import hidden
from pijit.cpython.originals import builtins, functools

_getattr, _super = builtins.getattr, builtins.super


def _compiled(parameters: str, *lines: str) -> Callable[..., Any]:
    namespace: dict[str, Any] = {}
    builtins.exec(f"def instruction({parameters}):\n " + "\n ".join(lines), namespace)
    function: Callable[..., Any] = namespace["instruction"]
    return hidden(function)


@functools.cache
def unpacker(before: int, after: int | None = None) -> Callable[..., Any]:
    """The function gives the items as a tuple. With `after`, the targets have a starred one among them."""
    starred = [] if after is None else ["*rest", *(f"z{n}" for n in range(after))]
    targets = "".join(f"{name}, " for name in (*(f"a{n}" for n in range(before)), *starred))
    return _compiled("items", f"[{targets}] = items", f"return ({targets})")


@functools.cache
def formatter(conversion: int, has_spec: bool) -> Callable[..., Any]:
    field = f"value!{'sra'[conversion - 1]}" + ":{spec}" * has_spec
    return _compiled("value, spec=None", f"return f'{{{field}}}'")


@hidden
def listed(items: Any) -> list[Any]:
    return [*items]


@hidden
def call_starred(function: Any, args: Any, keywords: dict[str, Any] | None) -> Any:
    return function(*args) if keywords is None else function(*args, **keywords)


@hidden
def super_attribute(start: type, instance: Any, name: str) -> Any:
    return _getattr(_super(start, instance), name)
