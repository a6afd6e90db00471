"""Says when the compiler has to wait because the program has replaced a builtin or a library function.

pijit's own modules use the real ones (`cpython/originals.py`). But the compiler also runs other people's code, such as
`dataclasses` and llvmlite, which would call the replacement, or keep it for good when it is imported.
"""

import sys

from pijit.cpython import originals
from pijit.cpython.originals import Originals

# Not `open`, `print`, `input`, `breakpoint` and `__import__`, which are often replaced for good.
_BUILTIN_NAMES = """
    abs all any ascii bin bool bytearray bytes callable chr classmethod compile complex delattr dict dir divmod
    enumerate eval exec filter float format frozenset getattr globals hasattr hash hex id int isinstance issubclass iter
    len list locals map max memoryview min next object oct ord pow property range repr reversed round set setattr slice
    sorted staticmethod str sum super tuple type vars zip
    ArithmeticError AssertionError AttributeError BaseException Exception ImportError IndexError KeyError MemoryError
    OSError OverflowError RecursionError RuntimeError StopIteration TypeError ValueError ZeroDivisionError
"""
# What other people's code uses for the compiler. `tests/test_patches.py` finds any name that is missing here.
ALWAYS_BORROWED = {
    "collections": "ChainMap Counter OrderedDict defaultdict deque namedtuple",
    "functools": "cache cached_property lru_cache partial singledispatch update_wrapper wraps",
    "itertools": "chain count filterfalse",
    "operator": "index",
}
# The same for the modules that the compiler imports. These matter only until the module has been imported.
BORROWED_BY_IMPORT = {
    "inspect": {"operator": "attrgetter"},
    "random": {
        "bisect": "bisect",
        "itertools": "accumulate repeat",
        "math": "acos ceil cos exp fabs floor isfinite lgamma log log2 sin sqrt",
    },
    "threading": {"itertools": "islice"},
    "tokenize": {"itertools": "permutations product"},
    "zipfile": {"struct": "Struct calcsize"},
}

_CURRENT = sys.modules["builtins"].__dict__
_REAL = {name: originals.builtins.__getattr__(name) for name in _BUILTIN_NAMES.split()}
_REAL["globals"]().update(_REAL)


def _addresses(namespace: dict[str, object]) -> set[tuple[int, int]]:
    """Give the addresses of the keys and values. Looking a name up could run the `__eq__` of another key."""
    return set(zip(map(id, namespace), map(id, namespace.values()), strict=False))


_REAL_ADDRESSES = _addresses({sys.intern(name): value for name, value in _REAL.items()})


def _has_replacement(borrowed: dict[str, str]) -> bool:
    for module_name, names in borrowed.items():
        module: Originals = getattr(originals, module_name)
        if module_name in sys.modules and any(map(module.is_replaced, names.split())):
            return True
    return False


def _has_replaced_issubdtype() -> bool:
    """Whether `numpy.issubdtype` is replaced. NumPy calls it by that name to print a dtype."""
    if "numpy._core.numerictypes" not in sys.modules or "numpy" not in sys.modules:  # a lazy NumPy must stay lazy
        return False
    real = vars(sys.modules["numpy._core.numerictypes"]).get("issubdtype")
    return vars(sys.modules["numpy"]).get("issubdtype", real) is not real


def are_replaced() -> bool:
    """Whether the compiler would meet a replacement if it ran now."""
    if not _addresses(_CURRENT) >= _REAL_ADDRESSES or _has_replacement(ALWAYS_BORROWED):
        return True
    if _has_replaced_issubdtype():
        return True
    return any(_has_replacement(names) for module, names in BORROWED_BY_IMPORT.items() if module not in sys.modules)


def pin() -> None:
    """Make the real builtins globals of pijit's loaded modules, since a gate or an exit cannot wait."""
    for name, module in sys.modules.copy().items():
        if name.startswith("pijit.") and "vars" not in module.__dict__:
            module.__dict__.update(_REAL | module.__dict__)
