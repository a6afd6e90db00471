"""The work of C code, written in Python so that capture can inline it and an exit can resume it.

These run in hidden frames. Each must do just what the C code does, in the same order and with the same errors.
Each module of this package has a subject, and ends with a call of `register`. This one has the special methods.
"""

import builtins
from types import FunctionType

from pijit.cpython.host import hidden
from pijit.cpython.memory import MISSING, c_name_of, lookup
from pijit.cpython.originals import itertools
from pijit.cpython.semantics import DEFAULTDICT_KEEPS_FIRST
from pijit.platform.light_typing import Any

repeat = itertools.repeat

STAND_INS: set[FunctionType] = set()
LONG_MIN, LONG_MAX = -(1 << 63), (1 << 63) - 1


def register(namespace: dict[str, Any], left_to_cpython: tuple[Any, ...] = ()) -> None:
    """Make stand-ins of a module's functions. A call of one that is left to CPython ends the region."""
    for name, value in vars(builtins).items():  # the compiler is imported only while these are the real ones
        namespace.setdefault(name, value)
    for value in list(namespace.values()):
        if type(value) is FunctionType and value.__globals__ is namespace and value is not register:
            hidden(value)
            if value not in left_to_cpython:
                STAND_INS.add(value)


# What follows a special method's return.


def after_init(answer: Any, instance: Any) -> Any:
    if answer is not None:
        raise TypeError(f"__init__() should return None, not '{c_name_of(type(answer))}'")
    return instance


def after_setter(answer: Any) -> None:
    return None


def get_or_ask(getter: Any, hook: Any, owner: Any, name: str) -> Any:
    """Read a property of an object that also has `__getattr__`."""
    try:
        return getter(owner)
    except AttributeError:
        pass
    return hook(owner, name)


def after_update(array: Any, report: Any, ufunc: Any, flags: int) -> Any:
    """Report the floating-point errors of an update in place, which NumPy does once all of it is done."""
    report(ufunc, flags)
    return array


def after_operator(answer: Any, left: Any, right: Any, rest: Any, symbol: str) -> Any:
    """Give an operator's answer, or try the methods in `rest`, each named with whether its operands are swapped."""
    return answer if answer is not NotImplemented else _declined(left, right, rest, symbol)


def _declined(left: Any, right: Any, rest: Any, symbol: str) -> Any:
    for name, swapped in rest:
        first, second = (right, left) if swapped else (left, right)
        method = lookup(type(first), name)
        if method is not MISSING:
            bind = lookup(type(method), "__get__")
            answer = (method if bind is MISSING else bind(method, first, type(first)))(second)
            if answer is not NotImplemented:
                return answer
    if symbol in ("==", "!="):
        return (left is right) == (symbol == "==")
    names = f"'{c_name_of(type(left))}' and '{c_name_of(type(right))}'"
    if symbol in ("<", "<=", ">", ">="):
        raise TypeError(f"'{symbol}' not supported between instances of {names}")
    raise TypeError(f"unsupported operand type(s) for {'** or pow()' if symbol == '**' else symbol}: {names}")


def after_equal_for_unequal(answer: Any, left: Any, right: Any, rest: Any, symbol: str) -> Any:
    return after_operator(answer, left, right, rest, symbol) if answer is NotImplemented else not answer


def after_test(answer: Any, left: Any, right: Any, rest: Any, symbol: str, finish: Any) -> bool:
    return True if finish(answer, left, right, rest, symbol) else False  # noqa: SIM210


def after_bool(answer: Any, owner: Any) -> bool:
    return answer if type(answer) is bool else _converted(bool, answer, owner)


def after_len(answer: Any, owner: Any) -> int:
    return answer if type(answer) is int and 0 <= answer <= LONG_MAX else _converted(len, answer, owner)


def after_len_for_truth(answer: Any, owner: Any) -> bool:
    return after_len(answer, owner) > 0


def after_contains(answer: Any, inverted: bool) -> bool:
    return inverted is not (True if answer else False)  # noqa: SIM210


def after_iter(answer: Any, owner: Any) -> Any:
    return answer if is_iterator(answer) else _converted(iter, answer, owner)


def is_iterator(value: Any) -> bool:
    return lookup(type(value), "__next__") is not MISSING


def after_aiter(answer: Any) -> Any:
    if lookup(type(answer), "__anext__") is MISSING:
        name = c_name_of(type(answer))
        raise TypeError(f"'async for' received an object from __aiter__ that does not implement __anext__: {name:.100}")
    return answer


def _converted(builtin: Any, answer: Any, owner: Any) -> Any:
    """Have a namesake of the owner give the odd answer again, so that CPython itself converts or refuses it."""
    cls = type(owner)
    namespace = dict.fromkeys(("__bool__", "__len__", "__iter__"), staticmethod(repeat(answer).__next__))
    return builtin(
        type(cls.__name__, (), namespace | {"__module__": cls.__module__, "__qualname__": cls.__qualname__})()
    )


def fail(error: BaseException) -> Any:
    raise error


def fail_without_context(error: BaseException) -> Any:
    try:
        raise error
    except BaseException:
        error.__context__ = None
        raise


def attempt(function: Any, *args: Any) -> Any:
    """Call a C function of the library's table, and give its result or its ValueError."""
    try:
        return function(*args)
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        return error.with_traceback(None)


def is_refusal(answer: Any) -> bool:
    return type(answer) is ValueError


def renewed(error: ValueError) -> ValueError:
    """Give the error back. In a region, its rule makes a virtual exception like it."""
    return error


def attempted(function: Any, *args: Any) -> Any:
    answer = attempt(function, *args)
    if is_refusal(answer):
        raise renewed(answer)
    return answer


def are_equal(stored: Any, key: Any) -> bool:
    return True if stored == key else False  # noqa: SIM210


def default_for(table: Any, key: Any, factory: Any) -> Any:
    value = factory()
    if DEFAULTDICT_KEEPS_FIRST:
        return set_default(table, key, value)
    table[key] = value
    return value


set_default = dict.setdefault


register(globals(), left_to_cpython=(_declined, _converted))
