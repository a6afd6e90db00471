"""The steps that lead from one of the program's objects to another. Taking one runs none of the program's code."""

import gc
import importlib
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType

from pijit.cpython import layout, memory, originals
from pijit.cpython.copies import original_of
from pijit.cpython.originals import itertools
from pijit.platform.light_typing import Any

Step = tuple[str, Any]  # its name, and its key

_MOST_ITEMS = 2000  # of one container, among which something is looked for


def is_class(value: object) -> bool:
    return bool(memory.type_flags(type(value)) & layout.METACLASS_FLAG)


def may_import(name: str) -> bool:
    """Whether the compiler uses the module, so that code may mention it though the program has not imported it."""
    return name.startswith("pijit.") or name in sys.builtin_module_names or name.lstrip("_") in originals.__all__


def module(name: str) -> object:
    return importlib.import_module(name) if name not in sys.modules and may_import(name) else sys.modules[name]


def _namespace(owner: Any, _: None) -> object:
    if is_class(owner):
        return memory.namespace_of(owner)
    return owner.__globals__ if type(owner) is FunctionType else vars(ModuleType)["__dict__"].__get__(owner)


def _constant(code: Any, index: int) -> object:
    found = vars(CodeType)["co_consts"].__get__(code)[index]
    return original_of(found) if type(found) is CodeType else found


def _referent(owner: object, index: int) -> object:
    return gc.get_referents(owner)[index]


def is_dispatcher(value: object) -> bool:
    """Whether it is one of NumPy's public functions, which hide what they hold from the collector."""
    return memory.c_name_of(type(value)) == "numpy._ArrayFunctionDispatcher"


def _implementation(function: Any, _: None) -> object:
    return function._implementation if is_dispatcher(function) else memory.MISSING


def _qualified_name(cls: type) -> str:
    return str.__str__(vars(type)["__qualname__"].__get__(cls))  # the class may have been given a subclass of `str`


def namesakes(base: type, name: str) -> list[type]:
    subclasses: list[type] = type.__subclasses__(base)
    return [cls for cls in subclasses if _qualified_name(cls) == name]


def _subclass(base: type, name: str) -> object:
    (only,) = namesakes(base, name)
    return only


def step_from_base(cls: type) -> tuple[type, Step]:
    """Give the way to a class that no name leads to. It serves only if the class has no namesake."""
    return vars(type)["__base__"].__get__(cls), ("subclass", _qualified_name(cls))


# Each takes the owner and the key. It raises LookupError, TypeError or ValueError if the way has gone.
STEPS: dict[str, Callable[[Any, Any], object]] = {
    "namespace": _namespace,
    "entry": lambda table, key: dict.get(table, key, memory.MISSING),
    "item": lambda items, index: (list if memory.inherits(type(items), list) else tuple).__getitem__(items, index),
    "code": lambda function, _: original_of(vars(FunctionType)["__code__"].__get__(function)),
    "constant": _constant,
    "qualified name": lambda code, _: vars(CodeType)["co_qualname"].__get__(code),
    "class": lambda owner, _: type(owner),
    "base": lambda cls, index: memory.bases_of(cls)[index],
    "subclass": _subclass,
    "referent": _referent,
    "implementation": _implementation,
}


def steps_from(owner: Any) -> Iterator[tuple[Step, object]]:
    """Give each step that can be taken, with where it leads. None leads from a function into its module."""
    cls = type(owner)
    if cls is CodeType:
        yield from ((("constant", index), _constant(owner, index)) for index in range(len(owner.co_consts)))
        yield ("qualified name", None), owner.co_qualname
    elif is_class(owner):
        yield ("namespace", None), memory.namespace_of(owner)
        yield from ((("base", index), base) for index, base in enumerate(memory.bases_of(owner)))
    elif memory.inherits(cls, dict):
        for key, value in [*itertools.islice(dict.items(owner), _MOST_ITEMS if cls is not dict else None)]:
            if type(key) is str or (type(key) is int and abs(key) < _MOST_ITEMS):  # a larger one may be an address
                yield ("entry", key), value
    elif cls is list or cls is tuple:
        yield from ((("item", index), item) for index, item in enumerate(owner[:_MOST_ITEMS]))
    elif is_dispatcher(owner):
        yield ("implementation", None), owner._implementation
    elif not memory.inherits(cls, ModuleType):
        skipped = [owner.__globals__, owner.__builtins__, owner.__code__] if cls is FunctionType else []
        if skipped:
            yield ("code", None), original_of(owner.__code__)
        for index, part in enumerate(gc.get_referents(owner)[:_MOST_ITEMS]):
            if part is not cls and id(part) not in map(id, skipped):
                yield ("referent", index), part
    yield ("class", None), cls
