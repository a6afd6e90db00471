"""Finds files of the program's that have the name of a module which the compiler imports, such as a `random.py`.

Importing the compiler would run such a file, which plain Python might never do.
"""

import os
import sys
from importlib.machinery import PathFinder

# `tests/test_surroundings.py` finds any name that is missing here.
IMPORTED_BY_COMPILER = """
    annotationlib ast binascii bisect bz2 cmath compression contextlib copy ctypes dataclasses dis enum fnmatch hashlib
    heapq inspect ipaddress linecache lzma math mmap opcode pathlib pkgutil platform random re shutil string struct
    sysconfig tempfile threading token tokenize typing urllib warnings weakref zipfile zlib
""".split()


def _file_of(name: str) -> str:
    """Give the file that importing the name has run or would run, or an empty string."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    else:
        spec = None if name in sys.builtin_module_names else PathFinder.find_spec(name)
        file = spec and spec.origin
    return file if type(file) is str else ""


def over_standard_library() -> str | None:
    """Give a file that hides one of the standard modules."""
    library = os.__file__.rpartition(os.sep)[0]
    files = (_file_of(name) for name in IMPORTED_BY_COMPILER if name in sys.stdlib_module_names)
    return next((file for file in files if file.endswith(".py") and not file.startswith(library)), None)


def over_bytecode() -> str | None:
    """Give a file that hides the package `bytecode`, which only `O0` needs."""
    if "bytecode.concrete" in sys.modules or not (file := _file_of("bytecode")):
        return None
    return None if PathFinder.find_spec("bytecode.concrete", [file.rpartition(os.sep)[0]]) else file
