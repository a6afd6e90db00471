"""The kinds of NumPy's scalars, arrays and functions. Importing this module teaches them to `graph/kinds.py`."""

import sys
from typing import Any

from numpy._core import multiarray

from pijit.arrays import abi, classes
from pijit.arrays.originals import identity, is_numpys, np
from pijit.cpython.originals import functools
from pijit.graph import kinds
from pijit.graph.kinds import Kind, Rep

NO_VALUE = vars(sys.modules["numpy._globals"])["_NoValue"]  # the default of many optional arguments
_MOST_FIELDS = 100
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


def time_kind(cls: type, unit: str) -> Kind:
    dtype = np.dtype(f"{cls.__name__}[{unit}]")
    return kinds.refined(cls, "time", unit, dtype, f"np.{cls.__name__}[{unit}]")


@functools.lru_cache(maxsize=64)
def record_kind(fields: tuple[tuple[str, str, int], ...]) -> Kind:
    """Each field has its name, its format and its offset. One whose type has no kind counts as empty."""
    names, formats, offsets = zip(*fields)
    dtype = np.dtype({"names": names, "formats": formats, "offsets": offsets})
    return kinds.refined(np.void, "record", fields, dtype, f"record of {', '.join(names)}")


def described(dtype: Any) -> tuple[tuple[str, str, int], ...]:
    def format_of(part: np.dtype[Any]) -> str:
        has_kind = (part.isnative and part.type in ELEMENTS) or (part.kind in "mM" and _of_other_elements(part))
        return part.str if has_kind else "V0"

    return tuple((name, format_of(dtype.fields[name][0]), dtype.fields[name][1]) for name in dtype.names)


def _of_other_elements(dtype: Any) -> Kind | None:
    """Return the kind of times or records. Only the elements and views of their arrays are compiled."""
    if dtype.kind in "mM" and dtype.isnative and abi.has_known_objects():
        unit, multiple = np.datetime_data(dtype)
        return time_kind(dtype.type, unit) if multiple == 1 and unit != "generic" else None
    if dtype.type is not np.void or not dtype.names or dtype.hasobject or not abi.has_known_objects():
        return None
    is_simple = len(dtype.fields) == len(dtype.names) <= _MOST_FIELDS and all(type(name) is str for name in dtype.names)
    return record_kind(described(dtype)) if is_simple else None


def _of_array(array: np.ndarray[Any, Any]) -> Kind | None:
    dtype = array.dtype
    element = ELEMENTS.get(dtype.type)
    if not array.flags.aligned:
        return None
    if element is None or not dtype.isnative:
        element = _of_other_elements(dtype)
        return element and array_kind(element, array.ndim)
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
for _cls in (np.datetime64, np.timedelta64, np.void):
    kinds.add_refiner(_cls, lambda scalar: _of_other_elements(scalar.dtype))
classes.register((np.ndarray, np.void, np.flatiter), (np.False_, np.True_), [*kinds.SCALARS], identity())
