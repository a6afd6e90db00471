"""The names that the operations' meanings use."""

import gc
import weakref
from collections.abc import Callable
from types import CellType, MethodType
from typing import Any

from pijit.arrays import classes as numpy_classes
from pijit.cpython import layout, memory
from pijit.cpython.audit import is_audited
from pijit.cpython.frames import NULL, is_shared
from pijit.cpython.host import hidden
from pijit.cpython.iterators import BUFFER_ITERATORS, ITEM_ITERATOR, ITERATORS
from pijit.cpython.originals import array, collections, itertools, math, operator, struct
from pijit.graph import kinds
from pijit.graph.kinds import Kind

compress = itertools.compress
repeat = itertools.repeat

LEAVES = {*(kind.cls for kind in kinds.UNBOXED), bytes, range, type(None), type(NULL)}  # `array_support` adds to it
_HOLDERS: set[type] = {list, tuple, dict, set, frozenset, collections.deque, bytearray, array.array, CellType, slice}
_HOLDERS |= {enumerate, zip, ITEM_ITERATOR, *ITERATORS, *BUFFER_ITERATORS}
UNDERFLOW_REPORTERS: list[Callable[[], bool]] = []  # `array_support` adds NumPy's
_TINY_SINGLE = 1.2e-38
_MOST_INSPECTED = 20_000


@hidden
def _holds_harmlessly(cls: type) -> bool:
    """Whether an instance does nothing by dying, but drop what the collector sees in it."""
    if cls in _HOLDERS:
        return True
    return not memory.has_finaliser(cls) and not any(
        base.__flags__ & layout.IMMUTABLE_TYPE_FLAG for base in cls.__mro__[:-1]
    )


@hidden
def is_inert(value: Any, budget: int = _MOST_INSPECTED) -> bool:
    """Whether nothing that the value holds, however deeply, could run user code by dying. Large ones count as not."""
    level, ndarray = [value], numpy_classes.ndarray
    while level:
        classes = list(map(type, level))
        if any(map(operator.is_not, map(type, classes), repeat(type))):  # even hashing such a class may run code
            return False
        holding = set(classes) - LEAVES - {type}
        holders = list(compress(level, map(holding.__contains__, classes)))
        if any(map(weakref.getweakrefcount, holders)) or not all(map(_holds_harmlessly, holding - {ndarray})):
            return False
        level = gc.get_referents(*holders)
        arrays: list[Any] = [item for item in holders if type(item) is ndarray] if ndarray in holding else []
        for item in arrays:
            if item.dtype.hasobject:
                return False
            level.append(item.base)
        budget -= len(level) + 100
        if budget < 0:
            return False
    return True


@hidden
def is_quiet(result: float, a: float, b: float, operation: str) -> bool:
    """Whether NumPy would have nothing to report of this float operation."""
    size = abs(result)
    if not size < math.inf:
        return a != a or b != b or (result == result and not (math.isfinite(a) and math.isfinite(b)))
    return size >= 2.3e-308 or operation in ("add", "sub") or a == 0 or b == 0 or not math.isfinite(b)


@hidden
def to_single(value: float) -> float:
    """Round to float32. It raises where NumPy might report an overflow or an underflow."""
    result: float = struct.unpack("<f", struct.pack("<f", value))[0]
    if result != value == value and not _TINY_SINGLE < abs(result) < math.inf:
        raise FloatingPointError
    return result


@hidden
def are_quiet(operations: tuple[str, ...], values: tuple[float, ...]) -> bool:
    """Say whether all the operations are quiet. After its first two, `values` has the result and operands of each."""
    return all(map(is_quiet, values[2::3], values[3::3], values[4::3], operations))


@hidden
def lowest_quiet_result() -> float:
    """Give the bound above which a finite result needs no closer look. There is none while underflow is reported."""
    return math.inf if any(map(operator.call, UNDERFLOW_REPORTERS)) else -1e300


@hidden
def line_cutter(matrix: Any, axis: int) -> Callable[[int], memoryview]:
    """Make a function from an index on the axis to a view of that line, which is empty if there is none."""
    count, length = matrix.shape[axis], matrix.shape[1 - axis]
    flat: memoryview | None = matrix.cast("B").cast(matrix.format) if matrix.c_contiguous and matrix.nbytes else None
    lines = matrix.obj.T if axis else matrix.obj.view()

    def cut(index: int) -> memoryview:
        if flat is not None and 0 <= index < count:
            return flat[index::count] if axis else flat[index * length : (index + 1) * length]
        return memoryview(lines[index] if -count <= index < count else b"")

    return cut


@hidden
def is_unchanged(before: Any, now: Any) -> bool:
    """Whether a load still gives what it gave."""
    cls = type(before)
    if before is now or cls is not type(now):
        return before is now
    return (cls is int and before == now) or (cls is float and before.hex() == now.hex())


@hidden
def has_watcher(table: object) -> bool:
    """Whether CPython would tell C code of each change to the dict."""
    return memory.WORDS[(id(table) + layout.DICT_TAG) >> 3] & layout.DICT_WATCHER_BITS != 0


@hidden
def has_watched_dict(instance: object) -> bool:
    """The same for the dict of an instance whose class manages one."""
    table = memory.WORDS[(id(instance) + layout.MANAGED_DICT) >> 3]
    tag = memory.WORDS[(table + layout.DICT_TAG) >> 3] if table and not table & 1 else 0
    return tag & layout.DICT_WATCHER_BITS != 0


@hidden
def unbox(value: Any, kind: Kind) -> Any:
    return value.item() if kind.test == "scalar" else value


@hidden
def new_instance(attr: Any, values: Any) -> Any:
    instance = object.__new__(attr[0].cls)
    for field, value in zip(attr[1], values, strict=True):
        object.__setattr__(instance, field.name, value)
    return instance


NAMES: dict[str, Any] = {
    **{f.__name__: f for f in (type, len, range, float, complex, abs, ord, getattr, memoryview, int, bool)},
    **{f.__name__: f for f in (str, chr, list, dict, slice, delattr, to_single)},
    **{f.__name__: f for f in (gc.get_referents, weakref.getweakrefcount, has_watcher, has_watched_dict)},
    **{
        f.__name__: f
        for f in (is_inert, is_quiet, are_quiet, unbox, new_instance, is_shared, kinds.matches, is_audited)
    },
    "name": lambda attr: attr.name,
    "LEAVES": LEAVES,
    "NULL": NULL,
    "MethodType": MethodType,
}
