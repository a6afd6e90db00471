"""What can be required of an origin's value: its type, identity, equality, presence or printed form."""

from pijit.cpython import layout, memory
from pijit.cpython.memory import MISSING, word
from pijit.cpython.originals import struct
from pijit.graph.printer import describe
from pijit.guard.forms import Code, Rows, Stale
from pijit.guard.holding import Held, is_atom, is_dead
from pijit.guard.origins import KEYS_SHAPE, Origin, watch_value
from pijit.platform.light_typing import Any


class Test:
    """A condition on the value of an origin."""

    def passes(self, value: object) -> bool:
        raise NotImplementedError

    def emit(self, origin: Origin, code: Code) -> None:
        """Write instructions that miss unless the origin's value passes. By default they call the Python form."""
        code.push_result(lambda: self.passes(origin.read()))
        code.push_constant(True)
        code.require("is")

    def watch(self, origin: Origin, rows: Rows) -> None:
        """Add rows that stay as they are only while the origin's value passes, as it does now."""
        raise NotImplementedError


class Type(Test):
    """The value is of just this class."""

    def __init__(self, held: Held) -> None:
        self.held = held

    def passes(self, value: object) -> bool:
        return value is not MISSING and type(value) is self.held()

    def emit(self, origin: Origin, code: Code) -> None:
        if origin.emit(code):
            code.require_type(self.held)
        else:  # the same object is there, but its `__class__` can be assigned
            super().emit(origin, code)

    def watch(self, origin: Origin, rows: Rows) -> None:
        watch_value(origin, rows)
        rows.alive(self.held)
        rows.same(id(origin.read()) + layout.TYPE)

    def __str__(self) -> str:
        return f"has type {describe(self.held())}"


class Id(Test):
    """The value is this very object."""

    def __init__(self, held: Held) -> None:
        self.held = held

    def passes(self, value: object) -> bool:
        return value is self.held() and not is_dead(self.held)

    def emit(self, origin: Origin, code: Code) -> None:
        if origin.emit(code):
            code.push_held(self.held)
            code.require("is")

    def watch(self, origin: Origin, rows: Rows) -> None:
        watch_value(origin, rows)

    def __str__(self) -> str:
        return f"is {_shown(self.held())}"


class Equal(Test):
    """The value is an atom with the same types and bits, or a list or dict with the very same atoms as its values.

    For an atom, the quick forms look for the object that was last found equal.
    """

    def __init__(self, expected: Any) -> None:
        self.expected = expected

    def passes(self, value: object) -> bool:
        return _same(self.expected, value)

    def emit(self, origin: Origin, code: Code) -> None:
        if type(self.expected) in (list, dict):
            super().emit(origin, code)
        elif origin.emit(code):
            code.push_noted(origin.read)
            code.require("is")

    def watch(self, origin: Origin, rows: Rows) -> None:
        if is_atom(self.expected):
            watch_value(origin, rows)
        elif (address := origin.watch(rows)) is not None:
            rows.same(address)
            _watch_contents(origin.read(), rows)

    def __str__(self) -> str:
        return f"== {_shown(self.expected)}"


def _watch_contents(value: object, rows: Rows) -> None:
    """Add rows for a list or dict of atoms. It is not kept alive, so another object may come to have its address."""
    rows.same(id(value) + layout.TYPE)
    rows.same(id(value) + layout.SIZE)
    if type(value) is dict:
        if memory.field(value, layout.DICT_VALUES):
            raise Stale
        keys = memory.field(value, layout.DICT_KEYS)
        rows.same(id(value) + layout.DICT_KEYS)
        rows.same(keys + KEYS_SHAPE)
        rows.keep(*value.items())
        width = 2 if memory.BYTES[keys + layout.KEYS_KIND] else 3
        first, count = memory.first_entry(keys), width * word(keys + layout.KEYS_COUNT)
    elif type(value) is list:
        rows.same(id(value) + layout.LIST_ITEMS)
        rows.keep(*value)
        first, count = memory.field(value, layout.LIST_ITEMS), len(value)
    else:
        raise Stale
    for address in range(first, first + 8 * count, 8):
        rows.same(address)


def _shown(expected: Any) -> str:
    cls = type(expected)
    if cls is dict:
        return "{" + ", ".join(f"{_shown(key)}: {_shown(value)}" for key, value in expected.items()) + "}"
    if cls is tuple or cls is list:
        return ("({})" if cls is tuple else "[{}]").format(", ".join(map(_shown, expected)))
    return describe(expected)


def _same(expected: Any, value: Any) -> bool:
    cls = type(expected)
    if type(value) is not cls:
        return False
    if cls is dict:
        return _same((*expected,), (*value,)) and _same([*expected.values()], [*value.values()])
    if cls is list:  # its items may be handed on, so equal ones will not do
        return [*map(id, expected)] == [*map(id, value)]
    if cls is tuple:
        return len(value) == len(expected) and all(map(_same, expected, value))
    if cls in (float, complex):
        return struct.pack("dd", value.real, value.imag) == struct.pack("dd", expected.real, expected.imag)
    return bool(value == expected)


class Attr(Test):
    """The origin has a value, or has none."""

    def __init__(self, present: bool) -> None:
        self.present = present

    def passes(self, value: object) -> bool:
        return (value is not MISSING) == self.present

    def emit(self, origin: Origin, code: Code) -> None:
        origin.emit_presence(code, self.present)

    def watch(self, origin: Origin, rows: Rows) -> None:
        origin.watch(rows)

    def __str__(self) -> str:
        return "exists" if self.present else "does not exist"


class Repr(Test):
    """The value prints alike. Only `strict_trace=False` allows this: it runs the user's code, and can be fooled."""

    def __init__(self, expected: str) -> None:
        self.expected = expected

    @staticmethod
    def of(value: object) -> str | None:
        try:
            return None if value is MISSING else str.__str__(repr(value))
        except Exception:
            return None

    def passes(self, value: object) -> bool:
        return self.of(value) == self.expected

    def watch(self, origin: Origin, rows: Rows) -> None:
        rows.alive(origin.owner)
        rows.expire_after_one_run()  # no word can vouch for it

    def __str__(self) -> str:
        return f"prints as {self.expected[:60]}"
