"""pijit makes unmodified Python and NumPy code faster on stock CPython, and changes nothing else about it.

PYTEST_DONT_REWRITE
"""

from pijit.api import (
    compile,
    configure,
    custom_vjp,
    explain,
    grad,
    install_import_hook,
    reset,
    stats,
    stop_gradient,
    value_and_grad,
    vjp,
)
from pijit.frontends import moved as _moved
from pijit.options import Cell

__all__ = [
    "Cell",
    "compile",
    "configure",
    "custom_vjp",
    "explain",
    "grad",
    "install_import_hook",
    "reset",
    "stats",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]

_moved.install()


def load_ipython_extension(shell: object) -> None:
    """Register the magics, for `%load_ext pijit`."""
    from pijit.integrations.ipython import load

    load(shell)
