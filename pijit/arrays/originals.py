"""Gives pijit NumPy's own functions and classes, whatever the program has put under their public names.

Import it as `from pijit.arrays.originals import np`. `cpython/originals.py` does the same for the standard library.
"""

import re
import sys
from types import BuiltinFunctionType, FunctionType
from typing import TYPE_CHECKING, Any

from numpy._core import multiarray

__all__ = ["is_numpys", "np", "ufuncs"]

_C_MODULE = vars(vars(multiarray)["_multiarray_umath"])
_UFUNC, _DISPATCHER = type(_C_MODULE["add"]), _C_MODULE["_ArrayFunctionDispatcher"]
_HOMES_OF_GUFUNCS = ("numpy.linalg._umath_linalg", "numpy.fft._pocketfft_umath")


def is_numpys(value: Any) -> bool:
    """Whether NumPy has defined this function or class. It goes by what no wrapper can copy."""
    cls = type(value)
    if cls is _UFUNC:
        homes = [vars(sys.modules[name]) for name in _HOMES_OF_GUFUNCS if name in sys.modules]
        return any(home.get(value.__name__) is value for home in (_C_MODULE, *homes))
    if cls is _DISPATCHER:
        return is_numpys(value._implementation)
    if cls is BuiltinFunctionType:
        return _C_MODULE.get(value.__name__) is value
    home = value.__globals__.get("__name__") if cls is FunctionType else issubclass(cls, type) and value.__module__
    return type(home) is str and home.partition(".")[0] == "numpy"


def identity() -> str:
    """Name this NumPy, and the processor's features that it uses."""
    version = vars(sys.modules["numpy.version"])
    features = [name for name, is_used in _C_MODULE["__cpu_features__"].items() if is_used]
    return " ".join([version["version"], version["git_revision"], *features])


def ufuncs() -> list[Any]:
    return [value for value in vars(sys.modules["numpy._core"]).values() if type(value) is _UFUNC and is_numpys(value)]


class _Originals:
    """Stands for one of NumPy's public modules, by looking in the private ones from which that takes its names."""

    def __init__(self, public: str, *private: str) -> None:
        self._public, self._private = public, private  # the latter are patterns, in the order of the search
        self._homes: list[dict[str, Any]] = []

    def _find_homes(self) -> list[dict[str, Any]]:
        """Find the private modules. NumPy's own import has loaded them all."""
        modules = {each: module for each, module in sys.modules.copy().items() if each.startswith("numpy")}
        return [vars(modules[each]) for pattern in self._private for each in modules if re.fullmatch(pattern, each)]

    def __getattr__(self, name: str) -> Any:
        self._homes = self._homes or self._find_homes()
        found = [home[name] for home in self._homes if name in home and name in home.get("__all__", ())]
        public = vars(sys.modules[self._public])
        if name in public and (not is_numpys(public[name]) or public[name].__name__ == name):
            found.append(public[name])
        for value in found:
            if is_numpys(value) or not callable(value):
                return self.__dict__.setdefault(name, value)
        raise AttributeError(f"the real numpy.{name} cannot be found")


if TYPE_CHECKING:
    import numpy as np
else:
    np = _Originals("numpy", "numpy._core", r"numpy.lib._\w+", r"numpy._core.\w+")
    np.linalg = _Originals("numpy.linalg", "numpy.linalg._linalg")
