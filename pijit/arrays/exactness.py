"""Says which ufuncs give the same bits on every path through their loop."""

from pijit.arrays.originals import np
from pijit.arrays.steps import Basic, DType, Function

_EXACT = (np.add, np.subtract)
_EXACT_IF_REAL = (np.multiply, np.true_divide, np.square, np.sqrt, np.maximum, np.minimum)


def is_exact(function: Function, dtype: DType) -> bool:
    """Say whether the function's results are the same however NumPy loops.

    The loop of any other takes another way if its target overlaps an operand.
    """
    if dtype.kind not in "fc" or isinstance(function, Basic):
        return True
    return function in _EXACT or (dtype.kind == "f" and function in _EXACT_IF_REAL)
