"""pijit makes unmodified Python and NumPy code faster on stock CPython, and changes nothing else about it.

PYTEST_DONT_REWRITE
"""

from pijit.api import compile, configure, explain, install_import_hook, reset, stats
from pijit.frontends import moved as _moved
from pijit.options import Cell

__all__ = ["Cell", "compile", "configure", "explain", "install_import_hook", "reset", "stats"]

_moved.install()


def load_ipython_extension(shell: object) -> None:
    """Register the magics, for `%load_ext pijit`."""
    from pijit.integrations.ipython import load

    load(shell)
