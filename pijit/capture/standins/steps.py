"""One step of each lazy builtin. `<name>_step` gives the next item of the form of that name, or raises StopIteration.

A step gets the constructor's positional arguments, with a builtin iterator in the place of each iterable. If its first
parameter is `self`, that is the iterator itself, whose other members it reaches through `members.py`.
"""

from collections.abc import Callable, Iterator

from pijit.capture.standins import register
from pijit.capture.standins.members import clear, is_set, read, write
from pijit.platform.light_typing import Any

Function = Callable[..., object]


def map_step(function: Function, source: Iterator[object]) -> object:
    for item in source:
        return function(item)
    raise StopIteration


def starmap_step(function: Function, source: Iterator[Any]) -> object:
    for items in source:
        return function(*(items if type(items) is tuple else tuple(items)))
    raise StopIteration


def filter_step(function: Function | None, source: Iterator[object]) -> object:
    for item in source:
        if item if function is None else function(item):
            return item
        del item
    raise StopIteration


def filterfalse_step(function: Function | None, source: Iterator[object]) -> object:
    for item in source:
        if not (item if function is None else function(item)):
            return item
        del item
    raise StopIteration


def compress_step(pairs: Iterator[tuple[object, object]]) -> object:
    """Give the next selected item. Capture passes the two sources zipped."""
    for item, selected in pairs:
        if selected:
            return item
    raise StopIteration


def takewhile_step(self: object, predicate: Function, source: Iterator[object]) -> object:
    if not read(self, "has_stopped"):
        for item in source:
            if predicate(item):
                return item
            del item
            write(self, "has_stopped", True)
            break
    raise StopIteration


def pairwise_step(self: object, source: Iterator[object]) -> object:
    try:
        if not is_set(self, "old"):
            for first in source:
                write(self, "old", first)
                del first
                break
        if is_set(self, "old"):
            old = read(self, "old")
            for new in source:
                write(self, "old", new)
                return old, new
    except BaseException:
        _end_pairwise(self)
        raise
    _end_pairwise(self)
    raise StopIteration


def _end_pairwise(iterator: object) -> None:
    """Drop the source and the last item. Once its source has ended or failed, it never asks that again."""
    write(iterator, "iterable", iter(()))
    clear(iterator, "old")


def accumulate_step(self: object, source: Iterator[object], function: Function | None) -> object:
    del function  # or this frame might be the last to hold it, and it would outlive the total
    if read(self, "initial") is not None:
        write(self, "total", read(self, "initial"))
        write(self, "initial", None)
        return read(self, "total")
    for item in source:
        if not is_set(self, "total"):
            write(self, "total", item)
            return item
        if read(self, "func") is None:
            total = read(self, "total") + item
        else:
            total = read(self, "func")(read(self, "total"), item)
        del item
        write(self, "total", total)
        return total
    raise StopIteration


def zip_step(*sources: Iterator[object]) -> tuple[object, ...]:
    items: tuple[object, ...] = ()
    for source in sources:
        for item in source:
            items += (item,)
            break
        else:
            raise StopIteration
    return items


def chain_step(*sources: Iterator[object]) -> object:
    for source in sources:
        for item in source:
            return item
    raise StopIteration


def numbered(item: object, number: int) -> tuple[int, object]:
    """Give what an `enumerate` around one of these makes of its item."""
    return number, item


register(globals())
