"""The table of virtual objects: those that a region has made, but has not had to build.

Capture works from it when one escapes, is merged, iterated or released, and so does an exit when it builds them all.
`form.py` says what a row can state. The comment beside a row names its fields.
"""

import sys
from collections.abc import Callable, Sequence
from types import CellType, CodeType, CoroutineType, FunctionType, GeneratorType, MethodType

from pijit.cpython import layout
from pijit.cpython.frames import NULL
from pijit.cpython.iterators import empty_source
from pijit.cpython.listing import Listing
from pijit.cpython.memory import WORDS, empty_instance
from pijit.cpython.originals import functools, itertools, operator
from pijit.cpython.semantics import CLOSE_EMPTIES_STACK_FIRST, FRAMES_CLEAR_BACKWARDS
from pijit.graph.form import ALL, Call, Form
from pijit.graph.kinds import INT_MAX, Kind
from pijit.graph.lazy import Flag, Lazy, State, after_step
from pijit.graph.scope import Scope
from pijit.platform.light_typing import Any, NamedTuple


class Named(NamedTuple):
    """The detail of an instance: its kind, and the name of each field."""

    kind: Kind
    names: tuple[str, ...]


class Definition(NamedTuple):
    code: CodeType
    scope: Scope


class Continuation(NamedTuple):
    """Where a generator goes on, and the loops whose first pass it is in."""

    listing: Listing
    scope: Scope
    pc: int = 0
    laps: frozenset[int] = frozenset()


class Position(NamedTuple):
    listing: Listing
    pc: int


class Ended(NamedTuple):
    """Where a frame stood when an exception left it."""

    listing: Listing
    scope: Scope
    pc: int


def _calling(cls: type) -> Callable[..., Any]:
    """Give a `make` for a class that takes the fields as its arguments."""
    return lambda call, detail, *fields: call(cls, *fields)


def _backwards(detail: object, count: int) -> Sequence[int]:
    return range(count - 1, -1, -1)


# Containers and instances. Capture has operations of its own for making these.


def _fill_instance(instance: object, detail: Named, fields: list[object]) -> None:
    for name, value in zip(detail.names, fields, strict=True):
        object.__setattr__(instance, name, value)


def _fill_cell(cell: CellType, detail: None, fields: list[object]) -> None:
    if fields[0] is not NULL:
        cell.cell_contents = fields[0]


TUPLE = Form[None](
    "tuple", tuple, lambda call, _, *items: items, has_items=True, can_be_in_cycle=True, release_order=_backwards
)
NAMED_TUPLE = Form[Kind](
    "named tuple",
    lambda kind: kind.cls,
    lambda call, kind, *items: call(tuple.__new__, kind.cls, items),
    has_items=True,
    release_order=_backwards,
)
LIST = Form[None](
    "list",
    list,
    _calling(list),
    made_from=0,
    fill=lambda items, _, fields: items.extend(fields),
    has_items=True,
    release_order=_backwards,
)
DICT = Form[tuple[str, ...]](  # a value for each key in the detail
    "dict", dict, _calling(dict), made_from=0, fill=lambda table, keys, values: table.update(zip(keys, values))
)
CELL = Form[None]("cell", CellType, _calling(CellType), made_from=0, fill=_fill_cell)  # its contents, or NULL
INSTANCE = Form[Named](
    "instance",
    lambda named: named.kind.cls,
    lambda call, named: call(empty_instance, named.kind.cls),
    made_from=0,
    fill=_fill_instance,
    has_named_fields=True,
)
SLICE = Form[None]("slice", slice, _calling(slice))  # start, stop, step
RANGE = Form[None]("range", range, _calling(range))  # start, stop, step

# Functions and methods.

FUNCTION = Form[Definition](  # defaults, closure
    "function",
    FunctionType,
    lambda call, definition, *fields: call(FunctionType, *definition, None, *fields),
    can_be_in_cycle=True,
    runs_python=True,
)
METHOD = Form[None]("method", MethodType, _calling(MethodType), runs_python=True)  # function, owner
BUILTIN_METHOD = Form[Any](  # owner; the detail is the descriptor. Without a class, `__get__` crashes on some.
    "builtin method", None, lambda call, method, owner: call(type(method).__get__, method, owner, method.__objclass__)
)
CLASS_METHOD = Form[tuple[type, str]]("class method", None, lambda call, place: call(getattr, *place))  # of a C class
SUPER = Form[None]("super", super, _calling(super), can_escape=False)  # class, instance

# Numbers and arrays.

_WIDE_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<<": operator.lshift,
    "^": operator.xor,
    "|": operator.or_,
}


