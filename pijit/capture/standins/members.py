"""Lets the step of a lazy builtin read and write that iterator's members, by their names in its form.

While the iterator is virtual, rules make these into uses of its fields. After an exit they touch the real object.
"""

from pijit.capture.standins import register
from pijit.cpython.frames import NULL
from pijit.graph.lazy import LAZY, Member
from pijit.platform.light_typing import Any


def _member(iterator: object, name: str) -> Member:
    form = LAZY[id(type(iterator))]
    return form.members[form.indexes[name]]


def is_set(iterator: object, name: str) -> bool:
    """Whether a `State` holds anything yet. Ask this before reading it."""
    return _member(iterator, name).read(iterator) is not NULL


def read(iterator: object, name: str) -> Any:
    return _member(iterator, name).read(iterator)


def write(iterator: object, name: str, value: object) -> None:
    _member(iterator, name).write(iterator, value)


def clear(iterator: object, name: str) -> None:
    """Make a `State` empty again."""
    _member(iterator, name).write(iterator, NULL)


register(globals(), left_to_cpython=(_member,))
