"""One step of an iterator that keeps no state of its own. The inner ones are builtin, and are their own iterators."""

from typing import Any

from pijit.capture.standins import register


def map_step(function: Any, inner: Any) -> Any:
    for item in inner:
        return function(item)
    raise StopIteration


def starmap_step(function: Any, inner: Any) -> Any:
    for items in inner:
        return function(*(items if type(items) is tuple else tuple(items)))
    raise StopIteration


def filter_step(function: Any, inner: Any, wanted: bool) -> Any:
    for item in inner:
        if item if function is None else function(item):
            if wanted:
                return item
        elif not wanted:
            return item
        del item
    raise StopIteration


def compress_step(pairs: Any) -> Any:
    for item, selected in pairs:
        if selected:
            return item
    raise StopIteration


def zip_step(*inners: Any) -> Any:
    items: tuple[Any, ...] = ()
    for inner in inners:
        for item in inner:
            items += (item,)
            break
        else:
            raise StopIteration
    return items


def chain_step(*inners: Any) -> Any:
    for inner in inners:
        for item in inner:
            return item
    raise StopIteration


def numbered(item: Any, number: int) -> tuple[int, Any]:
    return number, item


register(globals())
