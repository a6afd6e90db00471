"""Calls of C functions, during which no Python code may run.

Some of them look for signals, and would run a handler that could free what the region has borrowed. CPython runs
handlers only in its main thread, so for the length of the call it is told that it has none. A call that takes long
without handlers, or that CPython would finish in Python (`_pylong`), is left to CPython.
"""

from typing import Any

from pijit.codegen.native import offsets
from pijit.codegen.native.language import seldom, shared
from pijit.codegen.native.lowering import context, lists, long_integers, system
from pijit.codegen.native.lowering.digits import compact_value, digit_count, is_compact
from pijit.codegen.native.lowering.references import decref_harmless, has_type
from pijit.codegen.native.lowering.values import LONGEST_INT
from pijit.codegen.native.primitives import (
    Object,
    Operand,
    address,
    ask,
    c,
    load,
    require,
    select,
    set_word,
    store,
    to_word,
    word,
)
from pijit.codegen.native.primitives import exported_data as data
from pijit.cpython import audit, layout
from pijit.cpython.originals import math, operator
from pijit.graph import kinds

_MOST_DIGIT_STEPS = 1 << 20  # a millisecond or two
_LONGEST_NUMERAL = 4000  # characters
_MOST_FACTORS = 3000


@shared
def shielded_call(function: int, count: int, keywords: int) -> int:
    runtime, thread = data("_PyRuntime"), system.thread_identity()
    if word(runtime + layout.RUNTIME_MAIN_THREAD, "") != thread:  # the main thread may run while the GIL is released
        return c.PyObject_Vectorcall(function, context.place(offsets.ARGUMENTS), count, keywords)
    set_word(runtime + layout.RUNTIME_MAIN_THREAD, 0, "")
    result = c.PyObject_Vectorcall(function, context.place(offsets.ARGUMENTS), count, keywords)
    set_word(runtime + layout.RUNTIME_MAIN_THREAD, thread, "")
    pending = layout.RUNTIME_SIGNALS_PENDING and load("i32", runtime + layout.RUNTIME_SIGNALS_PENDING, "volatile")
    if pending:  # a signal that came meanwhile has not raised the flag
        store("u8", context.get(offsets.BREAKER), 1, "state")
    return result


def call_with(function: int, args: tuple[int, ...], keywords: tuple[str, ...] = ()) -> int:
    for index, arg in enumerate(args):
        context.put(offsets.ARGUMENTS + 8 * index, arg)
    return shielded_call(function, len(args) - len(keywords), address(keywords) if keywords else 0)


def _digits(value: int) -> int:
    return digit_count(value) if has_type(value, int) else 0


@shared
def is_short(value: int) -> int:
    if has_type(value, str):
        return to_word(word(value + layout.SIZE) <= _LONGEST_NUMERAL)
    return to_word(_digits(value) <= LONGEST_INT)


@shared
def is_short_product(a: int, b: int) -> int:
    x, y = _digits(a), _digits(b)
    return to_word((select(x < y, x, y) <= LONGEST_INT) & (x * y <= _MOST_DIGIT_STEPS))


def _magnitude(value: int) -> int:
    """Give a count's value, capped at one digit; 0 for what is no integer."""
    if not has_type(value, int):
        return 0
    return compact_value(value) if is_compact(value) else 1 << layout.DIGIT_BITS


@shared
def is_short_power(base: int, exponent: int) -> int:
    bits = _digits(base) * layout.DIGIT_BITS
    return to_word(bits == 0 or (is_short(base) and bits * _magnitude(exponent) < _MOST_DIGIT_STEPS >> 3))


@shared
def is_short_modular_power(base: int, exponent: int, modulus: int) -> int:
    steps = _digits(exponent) * layout.DIGIT_BITS * _digits(modulus) * _digits(modulus)
    return to_word(is_short(base) and is_short(exponent) and is_short(modulus) and steps <= _MOST_DIGIT_STEPS)


@shared
def has_few_factors(count: int) -> int:
    return to_word(_magnitude(count) <= _MOST_FACTORS)


_PRODUCTS = (operator.mul, operator.floordiv, operator.mod, operator.truediv, divmod)
_QUADRATIC = (int, round, math.gcd, math.lcm, math.isqrt, math.comb, math.perm)


def require_short(function: Any, args: tuple[int, ...]) -> None:
    if function in _PRODUCTS:
        require(is_short_product(*args))
    if function in (pow, operator.pow):
        require(is_short_power(*args) if len(args) == 2 else is_short_modular_power(*args))
    if function in _QUADRATIC:
        for arg in args:
            require(is_short(arg))
    if function in (math.factorial, math.comb, math.perm) and args:
        require(has_few_factors(args[-1]))
    if function is round and len(args) == 2:  # it works out a power of ten
        require(not has_type(args[0], int) or _magnitude(args[1]) > -_MOST_FACTORS)


@shared
def is_audited() -> int:
    if not c.PySys_Audit(address(audit.EVENT) + layout.BYTES_DATA, address(audit.NO_FORMAT) + layout.BYTES_DATA):
        return 0
    c.PyErr_Clear()
    return 1


def unaudited_guard() -> None:
    require(not is_audited())


def _call_if_short(function: Any, args: tuple[int, ...]) -> int:
    require_short(function, args)
    return call_with(address(function), args)


def _of_integers(function: Any, a: int, b: int) -> int:
    are_exact = has_type(a, int) & has_type(b, int)
    if function is operator.mul and are_exact and long_integers.can_multiply(a, b):
        return long_integers.product(a, b)
    if function is not operator.mul and are_exact and long_integers.can_divide(a, b):
        return long_integers.floor_division(a, b, function is operator.mod)
    return _call_if_short(function, (a, b))


def call(k: Any, *args: Object) -> int:
    if k in (operator.mul, operator.floordiv, operator.mod) and ask("gives", kinds.BIG):
        result = _of_integers(k, *args)
    elif k is operator.add and ask("gives", kinds.LIST):
        result = lists.concatenated(*args)
    else:
        result = _call_if_short(k, args)
    require(result)
    return result


@seldom
def take_error() -> int:
    first = context.place(offsets.ARGUMENTS)
    c.PyErr_Fetch(first, first + 8, first + 16)
    c.PyErr_NormalizeException(first, first + 8, first + 16)
    return _with_traceback(first)


def take_made_error() -> int:
    """Take an error that is an instance already, without asking its metaclass."""
    first = context.place(offsets.ARGUMENTS)
    c.PyErr_Fetch(first, first + 8, first + 16)
    return _with_traceback(first)


def _with_traceback(first: int) -> int:
    cls, error, traceback = word(first, ""), word(first + 8, ""), word(first + 16, "")
    if traceback:
        c.PyException_SetTraceback(error, traceback)
        decref_harmless(traceback)
    decref_harmless(cls)
    return error


def attempt(function: Operand, *args: Object) -> int:
    require_short(function.node.attr, args)
    result = call_with(function.value, args)
    if result:
        return result
    require(c.PyErr_Occurred() == address(ValueError))
    return take_error()
