"""Gives the addresses that machine code asks for by name. The names mean the same in every process."""

import ctypes
import types
from collections.abc import Callable, Iterable

from pijit.arrays import classes
from pijit.codegen.native import offsets
from pijit.cpython import audit, gil, layout, lookups, memory, quiet_classes
from pijit.cpython.frames import MISS, NULL
from pijit.cpython.late_errors import Unmade
from pijit.cpython.originals import array, builtins
from pijit.platform import c_library, unpatched
from pijit.runtime import helper, reserve
from pijit.runtime.trigger import MOVER, NATIVE_CONTEXT

_addresses: dict[str, int] = {}
FINDERS: dict[str, Callable[[str], int]] = {}  # for further sorts of symbol
OBJECT_NAMES: dict[int, str] = {}  # of those that shared functions may mention


def define_memory(name: str, values: Iterable[int]) -> str:
    """Make words that last as long as the process: a daemon thread may be in a kernel when the modules are cleared."""
    words = array.array("q", values)
    memory.incref(words)
    _addresses[f"memory.{name}"] = words.buffer_info()[0]
    return f"memory.{name}"


def define_objects(**objects: object) -> None:
    for name, value in objects.items():
        _addresses[f"object.{name}"], OBJECT_NAMES[id(value)] = id(memory.incref(value)), f"object.{name}"


def zeros(name: str, count: int) -> str:
    """Name words that start as zeros. They are made when the first code that needs them is linked."""
    return f"zeros.{name}.{count}"


def address_of(symbol: str) -> int:
    if symbol not in _addresses:
        _addresses[symbol] = _find(symbol)
    return _addresses[symbol]


def _find(symbol: str) -> int:
    sort, _, name = symbol.rpartition(".")
    if sort.startswith("zeros."):
        words = bytearray(8 * int(name))
        return ctypes.addressof(ctypes.c_char.from_buffer(memory.incref(words)))  # type: ignore[arg-type]
    if sort in ("", "c", "data", "libm"):
        return c_library.address_of(name)
    return FINDERS[sort](name)


def index_of(symbol: str, offset: int = 0) -> int:
    """Give the place in `memory.WORDS`."""
    return (address_of(symbol) + offset) >> 3


BARE = type("_", (), {})
_VECTORCALL = memory.field(types.FunctionType, layout.TYPE_VECTORCALL_OFFSET)

CONTEXT = zeros("context", offsets.VALUES // 8 + 3 * offsets.MOST_VALUES)
POLL_NOW = define_memory("poll", [0x80])  # stands in for the interpreter's flag once others have run; no signal's bit
SMALL_INTS = define_memory("ints", map(id, layout.SMALL_INTS))
CHARACTERS = define_memory("characters", map(id, map(chr, range(256))))
USER_DEALLOC = define_memory("dealloc", [memory.field(BARE, layout.TYPE_DEALLOC)])
USUAL_VECTORCALL = define_memory("vectorcall", [memory.field(index_of, _VECTORCALL)])
GETATTRS = define_memory("getattrs", [lookups.GENERIC_GETATTR, lookups.HOOKED_GETATTR, lookups.CLASS_GETATTR])
SWITCHES = define_memory("switches", [gil.switch_count_address(), 0])  # and the count when an operation began
NUMPY_CLASSES, HELPER_IS_RUNNING = "memory.numpy_classes", "memory.helper"
_addresses[HELPER_IS_RUNNING] = helper.IS_RUNNING.buffer_info()[0]
_addresses[NUMPY_CLASSES] = ctypes.addressof(classes.ADDRESSES)
QUIET_PLACES = 512  # of a hash table, each for a class and its word in `quiet_classes.FOUND`
QUIET = zeros("quiet", 2 * QUIET_PLACES)
QUIET_SHIFTS = 4, 13  # of a class's address, for its hash

memory.WORDS[index_of(CONTEXT, offsets.ALLOCATION_LIMIT)] = 1 << 62  # it lasts from run to run, and the first lowers it
memory.WORDS[index_of(CONTEXT, offsets.NEXT_VERSION)] = 1 << 62  # CPython's own counter never gets this far
memory.WORDS[index_of(CONTEXT, offsets.YOUNG)] = memory.young_generation()
NATIVE_CONTEXT[0] = address_of(CONTEXT)

_BUILTINS = "bool bytes complex dict float frozenset int list object property set str tuple type MemoryError ValueError"
_TYPES = "Frame Function Generator MemberDescriptor Method MethodDescriptor None WrapperDescriptor"
define_objects(**{name: getattr(builtins, name) for name in _BUILTINS.split()})
define_objects(**{name: getattr(types, name + "Type") for name in _TYPES.split()})
define_objects(**{name: name for name in ("__class__", "__getattribute__", "__instancecheck__")})
define_objects(none=None, true=True, false=False, empty_tuple=(), empty_text="", miss=MISS, null=NULL, mover=MOVER)
define_objects(reserve=reserve.HELD, audit=audit.EVENT, tuple_getter=lookups.TUPLE_GETTER, class_of=lookups.CLASS_OF)
define_objects(name_of=lookups.NAME_OF, lookup=lookups.USUAL_LOOKUP, instance_check=lookups.USUAL_INSTANCE_CHECK)
define_objects(unmade=Unmade)


def learn_quiet_classes() -> None:
    """Enter the classes that die without running code in the table that native code reads."""
    quiet_classes.find_new()
    first, (low, high) = index_of(QUIET), QUIET_SHIFTS
    for cls, oddity in quiet_classes.FOUND.items():
        place = (id(cls) >> low ^ id(cls) >> high) % QUIET_PLACES
        while memory.WORDS[first + 2 * place] not in (0, id(cls)):
            place = (place + 1) % QUIET_PLACES
        memory.WORDS[first + 2 * place + 1], memory.WORDS[first + 2 * place] = oddity, id(cls)


def _forget_region() -> None:
    """Undo what a running region has set, in a child of `fork`, which does not have that thread."""
    context = memory.WORDS[index_of(CONTEXT) :]
    if context[offsets.ACTIVE >> 3]:
        memory.INTS[(context[offsets.YOUNG >> 3] + layout.YOUNG_THRESHOLD) >> 2] = context[offsets.THRESHOLD >> 3]
        context[offsets.ACTIVE >> 3] = 0


unpatched.register_at_fork(after_in_child=_forget_region)
