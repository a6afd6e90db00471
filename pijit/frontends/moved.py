"""Keeps the names that pickles of earlier releases hold, though their modules have moved."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "pijit.driver": {"land": "pijit.engine.driver.land"},
    "pijit.faults": {"GraphBreakError": "pijit.engine.faults.GraphBreakError"},
    "pijit.hook": {"Hook": "pijit.frontends.hook.Hook"},
    "pijit.other_compilers": {"NumbaNotice": "pijit.frontends.other_compilers.NumbaNotice"},
    "pijit.pickling": {"_arrive": "pijit.engine.arming.arrive"},
    "pijit.report.stats": {"Stats": "pijit.cache.stats.Stats"},
    "pijit.runtime.gate": {"Gate": "pijit.engine.pickling.old_stopwatch"},
}


class _OldModule(ModuleType):
    """Imports the new home of a name only when a pickle asks for it."""

    def __getattr__(self, name: str) -> object:
        if name not in MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, name = MOVED[self.__name__][name].rpartition(".")
        return getattr(importlib.import_module(module), name)


def install() -> None:
    for name in MOVED:
        sys.modules[name] = _OldModule(name)
        sys.modules[name].__spec__ = ModuleSpec(name, None)
