"""The process's memory as typed views, and reads of what CPython does not expose."""

import _ctypes
import ctypes
import gc
from collections.abc import Callable, Sequence

from pijit.cpython import layout
from pijit.cpython.originals import array, operator
from pijit.platform.light_typing import Any

_ALL = memoryview((ctypes.c_char * (1 << 56)).from_address(0)).cast("B")
BYTES, SHORTS, INTS, WORDS = _ALL, _ALL.cast("H"), _ALL.cast("i"), _ALL.cast("q")

object_at: Callable[[int], Any] = _ctypes.PyObj_FromPtr
incref: Callable[[object], object] = _ctypes.Py_INCREF
decref: Callable[[object], object] = _ctypes.Py_DECREF

# Our own prototypes: those of `ctypes.pythonapi` are shared with the user.
thread_state: Callable[[], int] = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThreadState_Get", ctypes.pythonapi))
_type_lookup = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.py_object)(
    ("_PyType_Lookup", ctypes.pythonapi)
)

RUNTIME = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
MISSING: Any = object()


def _offset_read_by(getter: str) -> int:
    """Find the offset of the member that a C getter reads, by handing it a structure of words that hold their own."""
    offsets = array.array("q", range(0, 1 << 15, 8))
    read: Callable[[int], int] = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)((getter, ctypes.pythonapi))
    return read(offsets.buffer_info()[0])


INTERPRETER_EVAL_HOOK = _offset_read_by("_PyInterpreterState_GetEvalFrameFunc")  # it moves between patch releases


def word(address: int) -> int:
    return WORDS[address >> 3]


def field(value: object, offset: int) -> int:
    return WORDS[(id(value) + offset) >> 3]


