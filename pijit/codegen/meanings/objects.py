"""Fields, cells, globals and iterators. The address of an instance's fields is the instance itself."""

import gc
from types import CellType
from typing import Any

from pijit.codegen.meanings.world import World, require, require_no_watcher
from pijit.cpython import frames, iterators, layout, memory
from pijit.cpython.frames import NULL
from pijit.cpython.originals import itertools
from pijit.graph.attributes import Field, Part

_PAIR_ITERATOR = iterators.TABLE_ITERATORS[iterators.DICT_VIEWS[2]]


def _object_in(address: int) -> Any:
    found = memory.WORDS[address >> 3] & ~1  # it may be a frame's slot
    return memory.object_at(found) if found else NULL


def _own_dict(instance: object) -> dict[str, Any] | None:
    """Give the instance's dict, if it has been made. Decline if looking up a name in it could run user code."""
    table = memory.own_dict(instance)
    require(table is None or memory.BYTES[memory.field(table, layout.DICT_KEYS) + layout.KEYS_KIND])
    return table


def _field_named(instance: object, name: str) -> Any:
    if (table := _own_dict(instance)) is not None:
        return dict.get(table, name, NULL)
    names, values = memory.field_names(type(instance)), memory.inline_values(instance)
    return _object_in(values + 8 * names.index(name)) if values and name in names else NULL


def instance_values(instance: object, *, k: bool) -> object:
    require(memory.inline_values(instance))
    require(k or memory.own_dict(instance) is None)
    return instance


def instance_entry(instance: object, name: str, *, world: World) -> object:
    world.require_unwatched(memory.own_dict(instance))
    require(_field_named(instance, name) is not NULL)
    return instance


def instance_dict(instance: object) -> Any:
    table = memory.own_dict(instance)
    return NULL if table is None else table


def field_find(holder: object, *, k: Field) -> Any:
    start = memory.inline_values(holder) if k.inline else k.offset and id(holder)
    return _object_in(start + k.offset) if start else _field_named(holder, k.name)


def field_get(holder: object, *, k: Field) -> Any:
    value = field_find(holder, k=k)
    require(value is not NULL)
    return value


def field_set(holder: object, value: object, *, k: Field) -> Any:
    old = field_find(holder, k=k)
    require(old is not NULL or not k.inline or memory.own_dict(holder) is None)  # its dict must not grow unseen
    require_no_watcher(memory.own_dict(holder))
    object.__setattr__(holder, k.name, value)
    return old


def field_set_number(holder: object, value: object, *, k: Field, world: World) -> None:
    world.drop(field_set(holder, value, k=k))


def attribute_set(instance: object, name: str, value: object, *, world: World) -> Any:
    world.require_unwatched(memory.own_dict(instance))
    old = _field_named(instance, name)
    object.__setattr__(instance, name, value)
    return old


def attribute_delete(owner: object, name: str, *, world: World) -> None:
    world.require_unwatched(memory.own_dict(owner))
    object.__delattr__(owner, name)


def unshadowed_guard(instance: object, method: object, name: str) -> None:
    require(name not in (_own_dict(instance) or ()))


def unshadowed_note(instance: object, method: object, name: str) -> None:
    unshadowed_guard(instance, method, name)


def part_get(owner: object, *, k: Part) -> Any:
    return _object_in(id(owner) + k.offset)


def part_word(owner: object, *, k: Part) -> int:
    return memory.number(owner, k.offset, k.size)


def part_increment(owner: object, *, k: Part) -> None:
    memory.WORDS[(id(owner) + k.offset) >> 3] += 1


def memo_recall(memo: object, link: object) -> Any:
    words, root, own = memory.WORDS, id(memo), id(link)
    back, on = layout.LINK_OLDER >> 3, layout.LINK_NEWER >> 3
    # There is no call among these lines, so no other thread can see the ring broken.
    older, newer = words[(own >> 3) + back], words[(own >> 3) + on]
    words[(older >> 3) + on], words[(newer >> 3) + back] = newer, older
    newest = words[(root >> 3) + back]
    words[(newest >> 3) + on] = words[(root >> 3) + back] = own
    words[(own >> 3) + back], words[(own >> 3) + on] = newest, root
    words[(root + layout.MEMO_HITS) >> 3] += 1
    return memory.object_at(words[(own + layout.LINK_RESULT) >> 3])


def cell_set(cell: CellType, value: object) -> Any:
    old, cell.cell_contents = memory.cell_contents(cell), value
    return old


def cell_set_number(cell: CellType, value: object, *, world: World) -> None:
    world.drop(cell_set(cell, value))


def global_get(*, k: Any) -> Any:
    return k.namespace()[k.name]


def global_set(value: object, *, k: Any) -> Any:
    require_no_watcher(k.namespace())
    old, k.namespace()[k.name] = global_get(k=k), value
    return old


def global_set_number(value: object, *, k: Any, world: World) -> None:
    world.drop(global_set(value, k=k))


def iterator_next(iterator: Any, *, world: World) -> Any:
    """Take a step, which may let go of the iterator's source or of the parts of the pair that it uses again."""
    cls = type(iterator)
    if cls is itertools.count:
        require(all(type(part) in (int, float, type) for part in gc.get_referents(iterator)))
    if cls not in iterators.TOOLS:
        for part in gc.get_referents(iterator):
            world.drop(*(part if cls is _PAIR_ITERATOR and type(part) is tuple else (part,)))
        part = None
    return next(iterator, NULL)


def frame_is_private(*, world: World) -> bool:
    return not frames.is_shared(world.frame)
