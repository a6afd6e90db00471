"""The classes of CPython's own iterators, which have no names to import."""

from pijit.cpython.originals import array, collections, itertools
from pijit.platform.light_typing import Any

_SEQUENCES: tuple[Any, ...] = ([], (), "", "\xe9", b"")
_BUFFERS: tuple[Any, ...] = (bytearray(), array.array("b"))
_VIEWS: tuple[Any, ...] = ({}.keys(), {}.values(), {}.items())
_TABLES: tuple[Any, ...] = ({}, set(), frozenset(), collections.deque(), *_VIEWS)

DICT_VIEWS: tuple[type, ...] = tuple(map(type, _VIEWS))
RANGE_ITERATOR: type = type(iter(range(0)))
SEQUENCE_ITERATORS: dict[type, type] = {type(iter(sample)): type(sample) for sample in _SEQUENCES}  # and their sources
BUFFER_ITERATORS: dict[type, type] = {type(iter(sample)): type(sample) for sample in _BUFFERS}
# That of an ndarray. It serves any class with `__getitem__`, so its steps are harmless only once its source is known.
ITEM_ITERATOR: type = type(iter(type("Indexed", (), {"__getitem__": id})()))
TABLE_ITERATORS: dict[type, type] = {type(sample): type(iter(sample)) for sample in _TABLES}  # by their sources
_COMBINING = ("product", "permutations", "combinations", "combinations_with_replacement", "repeat", "count")
TOOLS: tuple[type, ...] = tuple(getattr(itertools, name) for name in _COMBINING)  # which release nothing as they go
# Their steps run no user code; those of `count` if it counts in numbers.
ITERATORS: tuple[type, ...] = (RANGE_ITERATOR, *SEQUENCE_ITERATORS, *TOOLS, *dict.fromkeys(TABLE_ITERATORS.values()))


_EMPTY: dict[type, Any] = {type(sample): sample for sample in (*_SEQUENCES, *_BUFFERS) if not sample}


def empty_source(cls: type) -> Any:
    """An empty sequence whose iterator has the same class as that of `cls`, which is one of the above or `ndarray`."""
    return _EMPTY[cls] if cls in _EMPTY else _EMPTY.setdefault(cls, cls(0))
