"""Loads the parts of pijit that import NumPy, once the program has imported it itself.

Importing NumPy reads settings from the environment, starts threads and fails in a sub-interpreter. So only the program
may do it. Each part registers itself with the rest of the compiler as it is imported.
"""

import importlib
import sys
from types import ModuleType

from pijit.cpython import signals
from pijit.runtime import own_builtins

FOR_RUNNING = ("pijit.arrays.kinds", "pijit.codegen.native.array_symbols")
PARTS = (*FOR_RUNNING, "pijit.codegen.array_support", "pijit.passes.fusion", "pijit.capture.numpy.operations")


def _is_imported() -> bool:
    """Whether NumPy's import has finished. A lazy module that is loading has no mark of that, but lacks `test`."""
    module = sys.modules.get("numpy")
    if type(module) is not ModuleType or "numpy._core._multiarray_umath" not in sys.modules:
        return False
    return "test" in vars(module) and not getattr(module.__spec__, "_initializing", False)


def load(parts: tuple[str, ...] = PARTS) -> None:
    """Call this before observing or capturing, while no other thread compiles."""
    if parts[-1] not in sys.modules and _is_imported():
        for name in parts:
            signals.undisturbed(importlib.import_module, name)
        own_builtins.pin()
