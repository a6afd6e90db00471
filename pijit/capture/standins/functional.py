"""`operator`, `functools` and `math.prod`."""

from pijit.capture.standins import register
from pijit.capture.standins.consumers import as_iterable
from pijit.cpython.layout import MEMO_MISSES
from pijit.cpython.memory import MISSING, WORDS
from pijit.cpython.originals import functools
from pijit.platform.light_typing import Any

reduce = functools.reduce

_BINARY = {
    **dict(add="+", sub="-", mul="*", truediv="/", floordiv="//", mod="%", pow="**", matmul="@"),  # noqa: C408
    **dict(lshift="<<", rshift=">>", and_="&", or_="|", xor="^", is_="is", is_not="is not"),  # noqa: C408
    **dict(lt="<", le="<=", eq="==", ne="!=", gt=">", ge=">="),  # noqa: C408
}
_FORMULAS = {name: f"a, b: a {symbol} b" for name, symbol in _BINARY.items()}
_FORMULAS |= {"neg": "a: -a", "pos": "a: +a", "invert": "a: ~a", "not_": "a: not a", "truth": "a: not not a"}
_FORMULAS |= {"abs": "a: abs(a)", "getitem": "a, b: a[b]", "contains": "a, b: b in a"}
OPERATORS = dict(zip(_FORMULAS, eval(", ".join([f"lambda {formula}" for formula in _FORMULAS.values()]))))
globals().update({f"operator_{name}": function for name, function in OPERATORS.items()})


def items_at(owner: Any, *keys: Any) -> tuple[Any, ...]:
    items: tuple[Any, ...] = ()
    for key in keys:
        items += (owner[key],)
    return items


def attributes_named(owner: Any, *names: str) -> tuple[Any, ...]:
    items: tuple[Any, ...] = ()
    for name in names:
        items += (getattr(owner, name),)
    return items


def reduced(function: Any, iterator: Any, total: Any) -> Any:
    items = as_iterable(iterator)
    if total is MISSING:
        for total in items:  # noqa: B007
            break
        else:
            return _refuse_empty(function)
    # CPython keeps the arguments of one call until it has those of the next. In this order of variables, an exception
    # releases the second before the first, whichever way the frame is cleared.
    item = second = first = total
    for item in items:
        first = total
        second = item
        total = function(first, second)
    del item, second, first
    return total


def _refuse_empty(function: Any) -> Any:
    return reduce(function, ())


def product_of(iterable: Any, total: Any) -> Any:
    for item in iterable:
        total = total * item
        del item
    return total


def count_miss(memo: Any) -> None:
    WORDS[(id(memo) + MEMO_MISSES) >> 3] += 1


def recalled(memo: Any, key: Any, *args: Any) -> Any:
    """Call a cached function. The key has this frame to stand in, so it is the same on both ways from the lookup."""
    return look_up(memo, key, *args)


def look_up(memo: Any, key: Any, *args: Any) -> Any:
    return memo(*args)


def remembered(memo: Any, table: dict[Any, Any], key: Any, function: Any, *args: Any) -> Any:
    """Handle a miss of `functools.cache`, for a key that hashes without user code."""
    count_miss(memo)
    table[key] = value = function(*args)
    return value


register(globals(), left_to_cpython=(_refuse_empty,))
