"""Builtins that consume an iterable. As in C, each lets go of an item before it asks for the next.

C code releases what it holds before its caller releases the arguments. A frame is cleared forwards or backwards,
depending on the release, so a last variable, `_outlasts`, holds an argument that an error must release last.
"""

from pijit.capture.standins import LONG_MAX, LONG_MIN, register
from pijit.cpython.memory import MISSING
from pijit.cpython.originals import itertools, math
from pijit.cpython.semantics import CLOSE_GIVES_RESULT, SUM_COMPENSATES_INTS
from pijit.platform.light_typing import Any

repeat = itertools.repeat
isfinite = math.isfinite


def as_iterable(iterator: Any) -> Any:
    """Make an iterator safe for several loops in a row. C code never calls its `__iter__`, which may rewind it."""
    return relayed(iterator)


def relayed(iterator: Any) -> Any:
    return map(next, repeat(iterator))


def plain_sum(iterable: Any, total: Any) -> Any:
    for item in iterable:
        total = total + item
        del item
    return total


def compensated_sum(iterable: Any, total: Any) -> Any:
    """Add up as `sum` does from 3.12 on. It moves from integers to floats to anything, and never back."""
    items = as_iterable(iter(iterable))
    if type(total) is int and LONG_MIN <= total <= LONG_MAX:
        for item in items:
            total = total + item
            if not (
                (type(item) is int or type(item) is bool)
                and LONG_MIN <= item <= LONG_MAX
                and LONG_MIN <= total <= LONG_MAX
            ):
                del item
                break
        else:
            return total
    if type(total) is float:
        error = 0.0
        for item in items:
            if type(item) is not float:
                value = addend(item)
                if value is None:
                    total = (total + error if error and isfinite(error) else total) + item
                    del item
                    break
                if not SUM_COMPENSATES_INTS:
                    total += value
                    continue
                item = value
            moved = total + item
            error += (total - moved) + item if abs(total) >= abs(item) else (item - moved) + total
            total = moved
        else:
            return total + error if error and isfinite(error) else total
    if type(total) is complex:
        return sum(items, total)
    for item in items:
        total = total + item
        del item
    return total


def addend(item: Any) -> float | None:
    """The float that `sum` adds for an integer without leaving its loop of floats."""
    if type(item) is not int:
        if not _is_int(type(item)):
            return None
        item = int.__index__(item)
    return float(item) if SUM_COMPENSATES_INTS or LONG_MIN <= item <= LONG_MAX else None


_is_int = int.__subclasscheck__


def any_of(iterable: Any) -> bool:
    for item in iterable:
        if item:
            del item
            return True
        del item
    return False


def all_of(iterable: Any) -> bool:
    for item in iterable:
        if not item:
            del item
            return False
        del item
    return True


def extreme(iterable: Any, key: Any, default: Any, builtin: Any, largest: bool) -> Any:
    items = as_iterable(iter(iterable))
    for best in items:  # noqa: B007
        break
    else:
        return _refuse_empty(builtin) if default is MISSING else default
    best_value = best if key is None else key(best)
    for item in items:
        value = item if key is None else key(item)
        if value > best_value if largest else value < best_value:
            best_value = value
            best = item
        del item, value
    del best_value, items
    return best


def _refuse_empty(builtin: Any) -> Any:
    return builtin(())


def extend_list(target: list[Any], iterable: Any) -> None:
    for item in iterable:
        append(target, item)
        del item


append = list.append


def list_of(iterable: Any) -> list[Any]:
    result: list[Any] = []
    _outlasts = iterable
    for item in iterable:
        append(result, item)
        del item
    return result


def collect_for(consumer: Any, iterable: Any) -> Any:
    """Call a consumer that makes a list of its argument before it looks at it."""
    return consumer(list_of(iterable))


def next_of(iterator: Any, default: Any) -> Any:
    for item in iterator:
        return item
    return default


def unpacked(iterator: Any, count: int) -> Any:
    """Give the items as a tuple. If they are too few or too many, give an iterator for CPython to complain of."""
    items: tuple[Any, ...] = ()
    _outlasts = iterator
    for _ in range(count + 1):
        for item in iterator:
            items += (item,)
            del item
            break
        else:
            if len(items) == count:
                return items
            break
    found = len(items)
    del items
    return iter(range(found))


def next_or_stop(iterator: Any) -> Any:
    for item in iterator:
        return item
    raise StopIteration


def close(generator: Any) -> Any:
    """Close a suspended generator or coroutine."""
    try:
        raise GeneratorExit
    except GeneratorExit as raised:  # which has given it its context
        error = raised
    try:
        generator.throw(error)
    except GeneratorExit:
        return None
    except StopIteration as stop:
        return stop.value if CLOSE_GIVES_RESULT else None
    raise RuntimeError(f"{type(generator).__name__} ignored GeneratorExit")


register(globals(), left_to_cpython=(_refuse_empty,))
