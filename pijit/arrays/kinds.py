"""The kinds of NumPy's scalars, arrays and functions. Importing this module teaches them to `graph/kinds.py`."""

from typing import Any

from numpy._core import multiarray

from pijit.arrays import classes
from pijit.arrays.originals import identity, is_numpys, np
from pijit.graph import kinds
from pijit.graph.kinds import Kind, Rep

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


def _of_function(function: Any) -> Kind | None:
    """Return the kind of one of NumPy's own functions. Those never die, so they are held strongly."""
    if not is_numpys(function):
        return None
    return kinds.refined(type(function), "identity", id(function), (lambda: function,), function.__name__)


kinds.add_refiner(np.ndarray, _of_array)
kinds.NUMPY_CALLABLES += np.ufunc, vars(multiarray)["_multiarray_umath"]._ArrayFunctionDispatcher
for _cls in kinds.NUMPY_CALLABLES:
    kinds.add_refiner(_cls, _of_function)
classes.register(np.ndarray, (np.False_, np.True_), [*kinds.SCALARS], identity())
