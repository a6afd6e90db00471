"""Looks for a path to an object: first where it belongs, and only then among the program's data."""

import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType

from pijit.cpython import layout, memory
from pijit.cpython.originals import collections, functools
from pijit.platform.light_typing import Any
from pijit.store import paths
from pijit.store.facts import LEAVES
from pijit.store.paths import Step

Path = tuple[object, list[tuple[Step, object]]]  # where it starts, and each step with the object that it leads to

namespace_of = vars(ModuleType)["__dict__"].__get__

_MOST_VISITED = 50_000  # objects in one search
_HEAVY = ("pijit.capture.", "pijit.codegen.", "pijit.passes.", "pijit.engine.")  # loading a parcel should need none


def is_ours(name: object) -> bool:
    return type(name) is str and name.startswith("pijit.")


def _text_at(namespace: dict[str, Any], name: str) -> str | None:
    """Anything but a string could run the program's code as it is tested or compared."""
    found = dict.get(namespace, name)
    return found if type(found) is str else None


def module_name_of(cls: type) -> str:
    return _text_at(memory.namespace_of(cls), "__module__") or memory.c_name_of(cls).rpartition(".")[0] or "builtins"


class Search:
    """Goes outwards from some objects, no further than it has to."""

    def __init__(self, *starts: object) -> None:
        self._links: dict[int, tuple[object, Step, object] | None] = dict.fromkeys(map(id, starts))
        self._pending = collections.deque(starts)

    def path_to(self, wanted: object) -> Path | None:
        links = self._links
        while id(wanted) not in links and self._pending and len(links) < _MOST_VISITED:
            owner = self._pending.popleft()
            for step, value in paths.steps_from(owner):
                if id(value) not in links:
                    links[id(value)] = owner, step, value
                    self._pending.extend([value] * (id(type(value)) not in LEAVES))
        if id(wanted) not in links:
            return None
        steps = []
        while (link := links[id(wanted)]) is not None:
            wanted = link[0]
            steps.append(link[1:])
        return wanted, steps[::-1]


def modules() -> dict[str, Any]:
    found = sys.modules.copy().items()
    return {name: module for name, module in found if type(name) is str and issubclass(type(module), ModuleType)}


@functools.lru_cache(maxsize=1)
def _own_homes(module_count: int) -> dict[int, str]:
    ours = [name for name in modules() if is_ours(name)]
    ours.sort(key=lambda name: (name.startswith(_HEAVY) and ".standins" not in name, "pijit.arrays" in name))
    homes: dict[int, str] = {}
    for name in reversed(ours):
        homes |= dict.fromkeys(map(id, vars(sys.modules[name]).values()), name)
    return homes


def own_name_of(value: object) -> tuple[str, str] | None:
    """Give a module of pijit's, and the name under which that has the value."""
    home = _own_homes(len(sys.modules)).get(id(value))
    members = vars(sys.modules[home]).items() if home in sys.modules else ()
    return next(((home or "", name) for name, member in members if member is value and name[:2] != "__"), None)


def homes_of(value: Any, known: dict[str, Any]) -> Iterator[object]:
    """Give the modules and classes in which the object is likely to have its name."""
    cls, name = type(value), None
    if paths.is_class(value):
        name = module_name_of(value)
        if memory.type_flags(value) & layout.IMMUTABLE_TYPE_FLAG:  # many have no name, and a search would go far
            homes = [known[each] for each in (name, "types") if type(each) is str and each in known]
            yield from (home for home in homes if id(value) in map(id, namespace_of(home).values()))
            return
    elif cls is FunctionType:
        name = dict.get(value.__globals__, "__name__")
    elif cls is CodeType:
        yield from (each for each in known.values() if _text_at(namespace_of(each), "__file__") == value.co_filename)
        name = value.co_filename.removeprefix("<frozen ").removesuffix(">")
    elif cls is BuiltinFunctionType:
        if paths.is_class(value.__self__) or type(value.__self__) is ModuleType:
            yield value.__self__
    elif memory.c_name_of(cls).endswith("_descriptor") and memory.is_static(cls):
        yield value.__objclass__
    elif memory.c_name_of(cls).startswith("numpy."):
        yield from (each for name, each in known.items() if name in ("numpy._core._multiarray_umath", "numpy"))
        name = "numpy.linalg._umath_linalg"
    if type(name) is str and name in known:
        yield known[name]
