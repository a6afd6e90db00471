"""The kinds of NumPy's scalars, arrays and functions. Importing this module teaches them to `graph/kinds.py`."""

from typing import Any

from numpy import _globals
from numpy._core import multiarray

from pijit.arrays import classes
from pijit.arrays.originals import identity, is_numpys, np
from pijit.graph import kinds
from pijit.graph.kinds import Kind, Rep

NO_VALUE = vars(_globals)["_NoValue"]  # the default of many optional arguments
_REPS = {"b": Rep.FLAG, "i": Rep.WORD, "u": Rep.WORD, "f": Rep.REAL}

for _element in classes.SCALAR_ELEMENTS:
    _dtype = np.dtype(f"{_element.kind}{_element.itemsize}")
    kinds.add_scalar(_dtype.type, _REPS[_dtype.kind], f"np.{_dtype.name}", _dtype)

ELEMENTS = kinds.SCALARS | {cls: Kind(cls, detail=np.dtype(cls)) for cls in (np.complex64, np.complex128)}

# Those of arrays whose dtype is equal to the usual one, but another object: one with metadata, say. NumPy hands that
# object on to results by rules of its own, so only elements and views of such arrays are compiled.
OTHER_ELEMENTS = {cls: Kind(cls, test="other dtype", detail=kind.detail) for cls, kind in ELEMENTS.items()}


def element_kind(cls: type, has_other_dtype: bool) -> Kind:
    return (OTHER_ELEMENTS if has_other_dtype else ELEMENTS)[cls]


def array_kind(element: Kind, rank: int) -> Kind:
    name = f"ndarray[{'another ' * (element.test == 'other dtype')}{element.detail}, {rank}]"
    return kinds.refined(np.ndarray, "ndarray", (element, rank), (element, rank), name)


def _of_array(array: np.ndarray[Any, Any]) -> Kind | None:
    dtype = array.dtype
    element = ELEMENTS.get(dtype.type)
    if element is None or not dtype.isnative or not array.flags.aligned:
        return None
    return array_kind(element if dtype is element.detail else OTHER_ELEMENTS[dtype.type], array.ndim)


def _of_constant(value: Any, name: str) -> Kind:
    """Return the kind of one of NumPy's own objects. Those never die, so they are held strongly."""
    return kinds.refined(type(value), "identity", id(value), (lambda: value,), name)


def _of_function(function: Any) -> Kind | None:
    return _of_constant(function, function.__name__) if is_numpys(function) else None


def _of_dtype(dtype: np.dtype[Any]) -> Kind | None:
    return _of_constant(dtype, f"dtype {dtype.char}") if dtype is ELEMENTS[dtype.type].detail else None


kinds.add_refiner(np.ndarray, _of_array)
kinds.NUMPY_CONSTANTS += np.ufunc, vars(multiarray)["_multiarray_umath"]._ArrayFunctionDispatcher
for _cls in kinds.NUMPY_CONSTANTS:
    kinds.add_refiner(_cls, _of_function)
kinds.NUMPY_CONSTANTS.append(type(NO_VALUE))
kinds.add_refiner(type(NO_VALUE), lambda value: _of_constant(value, "no value") if value is NO_VALUE else None)
for _kind in ELEMENTS.values():
    kinds.add_refiner(type(_kind.detail), _of_dtype)
classes.register(np.ndarray, (np.False_, np.True_), [*kinds.SCALARS], identity())
