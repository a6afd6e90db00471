"""Keeps pijit's own bytecode in the store, where it was installed without any and Python may not write it.

That is usual in containers. Compiling the sources would cost each run 0.3 s, and each snapshot more.
"""

import marshal
import sys
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader

from pijit.cpython.originals import functools
from pijit.platform.light_typing import Any
from pijit.platform.unpatched import system

_SECTION = "pijit-bytecode"
_IS_MISSING = type(__spec__.loader) is SourceFileLoader and not system.access(__spec__.cached or "", system.R_OK)


@functools.cache
def keep_in(folder: str | None) -> None:
    """Have the modules that are yet to be imported look in this store."""
    if folder is None or not _IS_MISSING:
        return
    from pijit.cpython.release import BUILD
    from pijit.runtime.disk import Disk, digest

    disk = Disk(folder)

    class Loader(SourceFileLoader):
        def source_to_code(self, data: Any, path: Any, *rest: Any, **named: Any) -> Any:  # type: ignore[override]
            name = f"{_SECTION}/{digest(ascii([BUILD, sys.flags.optimize, path]).encode() + data).hex()}"
            if stored := disk.read(name):
                return marshal.loads(stored)
            code = super().source_to_code(data, path, *rest, **named)
            disk.write(name, marshal.dumps(code))
            return code

        def exec_module(self, module: Any) -> None:
            load_from(module)
            super().exec_module(module)

    def load_from(package: object) -> None:
        for path in vars(package).get("__path__", ()):
            sys.path_importer_cache[path] = FileFinder(path, (Loader, SOURCE_SUFFIXES))

    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] == "pijit":
            load_from(module)
