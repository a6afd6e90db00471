"""Iteration and `with`, as twins do them. The iterators of containers hand on the objects that they were given."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from pijit.gradients import recording, unseen
from pijit.gradients.calls import CONTAINERS, MISSING, in_python, is_unseen, special
from pijit.gradients.tape import CURRENT, root_of


def _items_by_index(owner: Any) -> Iterator[Any]:
    for index in itertools.count():
        try:
            item = special(owner, "__getitem__")(index)
        except IndexError:
            return
        yield item


def _elements(vector: Any) -> Iterator[Any]:
    root = root_of(vector)
    for index, item in enumerate(vector):
        tape = CURRENT.get(None)
        yield recording.get_item(tape, vector, index) if tape and tape.has_active(root) else item


def _items_by_next(iterator: Any) -> Iterator[Any]:
    while (item := next_item(iterator, MISSING)) is not MISSING:
        yield item


def next_item(iterator: Any, /, *default: Any) -> Any:
    try:
        if in_python(type(iterator), "__next__"):
            return special(iterator, "__next__")()
        if is_unseen(iterator) and iterator.gi_code.co_filename != __file__:
            return unseen.call(CURRENT.get(), next, (iterator,), {}, f"the generator {iterator.__name__}")
        return next(iterator)
    except StopIteration:
        if not default:
            raise
    return default[0]


def iterable(value: Any) -> Any:
    """Return what gives the same items, in a way that is followed."""
    cls = type(value)
    if cls in CONTAINERS or CURRENT.get(None) is None:
        return value
    if cls is np.ndarray:
        return _elements(value) if value.ndim == 1 and value.dtype.kind == "f" else value
    if in_python(cls, "__iter__"):
        value = special(value, "__iter__")()
    elif in_python(cls, "__getitem__") and not hasattr(cls, "__iter__"):
        return _items_by_index(value)
    if in_python(type(value), "__next__") or (is_unseen(value) and value.gi_code.co_filename != __file__):
        return _items_by_next(value)
    return value


class _Context:
    def __init__(self, manager: Any) -> None:
        self.manager = manager

    def __enter__(self) -> Any:
        return special(self.manager, "__enter__")()

    def __exit__(self, *raised: Any) -> Any:
        return special(self.manager, "__exit__")(*raised)


def context(manager: Any) -> Any:
    is_followed = in_python(type(manager), "__enter__") and in_python(type(manager), "__exit__")
    return _Context(manager) if is_followed and type(manager) is not np.errstate else manager
