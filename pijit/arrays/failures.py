"""Says which operations cannot make a kernel fail. A store that has only those never needs to be undone."""

from collections.abc import Sequence

from pijit.arrays import abi, fingerprints
from pijit.arrays.originals import np
from pijit.arrays.steps import Basic, DType, Function, Input

_SILENT: tuple[np.ufunc, ...] = (np.maximum, np.minimum, abi.CLIP, np.negative, np.positive, np.absolute)
_SILENT += (np.isnan, np.isinf, np.isfinite, np.less, np.less_equal, np.greater, np.greater_equal)
_SILENT += (np.equal, np.not_equal)
_MAY_DIVIDE = (np.floor_divide, np.remainder, np.fmod, np.reciprocal, np.power)


def depends_on_layout(function: Function, dtype: DType) -> bool:
    """Whether NumPy's vector and scalar loops may choose differently between two zeros, or with a NaN."""
    if function in (np.maximum, np.minimum):
        return dtype.kind == "f" and not fingerprints.prefers_second_zero()
    return dtype.kind == "f" and function in (np.fmax, np.fmin)


def is_quiet(function: Function, inputs: Sequence[Input]) -> bool:
    """Whether NumPy would report nothing, and a kernel refuse nothing, whatever the values."""
    kinds = {dtype.kind for given in inputs for dtype in (given.dtype, given.wanted)}
    if kinds <= set("biu"):
        return function not in _MAY_DIVIDE
    casts = any(given.dtype != given.wanted and given.dtype.kind == "f" and given.axes is not None for given in inputs)
    is_silent = isinstance(function, Basic) or function in _SILENT
    return is_silent and "c" not in kinds and not casts and not depends_on_layout(function, inputs[0].wanted)
