"""The modules that count as a program's own, hooked in its process and in the workers that it starts."""

import gc
import os
import sys
from types import FunctionType

from pijit.frontends.hook import WORKERS_MAIN, Hook
from pijit.options import Options
from pijit.platform.light_typing import Any

_INSTALLED = frozenset(("site-packages", "dist-packages"))
_hooks: list[Hook] = []  # that of the process's selection


def withdraw() -> None:
    """Take back the process's selection. The one that `PIJIT_AUTO` makes gives way to any that is asked for later."""
    while _hooks:
        _hooks.pop().uninstall()
    sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder) is not Selection]


class Selection:
    def __init__(
        self, folder: str, include: list[str], exclude: list[str], options: Options, prepares: bool = False
    ) -> None:
        self._prepares = prepares
        self._folder, self._include, self._exclude, self._options = folder, include, exclude, options
        self._inside = os.path.join(os.path.realpath(folder), "")
        self._library = os.path.join(os.path.realpath(os.path.dirname(os.__file__)), "")
        self._is_own_folder: dict[str, bool] = {}
        self.has_main = "__main__" not in exclude

    def _is_own(self, spec: Any) -> bool:
        """Whether the module lies in the program's folder, and is not something that is installed there."""
        folder = os.path.dirname(spec.origin) if getattr(spec, "has_location", False) else None
        if folder is not None and folder not in self._is_own_folder:
            real = os.path.join(os.path.realpath(folder), "")
            is_installed = real.startswith(self._library) or not _INSTALLED.isdisjoint(real.split(os.sep))
            self._is_own_folder[folder] = real.startswith(self._inside) and not is_installed
        return folder is not None and self._is_own_folder[folder]

    def install(self, imported: tuple[str, ...] = ()) -> Hook:
        withdraw()
        hook = Hook([*self._include, *imported], self._options, self._is_own, self._exclude, samples_all=True).install()
        _hooks.append(hook)
        if self._prepares:
            from pijit.engine import ledger

            ledger.lift_budget()
        return hook

    def pass_on_to_workers(self) -> None:
        """Put the selection among the settings that `multiprocessing` pickles for each child.

        Those are made on import, which most programs never need.
        """
        if "multiprocessing.process" in sys.modules:
            self.find_spec("multiprocessing.reduction")
        else:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "multiprocessing.reduction":  # the package imports this after `process`
            sys.modules["multiprocessing.process"].current_process()._config["pijit"] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._folder, self._include, self._exclude, self._options, self._prepares)


def _arrive(*settings: Any) -> Selection:
    """Install the hook in a worker that was started afresh, and has already run the program's file."""
    selection = Selection(*settings)
    modules = list(sys.modules.items())
    own = [name for name, module in modules if selection._is_own(getattr(module, "__dict__", {}).get("__spec__"))]
    hook = selection.install(tuple(name for name in own if name not in ("__main__", WORKERS_MAIN)))
    if selection.has_main and hook in sys.meta_path:
        namespaces = (each.__globals__ for each in gc.get_objects() if type(each) is FunctionType)
        hook.arm_namespaces([namespace for namespace in namespaces if namespace.get("__name__") == WORKERS_MAIN])
    return selection