def _numpys(name: str) -> Callable[[object], Any]:
    """Only the program imports NumPy."""
    return lambda detail: vars(sys.modules["numpy._core"])[name]


_ndarray, _complex128 = _numpys("ndarray"), _numpys("complex128")


# An integer past 64 bits, kept as its formula: two operands, and the operator's symbol as the detail.
WIDE = Form[str]("wide", int, lambda call, symbol, *operands: call(_WIDE_OPERATORS[symbol], *operands))
# The details of these are recipes from `pijit/arrays/`, which build the array when they are called.
SMALL_ARRAY = Form[Any]("small array", _ndarray, lambda call, recipe, *elements: call(recipe, *elements))
INTEGERS = Form[Any]("integers", _ndarray, lambda call, recipe, *elements: call(recipe, *elements))
VIEW = Form[Any]("view", _ndarray, lambda call, recipe, *fields: call(recipe, *fields))  # parent, integers
RECORD = Form[Any]("record", _numpys("void"), lambda call, recipe, *fields: call(recipe, *fields))  # array, indexes
FLAT = Form[None]("flat", _numpys("flatiter"), lambda call, _, array: call(getattr, array, "flat"))
CONVERTER = Form[type]("array converter", lambda cls: cls, lambda call, cls, array: call(cls, array))
FLAGS = Form[None]("flags", None, lambda call, _, array: call(getattr, array, "flags"))
COMPLEX_SCALAR = Form[None]("complex scalar", _complex128, lambda call, _, number: call(_complex128(None), number))
TIME = Form[tuple[type, str]](  # a count; the detail is the class and the unit
    "time", lambda detail: detail[0], lambda call, detail, count: call(detail[0], count, detail[1])
)

# Iterators whose steps capture takes itself.

_STRICT_ZIP = functools.partial(zip, strict=True)


def set_index(call: Call, iterator: object, index: object) -> object:
    """Move a sequence's iterator to the index, but no further than its end."""
    call(operator.call, call(getattr, iterator, "__setstate__"), index)
    return iterator


def _indexed(name: str, start: Callable[[Any], object]) -> Form[type | None]:
    """Make the form of an iterator whose fields are a sequence and an index.

    The detail is the sequence's builtin class, or None for a buffer.
    """

    def fill(iterator: object, detail: object, fields: list[int]) -> None:
        # `set_index` would not go past the end of a list that has shrunk, and that may grow again.
        WORDS[(id(iterator) + layout.ITERATOR_INDEX) >> 3] = fields[1]

    def make(call: Call, detail: object, source: object) -> object:
        return call(start, source)

    return Form(name, None, make, made_from=1, fill=fill, is_iterator=True, is_inline=True)


def _make_exhausted(call: Call, detail: tuple[type, bool], *text: object) -> object:
    cls, is_forward = detail
    if text:
        iterator = set_index(call, call(iter, *text), INT_MAX)
    else:
        iterator = call(iter if is_forward else reversed, empty_source(cls))
    call(next, iterator, None)
    return iterator


RANGE_ITERATOR = Form[None](  # position, stop, step
    "range iterator", None, lambda call, _, *bounds: call(iter, call(range, *bounds)), is_iterator=True, is_inline=True
)
SEQUENCE_ITERATOR, REVERSED_ITERATOR = _indexed("sequence iterator", iter), _indexed("reversed iterator", reversed)
# What is left of those two. The detail is the sequence's class, and whether it went forward. A string stays as a field,
# since the class of its iterator depends on whether it is ASCII.
EXHAUSTED = Form[tuple[type, bool]]("exhausted", None, _make_exhausted, is_iterator=True, is_inline=True)
ENUMERATE = Form[None](  # source, count
    "enumerate", enumerate, _calling(enumerate), is_iterator=True, sources=1, is_inline=True, stays_exhausted=None
)
ISLICE = Form[None]("islice", itertools.islice, _calling(itertools.islice), is_iterator=True, sources=1)  # source, left
ZIP = Form[bool](  # sources; the detail says whether it is strict
    "zip",
    zip,
    lambda call, is_strict, *sources: call(_STRICT_ZIP if is_strict else zip, *sources),
    is_iterator=True,
    release_order=_backwards,
    sources=ALL,
    is_inline=True,
    has_stand_in=True,
    stays_exhausted=False,
)
CHAIN = Form[None](  # an iterator for each part
    "chain", itertools.chain, _calling(itertools.chain), is_iterator=True, sources=ALL, has_stand_in=True
)

