"""Derives the form of a lazy builtin, such as `map`, from its signature and a list of what it remembers.

The fields are the C object's members: the constructor's arguments, and then its state. Their offsets are found by
looking into sample objects, so no row depends on a release's layout. With those, an exit can give a real object any
state, and a region can take a running one apart.
"""

import gc
from collections.abc import Callable, Sequence
from enum import Enum

from pijit.cpython import memory
from pijit.cpython.frames import NULL
from pijit.cpython.host import hidden
from pijit.cpython.listing import VARARGS
from pijit.graph.form import ALL, Call, Field, Form
from pijit.platform.light_typing import Any, NamedTuple

_HEADER = 16  # bytes before an object's first member


class Holds(Enum):
    OBJECT = "an object, or nothing"
    FLAG = "0 or 1"
    SOURCE = "an iterator"
    SOURCES = "a tuple of iterators, each of which is a field"


class State(NamedTuple):
    """A member that holds an object and starts empty. `example` makes an iterator in which it holds the given one."""

    name: str
    example: Callable[[object], object]


class Flag(NamedTuple):
    """A member that starts as 0. `example` makes an iterator in which it is 1."""

    name: str
    example: Callable[[], object]


class Member(NamedTuple):
    name: str
    holds: Holds
    offset: int
    default: object  # NULL if it starts empty, or if the argument is required

    @hidden
    def read(self, iterator: object) -> object:
        bits = memory.WORDS[(id(iterator) + self.offset) >> 3]
        return bits == 1 if self.holds is Holds.FLAG else memory.object_at(bits) if bits else self.default

    @hidden
    def write(self, iterator: object, value: object) -> None:
        """NULL empties it. No frame of ours may be visible when the old value dies, since its finaliser may look."""
        index = (id(iterator) + self.offset) >> 3
        if self.holds is Holds.FLAG:
            memory.WORDS[index] = 1 if value else 0
            return
        bits = 0 if value is NULL else id(memory.incref(value))
        old, memory.WORDS[index] = memory.WORDS[index], bits
        if old:
            memory.decref(memory.object_at(old))


def after_step(iterator: Any) -> object:
    """Give the iterator once it has taken a step, for the example of a `State` or a `Flag`."""
    next(iterator, None)
    return iterator


def _offsets_holding(sample: object, bits: int) -> list[int]:
    return [at for at in range(_HEADER, type(sample).__basicsize__, 8) if memory.field(sample, at) == bits]


class Lazy(Form[None]):
    """The form of an iterator whose step is the stand-in `<name>_step`.

    `signature` has the parameters of `cls`, and is never called. `sources` names those that are iterables.
    `releases` names all the members in the order in which a dying iterator releases them, if that is not the row's.
    """

    def __init__(
        self,
        cls: type,
        signature: Callable[..., object],
        sources: str,
        *state: State | Flag,
        releases: str = "",
        is_inline: bool = False,
        stays_exhausted: bool = False,
    ) -> None:
        self.builtin, self.signature = cls, signature
        self.positional = signature.__code__.co_argcount + bool(signature.__code__.co_flags & VARARGS)
        self.members, blank = self._find_arguments(sources.split())
        self.members += [self._find_state(member, blank) for member in state]
        self.indexes = {member.name: index for index, member in enumerate(self.members)}
        self.zeros = sorted({*blank} - {member.offset for member in self.members})  # options that the row lacks
        self.is_variadic = any(member.holds is Holds.SOURCES for member in self.members)
        if self.is_variadic and self.members[-1].holds is not Holds.SOURCES:
            raise ValueError(f"nothing can follow the starred parameter of {cls.__name__}")
        if releases and sorted(releases.split()) != sorted(self.indexes):
            raise ValueError(f"`releases` must name each member of {cls.__name__} once")
        self._releases = [self.indexes[name] for name in releases.split() or self.indexes]
        super().__init__(
            cls.__name__,
            cls,
            self._make,
            made_from=ALL if self.is_variadic else self.positional,
            fill=self._fill,
            release_order=self._release_order,
            is_iterator=True,
            is_inline=is_inline,
            has_stand_in=True,
            stays_exhausted=stays_exhausted,
        )
        LAZY[id(cls)] = self

    def _find_arguments(self, sources: list[str]) -> tuple[list[Member], list[int]]:
        """Give a member for each parameter, and the offsets of the words that are 0 in a new iterator."""
        code = self.signature.__code__
        named = code.co_argcount + code.co_kwonlyargcount
        starred = code.co_varnames[named : named + 1] if code.co_flags & VARARGS else ()
        plain = code.co_varnames[: code.co_argcount]
        names = [*plain, *starred, *code.co_varnames[code.co_argcount : named]]
        defaults = dict(zip(plain[::-1], (self.signature.__defaults__ or ())[::-1]))
        defaults |= self.signature.__kwdefaults__ or {}
        # An iterator is kept as it is, whatever it is passed for.
        markers: dict[str, object] = {name: iter([]) for name in names}
        given = [markers[name] for name in names[: self.positional]]
        sample = self.builtin(*given, **{name: markers[name] for name in names[self.positional :]})
        members = []
        for name, marker in markers.items():
            holds = Holds.SOURCE if name in sources else Holds.OBJECT
            if name in starred:
                marker, holds = next(part for part in gc.get_referents(sample) if part == (marker,)), Holds.SOURCES
            default = defaults.get(name, NULL)
            members.append(Member(name, holds, self._only(name, _offsets_holding(sample, id(marker))), default))
        return members, _offsets_holding(sample, 0)

    def _find_state(self, member: State | Flag, blank: list[int]) -> Member:
        if isinstance(member, Flag):
            found, holds, default = _offsets_holding(member.example(), 1), Holds.FLAG, False
        else:
            marker = object()
            found, holds, default = _offsets_holding(member.example(marker), id(marker)), Holds.OBJECT, NULL
        return Member(member.name, holds, self._only(member.name, [at for at in found if at in blank]), default)

    def _only(self, name: str, offsets: list[int]) -> int:
        if len(offsets) != 1:
            raise ValueError(f"the member {name} of {self.builtin.__name__} was found in {len(offsets)} places")
        return offsets[0]

    def _release_order(self, detail: None, count: int) -> list[int]:
        """List the fields as they are released. A starred member is a tuple, which releases its items last to first."""
        order: list[int] = []
        for index in self._releases:
            order += reversed(range(index, count)) if self.members[index].holds is Holds.SOURCES else [index]
        return order

    def _make(self, call: Call, detail: None, *arguments: object) -> object:
        return call(self.builtin, *arguments)

    def _fill(self, iterator: object, detail: None, fields: list[object]) -> None:
        for member, value in self.beyond_arguments(fields):
            if value is not member.default:
                member.write(iterator, value)

    def beyond_arguments(self, fields: Sequence[Field]) -> list[tuple[Member, Field]]:
        """Give the members that positional arguments do not set, each with its field."""
        return list(zip(self.members[self.positional :], fields[self.positional :], strict=False))

    def sources_among(self, fields: Sequence[Field]) -> Sequence[Field]:
        members = [*self.members, *self.members[-1:] * (len(fields) - len(self.members))]
        return [field for member, field in zip(members, fields, strict=True) if member.holds in _ITERATORS]


_ITERATORS = (Holds.SOURCE, Holds.SOURCES)
LAZY: dict[int, Lazy] = {}  # by the identity of the class
