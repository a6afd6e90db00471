"""Importing this module tells the operations' meanings of NumPy's scalars and of its error state."""

import pijit.arrays.kinds  # noqa: F401  (it fills `SCALARS`)
from pijit.arrays import errors
from pijit.codegen import support
from pijit.graph import kinds

support.LEAVES.update(kinds.SCALARS)
support.UNDERFLOW_REPORTERS.append(errors.reports_underflow)