# Lazy builtins. Such a row and a step in `capture/standins/steps.py` are all that one needs: see `docs/extending.md`.

MAP = Lazy(map, lambda function, /, *iterables: ..., "iterables", releases="iterables function")
FILTER = Lazy(filter, lambda function, iterable, /: ..., "iterable")
FILTERFALSE = Lazy(itertools.filterfalse, lambda function, iterable, /: ..., "iterable")
STARMAP = Lazy(itertools.starmap, lambda function, iterable, /: ..., "iterable")
COMPRESS = Lazy(itertools.compress, lambda data, selectors: ..., "data selectors")
TAKEWHILE = Lazy(
    itertools.takewhile,
    lambda predicate, iterable, /: ...,
    "iterable",
    Flag("has_stopped", lambda: after_step(itertools.takewhile(bool, [0]))),
)
PAIRWISE = Lazy(
    itertools.pairwise,
    lambda iterable, /: ...,
    "iterable",
    State("old", lambda marker: after_step(itertools.pairwise([0, marker]))),
    is_inline=True,
    stays_exhausted=True,
)
ACCUMULATE = Lazy(
    itertools.accumulate,
    lambda iterable, func=None, *, initial=None: ...,
    "iterable",
    State("total", lambda marker: after_step(itertools.accumulate([marker]))),
    releases="func total iterable initial",
)

# Generators and coroutines, which `runtime/landing.py` builds. The fields are the slots of the frame, if it is not
# running or finished, and then the name and the qualified name.

NAMES_OF_GENERATOR = 2


def _order_in_generator(detail: Continuation, count: int) -> Sequence[int]:
    """A generator that dies is closed. If that throws an exception into it, its stack is emptied first."""
    listing, slots = detail.listing, range(count - NAMES_OF_GENERATOR)
    variables, stack = slots[: len(listing.names)], slots[len(listing.names) :]
    order: Sequence[int] = slots
    if FRAMES_CLEAR_BACKWARDS:
        order = slots[::-1]
    elif stack and detail.pc > listing.start and (CLOSE_EMPTIES_STACK_FIRST or listing.delegates_at(detail.pc - 1)):
        order = [*stack[::-1], *variables]
    return [*order, *range(len(slots), count)]


def _generator(name: str, is_iterator: bool = True) -> Form[Continuation]:
    def cls(detail: Continuation) -> type:
        return CoroutineType if detail.listing.is_coroutine else GeneratorType

    return Form(
        name,
        cls,
        release_order=_order_in_generator,
        is_generator=True,
        is_iterator=is_iterator,
        runs_python=True,
        keeps_paths_apart=True,
    )


NEW_GENERATOR, SUSPENDED_GENERATOR = _generator("new generator"), _generator("suspended generator")
RUNNING_GENERATOR = _generator("running generator", is_iterator=False)  # CPython refuses to step it
FINISHED_GENERATOR = _generator("finished generator")

# An exception that the region catches, and what belongs to it. `runtime/raising.py` builds those without a `make`.

EXCEPTION_FIELDS = ("args", "__traceback__", "__cause__", "__context__")  # as they are released, after its dict


def _order_in_exception(named: Named, count: int) -> Sequence[int]:
    ranks = [EXCEPTION_FIELDS.index(name) if name in EXCEPTION_FIELDS else -1 for name in named.names]
    return sorted(range(count), key=ranks.__getitem__)


def _order_in_frame(detail: Ended, count: int) -> Sequence[int]:
    return [*range(count - 2, -1, -1), count - 1] if FRAMES_CLEAR_BACKWARDS else range(count)


EXCEPTION = Form[Named](
    "exception",
    lambda named: named.kind.cls,
    lambda call, named: call(BaseException.__new__, named.kind.cls),
    made_from=0,
    fill=_fill_instance,
    release_order=_order_in_exception,
    has_named_fields=True,
    is_of_exception=True,
)
TRACEBACK = Form[Position]("traceback", is_of_exception=True)  # the next entry, a frame
LIVE_FRAME = Form[int]("live frame")  # it stands for the frame at this depth, and becomes a dead one when that is left
DEAD_FRAME = Form[Ended]("dead frame", release_order=_order_in_frame, is_of_exception=True)  # variables, the caller
POSITION = Form[Position]("position", is_of_exception=True)  # what a handler is told of where the exception came from
# It stands on the stack in the place of the exception that was being handled before. Its field is the present one.
HANDLING = Form[None]("handling", is_of_exception=True)
HANDLED = Form[None]("handled")  # the same, once the handler has ended
OUTER_EXCEPTION = Form[None]("outer exception")  # whatever was being handled when the unit started
