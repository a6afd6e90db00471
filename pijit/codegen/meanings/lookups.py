"""Questions to objects of any class. An answer of -1 means that user code might run."""

from typing import Any

from pijit.codegen.meanings.world import World
from pijit.cpython import lookups, memory
from pijit.cpython.frames import NULL
from pijit.cpython.lookups import Answer, Found
from pijit.cpython.memory import MISSING


def lookup_find(owner: object, name: object) -> Found:
    return lookups.find(owner, name)


def lookup_is(found: Found, *, k: int) -> bool:
    return found[0] == k


def lookup_value(found: Found) -> Any:
    return NULL if found[0] in (Answer.UNSURE, Answer.ABSENT) else found[1]


def lookup_place(owner: object, name: object) -> object:
    """Give the name in a tuple, or 0 if the store would have to do more than fill a place that is there."""
    cls = type(owner)
    if type(name) is not str or not lookups.may_be_set(cls, name):
        return 0
    answer, table = lookups.find(owner, name)[0], memory.own_dict(owner)
    if lookups.is_slot(cls, memory.lookup(cls, name)):
        return (name,)
    if table is not None:
        return (name,) if answer is Answer.VALUE and dict.__contains__(table, name) else 0
    return (name,) if memory.inline_values(owner) and name in memory.field_names(cls) else 0


def lookup_has_place(place: object) -> bool:
    return place != 0


def lookup_put(owner: object, place: tuple[str], value: object, *, world: World) -> Any:
    world.require_unwatched(memory.own_dict(owner))
    old = lookups.find(owner, *place)[1]
    object.__setattr__(owner, *place, value)
    return old


def lookup_instance(value: object, wanted: Any, is_inner: bool = False) -> int:
    if type(value) is wanted:
        return 1
    if type(wanted) is tuple and not is_inner:
        return next(filter(None, (lookup_instance(value, each, True) for each in wanted)), 0)
    meta = type(wanted)
    if not memory.inherits(meta, type) or memory.lookup(meta, "__instancecheck__") is not lookups.USUAL_INSTANCE_CHECK:
        return -1
    if memory.inherits(type(value), wanted):
        return 1
    answer, cls = lookups.find(value, "__class__")
    return 0 if answer is Answer.VALUE and cls is type(value) else -1


def lookup_truth(value: object) -> int:
    if any(type(value) is cls for cls in lookups.PLAINLY_TRUTHFUL):
        return int(bool(value))
    return 1 if memory.lookup(type(value), "__bool__") is memory.lookup(type(value), "__len__") is MISSING else -1
