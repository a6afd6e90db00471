"""Lists, strings, deques and buffers.

They go by the builtin class, since a subclass may have reached them through `super()`.
"""

from typing import Any, NamedTuple

from pijit.arrays.classes import ElementType
from pijit.codegen.meanings.numbers import kind_test
from pijit.codegen.meanings.plain import contents_of, equal
from pijit.codegen.meanings.world import World, require
from pijit.cpython import layout, memory
from pijit.cpython.originals import collections, struct
from pijit.graph.kinds import Kind, kind_of

deque = collections.deque
_FORMATS = {"b": "?", "i": "bhiq", "u": "BHIQ", "f": "  fd"}  # by the logarithm of the size


def list_set(items: list[Any], index: int, value: object) -> Any:
    old = list.__getitem__(items, index)
    list.__setitem__(items, index, value)
    return old


def list_set_number(items: list[Any], index: int, value: object, *, world: World) -> None:
    world.drop(list_set(items, index, value))


def list_set_slice(items: list[Any], start: int, stop: int, step: int, source: object, *, world: World) -> None:
    span, new = slice(start, stop, step), contents_of(source)
    old = list.__getitem__(items, span)
    list.__setitem__(items, span, new)
    world.drop(*(old[::-1] if step == 1 else old))


def items_all_of_kind(sequence: object, *, k: Kind) -> None:
    require(all(kind_test(item, k=k) for item in contents_of(sequence)))


def str_concatenate(*parts: str) -> str:
    return parts[0] + parts[1] if len(parts) == 2 else "".join(parts)


def str_extend(text: str, tail: str) -> str:
    return text + tail


def deque_get(queue: Any, index: int) -> Any:
    return deque.__getitem__(queue, index)


def deque_push(queue: Any, value: object, *, k: bool) -> None:
    (deque.append if k else deque.appendleft)(queue, value)


def deque_shift(queue: Any, value: object, *, k: bool) -> Any:
    old = deque.__getitem__(queue, 0 if k else -1)
    deque_push(queue, value, k=k)
    return old


def deque_pop(queue: Any, *, k: bool) -> Any:
    return (deque.pop if k else deque.popleft)(queue)


def deque_set(queue: Any, index: int, value: object) -> Any:
    old = deque.__getitem__(queue, index)
    deque.__setitem__(queue, index, value)
    return old


def deque_contains(queue: Any, value: object) -> bool:
    return any(equal(item, value) for item in [*deque.__iter__(queue)])


def deque_clear(queue: Any, *, world: World) -> None:
    world.drop(*queue)
    queue.clear()


class Address(NamedTuple):
    """A place in a buffer's memory. In an array with negative strides it may lie before the start."""

    buffer: Any
    is_ndarray: bool
    offset: int

    def resolved(self) -> tuple[Any, int]:
        """Give something that `struct` can index, and the index."""
        if self.is_ndarray:
            return memory.BYTES, memory.field(self.buffer, layout.NDARRAY_DATA) + self.offset
        return self.buffer, self.offset


def buffer_data(buffer: object) -> Address:
    return Address(buffer, False, 0)


def array_data(array: object) -> Address:
    return Address(array, True, 0)


def buffer_window(*parts: object) -> tuple[object, ...]:
    return parts


def buffer_offset(start: Address, index: int, stride: int) -> Address:
    return Address(start.buffer, start.is_ndarray, start.offset + index * stride)


def buffer_index(start: Address, index: int, size: int, stride: int) -> Address:
    require(-size <= index < size)
    return buffer_offset(start, index % size, stride)


def buffer_part(start: Address, *, k: int) -> Address:
    return buffer_offset(start, k, 1)


def record_data(record: Any, *, k: bool) -> Address:
    flags = memory.INTS[(id(record) + layout.RECORD_FLAGS) >> 2]
    mask = layout.NDARRAY_WRITEABLE | layout.NDARRAY_OWNS_DATA | layout.NDARRAY_WARNS_ON_WRITE
    require(not k or flags & mask == layout.NDARRAY_WRITEABLE)
    return Address(memory.BYTES, False, memory.field(record, layout.RECORD_DATA))


def array_as_base(array: Any, *, k: Kind) -> Any:
    require(kind_of(k.cls.view(array, k.cls)) is k)
    return array


def array_loop(*reals: float, k: Any) -> object:
    require((result := k(*reals)) is not None)
    return result


def flat_data(iterator: Any, *, k: int) -> Address:
    require(len(iterator.coords) == k)
    return Address(memory.BYTES, False, memory.field(iterator, layout.FLAT_DATA))


def flat_step(iterator: Any) -> None:
    next(iterator)


def flat_coordinate(iterator: Any, *, k: tuple[int, int]) -> Any:
    require(len(iterator.coords) == k[0])
    return iterator.coords[k[1]]


def _format(element: ElementType) -> str:
    return _FORMATS[element.kind][element.itemsize.bit_length() - 1]


def buffer_load(place: Address, *, k: ElementType) -> Any:
    return struct.unpack_from(_format(k), *place.resolved())[0]


def buffer_store(place: Address, value: object, *, k: ElementType) -> None:
    struct.pack_into(_format(k), *place.resolved(), value)
