"""Arms the code of whole modules, as it is loaded or afterwards."""

from __future__ import annotations

import importlib.machinery
import sys
import weakref
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, MethodType, ModuleType

from pijit.cpython import probe
from pijit.frontends import other_compilers
from pijit.frontends.patterns import fnmatchcase
from pijit.options import Options
from pijit.platform import unpatched
from pijit.platform.light_typing import TYPE_CHECKING, Any, cast
from pijit.runtime import own_bytecode

if TYPE_CHECKING:  # none of these may be imported before the probe has passed
    from pijit.cache.armed import ArmedCode
    from pijit.cache.watches import Watch as SampleWatch
    from pijit.frontends.cells import Watch

_STANDARD_EXECUTION = importlib.machinery.SourceFileLoader.exec_module
WORKERS_MAIN = "__mp_main__"  # the name under which `multiprocessing` runs the program's file again
_NEVER_HOOKED = ("pijit", "llvmlite", "numba")  # the compilers
# These work for pijit itself, or for the import system. They are armed only if they are named.
_NOT_SAMPLED = "importlib zipimport runpy _frozen_importlib* ctypes weakref _weakrefset threading bytecode".split()


def covers(patterns: Iterable[str], module: str) -> bool:
    """Whether a name or a pattern matches the module, or a package that it is in."""
    return any(
        module == given or module.startswith(given + ".") if set("*?[").isdisjoint(given) else _matches(module, given)
        for given in patterns
    )


def _matches(module: str, pattern: str) -> bool:
    return fnmatchcase(module, pattern) or fnmatchcase(module, pattern + ".*")