def number(value: object, offset: int, size: int) -> int:
    """Read a signed member of 4 or 8 bytes."""
    return (WORDS if size == 8 else INTS)[(id(value) + offset) // size]


def type_flags(cls: type) -> int:
    return field(cls, layout.TYPE_FLAGS)


def lookup(cls: type, name: str) -> Any:
    """What the class or a base defines under `name`, or MISSING. Runs no user code, and gives the class a version."""
    found = _type_lookup(id(cls), name)
    return object_at(found) if found else MISSING


def inherits(cls: type, base: type) -> bool:
    return id(base) in map(id, bases_of(cls))


class IncompleteClass(ValueError):
    """Its metaclass's `mro` is still running. Until that ends it has no attributes, though it has bases."""


def bases_of(cls: type) -> tuple[type, ...]:
    """The method resolution order, without asking a metaclass."""
    bases: tuple[type, ...] | None = vars(type)["__mro__"].__get__(cls)
    if bases is None:
        raise IncompleteClass("a class that is not complete")
    return bases


def name_object_of(cls: type) -> str:
    """It may be of a subclass of `str`, with methods of the program's."""
    name: str = vars(type)["__name__"].__get__(cls)
    return name


def name_of(cls: type) -> str:
    return str.__str__(name_object_of(cls))


def namespace_of(cls: type) -> dict[str, Any]:
    namespace: dict[str, Any] = gc.get_referents(vars(type)["__dict__"].__get__(cls))[0]
    return namespace


def type_version(cls: type) -> int:
    """A number that no other class, and no other state of this class, has; 0 if CPython has run out of them."""
    lookup(cls, "__init__")
    return INTS[(id(cls) + layout.TYPE_VERSION) >> 2] & 0xFFFFFFFF


def first_entry(keys: int) -> int:
    return keys + layout.KEYS_INDICES + (1 << BYTES[keys + layout.KEYS_LOG_INDEX_BYTES])


def shared_keys(cls: type) -> int:
    """The address of the field names that the instances share, or 0."""
    flags = type_flags(cls)
    if flags & layout.HEAP_TYPE_FLAG and flags & layout.HAS_VALUES_FLAG:
        return field(cls, layout.TYPE_SHARED_KEYS)
    return 0


def field_names(cls: type) -> list[str]:
    """The shared field names in the order of the instances' values. The list only ever grows."""
    keys = shared_keys(cls)
    if not keys:
        return []
    first = first_entry(keys)
    return [*map(object_at, WORDS[first >> 3 : (first >> 3) + 2 * word(keys + layout.KEYS_COUNT) : 2])]


def inline_values(instance: object) -> int:
    """The address of the first field of an instance that keeps its fields in its class's shared order, or 0."""
    cls = type(instance)
    keys = shared_keys(cls)
    if not keys:
        return 0
    if layout.VALUES_STYLE == "embedded":
        values = id(instance) + field(cls, layout.TYPE_SIZE) + layout.VALUES_ITEMS
        return values if BYTES[values + layout.VALUES_VALID] else 0
    found = field(instance, layout.VALUES_WORD)
    if layout.VALUES_STYLE == "tagged" and found & 1:
        return found + 1
    if layout.VALUES_STYLE == "pointer" and found:
        return found
    table = field(instance, layout.MANAGED_DICT)
    return word(table + layout.DICT_VALUES) if table and word(table + layout.DICT_KEYS) == keys else 0


def member_offset(descriptor: object) -> int | None:
    """Where a `__slots__` descriptor keeps its value, or None for any other member."""
    definition = field(descriptor, layout.MEMBER_DEFINITION)
    plain = INTS[(definition + layout.MEMBER_TYPE) >> 2] == layout.MEMBER_IS_OBJECT
    return (
        word(definition + layout.MEMBER_OFFSET) if plain and not INTS[(definition + layout.MEMBER_FLAGS) >> 2] else None
    )


def empty_instance(cls: type) -> object:
    """Make an instance that the program has asked for earlier, even if its class has turned abstract since."""
    place = (id(cls) + layout.TYPE_FLAGS) >> 3
    abstract = WORDS[place] & layout.ABSTRACT_FLAG
    WORDS[place] &= ~abstract
    try:
        return object.__new__(cls)
    finally:
        WORDS[place] |= abstract


def has_finaliser(cls: type) -> bool:
    return bool(field(cls, layout.TYPE_FINALIZE) or field(cls, layout.TYPE_DEL))


def young_generation() -> int:
    """The address of the collector's list of youngest objects, which the newest tracked object points to; or 0."""
    for _ in range(100):  # a collection or another thread may come in between
        newest: list[int] = []
        head = WORDS[(id(newest) + layout.GC_NEXT) >> 3] & ~3
        if INTS[(head + layout.YOUNG_THRESHOLD) >> 2] == gc.get_threshold()[0]:
            return head
    return 0


def stack_pointer() -> int:
    """Give an address near the top of this thread's C stack."""
    return operator.call(_interpreter_record)


def _interpreter_record() -> int:
    """Find the record that the interpreter puts on the C stack whenever C calls Python, as it must have just done."""
    thread = thread_state()
    if layout.THREAD_C_FRAME:
        return word(thread + layout.THREAD_C_FRAME)
    return word(WORDS[(thread + layout.CURRENT_FRAME) >> 3] + layout.FRAME_PREVIOUS)


def cell_contents(cell: Any) -> Any:
    """What the cell holds; None if it is empty."""
    return cell.cell_contents if field(cell, layout.CELL_VALUE) else None


def c_name_of(cls: type) -> str:
    """The name that CPython's error messages use."""
    return ctypes.string_at(field(cls, layout.TYPE_NAME)).decode()


def is_static(value: object) -> bool:
    """Whether it is a class that lives as long as the process."""
    return inherits(type(value), type) and not field(value, layout.TYPE_FLAGS) & layout.HEAP_TYPE_FLAG


def own_dict(instance: object) -> dict[str, Any] | None:
    """The instance's dict, if it has been made."""
    if not WORDS[(id(type(instance)) + layout.TYPE_FLAGS) >> 3] & layout.MANAGED_DICT_FLAG:
        return None
    table = WORDS[(id(instance) + layout.MANAGED_DICT) >> 3]
    return object_at(table) if table and not table & 1 else None


def _learn_fields(cls: type, names: Sequence[str]) -> None:
    """Have a class learn the names of its fields as it would from an instance, unless code of its own would run."""
    is_plain = all(base is object or not type_flags(base) & layout.IMMUTABLE_TYPE_FLAG for base in bases_of(cls))
    if is_plain and shared_keys(cls) and not has_finaliser(cls):
        sample = empty_instance(cls)
        for name in names:
            if lookup(type(lookup(cls, name)), "__set__") is MISSING:
                object.__setattr__(sample, name, None)


def share_fields(cls: type, names: Sequence[str]) -> None:
    if not {*names} <= {*field_names(cls)}:
        _learn_fields(cls, names)


def starts_with_fields(cls: type, *names: str) -> bool:
    """Whether these are the first in the class's shared order. They become so, if it has got no further than them."""
    if field_names(cls) == [*names[: len(field_names(cls))]]:
        share_fields(cls, names)
    return field_names(cls)[: len(names)] == [*names]