class Hook:
    """Returned by `pijit.install_import_hook`."""

    def __init__(
        self,
        names: Iterable[str],
        options: Options,
        accepts: Callable[[Any], bool] | None = None,
        exclude: Iterable[str] = (),
        samples_all: bool = False,
    ) -> None:
        """`accepts` is asked about the spec of each module that is imported later and is not named.

        Of those modules, only the code with loops is armed beforehand, since a loop may be entered only once. Samples
        find the rest, and if it `samples_all`, what is hot in any other module.
        """
        self._samples_all = samples_all
        self.arms_everything = options.force or options.auto_jit_func_filter is not None
        self._watch: SampleWatch | None = None
        self._names, self._excluded = tuple(names), (*exclude, *_NEVER_HOOKED)
        self._options, self._accepts = options, accepts
        self._armed: weakref.WeakSet[ArmedCode] = weakref.WeakSet()
        self._searching: set[tuple[int, str]] = set()
        self._asked: weakref.WeakSet[FunctionType] = weakref.WeakSet()  # of the filter
        self._has_stopped = False
        self._cells: Watch | None = None

    def __enter__(self) -> Hook:
        return self

    def __exit__(self, *error: object) -> None:
        self.uninstall()

    def install(self) -> Hook:
        if not self._options.disable and probe.can_compile():
            own_bytecode.keep_in(self._options.cache_dir)
            from pijit.cache.watches import Watch as SampleWatch
            from pijit.engine import ledger, sampling
            from pijit.frontends import cells

            ledger.open_account()
            sys.meta_path.insert(0, self)
            other_compilers.give_way_to_numba()
            self._cells = cells.Watch(self._options)
            self._arm_functions([module for name, module in list(sys.modules.items()) if self._wants(name)])
            if not self._options.force:
                self._watch = SampleWatch(self._options, self._takes_if_hot, self._armed)
                sampling.start(self._watch)
        return self

    def stop_arming(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if self._cells is not None:
            self._cells.stop()
        self._cells = None

    def uninstall(self) -> None:
        """Stop arming modules, and give every function that was armed its own code back."""
        if self._cells is None:
            return
        from pijit.runtime import turn

        self.stop_arming()
        turn.when_free(self._disarm)

    def _disarm(self) -> None:
        from pijit.cache import registry
        from pijit.cpython.copies import original_of
        from pijit.engine import gates, sampling

        if self._watch is not None:
            sampling.stop(self._watch)
        by_code = {id(armed.listing.code): armed for armed in self._armed if not armed.is_explicit}
        for armed in by_code.values():
            gates.close_all(armed)
            armed.install()
            armed.holders = []
        for function in registry.all_functions():
            if owner := by_code.get(id(original_of(function.__code__))):
                owner.release(function)
        self._armed.clear()

    def _wants(self, name: str) -> bool:
        return covers(self._names, name) and not covers(self._excluded, name)

    def _takes_if_hot(self, function: FunctionType) -> bool:
        name = dict.get(function.__globals__, "__name__")
        if self.arms_everything or type(name) is not str or id(function) in map(id, self._options.pijit_forbidden):
            return False
        name = "__main__" if name == WORKERS_MAIN else name
        return self._wants(name) or (self._samples_all and not covers((*self._excluded, *_NOT_SAMPLED), name))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        from_numba = name == other_compilers.NUMBA_READER
        is_candidate = covers(self._names, name) or self._accepts is not None
        if not from_numba and (self._has_stopped or not is_candidate or covers(self._excluded, name)):
            return None
        spec = self._ask_other_finders(name, path, target)
        if spec is not None and hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, _Loader):
            if from_numba:
                spec.loader = _Loader(None, spec.loader)
            elif self._wants(name) or (self._accepts is not None and self._accepts(spec)):
                spec.loader = _Loader(self, spec.loader)
        return spec

    def _ask_other_finders(self, name: str, path: Any, target: Any) -> Any:
        """Return the spec that the later finders give. One of them may start the whole search again."""
        search = unpatched.get_ident(), name
        if search in self._searching or self not in sys.meta_path:
            return None
        self._searching.add(search)
        try:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                    return spec
            return None
        finally:
            self._searching.discard(search)

    def _arm(self, code: CodeType) -> tuple[ArmedCode, CodeType] | None:
        """Arm the code and its inner code. Return that with the code object to run, or None if nothing can gain."""
        from pijit.cpython.host import has_loops
        from pijit.engine import arming

        inner = {
            index: found
            for index, value in enumerate(code.co_consts)
            if type(value) is CodeType and (found := self._arm(value)) is not None
        }
        gains = (self.arms_everything or has_loops(code)) and arming.may_gain(code, self._options)
        if not (gains or inner):
            return None
        outer = code
        if inner:
            constants = (inner[index][1] if index in inner else value for index, value in enumerate(code.co_consts))
            outer = code.replace(co_consts=tuple(constants))
        armed = arming.arm(outer, self._options, explicit=False, with_gates=gains)
        armed.pristine = code
        armed.join(self._armed)
        for index, (child, _) in inner.items():
            child.holders.append((weakref.ref(outer), index))
        return armed, armed.current_code()

    def arm_code(self, code: CodeType) -> CodeType:
        from pijit.cpython import collector

        found = collector.paused(self._arm, code)
        return code if found is None else found[1]

    def arm_definitions(self, code: CodeType) -> None:
        """Arm the functions that this code is about to define. It is too late to exchange the code itself."""
        from pijit.cpython import collector, frames

        for index, value in enumerate(code.co_consts):
            if type(value) is CodeType and (found := collector.paused(self._arm, value)):
                found[0].holders.append((weakref.ref(code), index))
                frames.replace_constant(code, index, found[1])

    def arm_module(self, code: CodeType, spec: Any) -> CodeType:
        """Arm the code of an imported module, unless that would slow the import of a large library."""
        from pijit.engine import ledger

        if self.arms_everything or (self._accepts is not None and self._accepts(spec)):
            return self.arm_code(code)
        return ledger.on_account(self.arm_code, code) or code

    def _arm_functions(self, modules: list[Any]) -> None:
        self.arm_namespaces([vars(module) for module in modules if isinstance(module, ModuleType)])

    def arm_namespaces(self, given: list[dict[str, Any]]) -> None:
        """Arm the existing functions that have one of these as their globals."""
        from pijit.cache import registry
        from pijit.cpython import frames
        from pijit.cpython.copies import original_of

        namespaces = set(map(id, given))
        forbidden = set(map(id, self._options.pijit_forbidden))
        done: dict[int, tuple[ArmedCode, CodeType] | None] = {}
        for function in registry.all_functions() if namespaces else ():
            code = function.__code__
            is_plain = id(function.__globals__) in namespaces and original_of(code) is code
            if not is_plain or id(function) in forbidden or not self._passes_filter(function):
                continue
            if found := done.get(id(code)) or done.setdefault(id(code), self._arm(code)):
                armed, new_code = found
                frames.swap_code(function, new_code)
                armed.adopt(function, new_code)

    def _passes_filter(self, function: FunctionType) -> bool:
        accepts = self._options.auto_jit_func_filter
        if accepts is None:
            return True
        if self._has_stopped or function in self._asked:
            return False
        self._asked.add(function)
        try:
            return bool(accepts(function))
        except Exception:
            self._has_stopped = True
            import logging

            logging.getLogger("pijit").exception("auto_jit_func_filter raised, so no more functions are armed")
            return False


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, hook: Hook | None, loader: Any) -> None:
        """Without a hook, the module is the one through which Numba reads functions."""
        self._hook, self._loader = hook, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    @property
    def exec_module(self) -> Callable[[ModuleType], None]:
        from pijit.cpython import frames

        return self._execute if frames.is_traced() else MethodType(_execute_unseen, self)

    def _execute(self, module: ModuleType) -> None:
        hook, loader = self._hook, self._loader
        if module.__spec__ is not None and module.__spec__.loader is cast(object, self):
            module.__spec__.loader = module.__loader__ = loader
        is_standard = getattr(type(loader), "exec_module", None) is _STANDARD_EXECUTION
        if hook is None:
            loader.exec_module(module)
            other_compilers.give_way_to_numba()
        elif is_standard and hook._options.auto_jit_func_filter is None:
            importlib._bootstrap._call_with_frames_removed(  # type: ignore[attr-defined]
                exec, hook.arm_module(loader.get_code(module.__name__), module.__spec__), vars(module)
            )
        else:
            loader.exec_module(module)
            hook._arm_functions([module])


if probe.can_compile():
    from pijit.cpython.host import hidden

    _execute_unseen = hidden(FunctionType(_Loader._execute.__code__, globals()))
