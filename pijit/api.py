"""The public functions."""

import functools
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from pijit import options as settings
from pijit.cpython import probe
from pijit.cpython.layout import IMMUTABLE_TYPE_FLAG
from pijit.options import Options
from pijit.report.stats import PROCESS, Stats

if TYPE_CHECKING:
    from pijit.hook import Hook
    from pijit.report.explain import Explanation

T = TypeVar("T", bound=Callable[..., Any])
Modules = str | ModuleType | Iterable[str | ModuleType]
_NOTHING: Any = object()
_MOST_WRAPPERS = 20
_TAKES = "a Python function, method or class"

_filtering_hook: "Hook | None" = None
_cell_watch: Any = None


@overload
def compile(fn: T, *, inplace: bool = False, **options: Any) -> T: ...
@overload
def compile(*, inplace: bool = False, **options: Any) -> Callable[[T], T]: ...
def compile(fn: Any = _NOTHING, *, inplace: bool = False, **options: Any) -> Any:
    """Return a function that does just what `fn` does, faster. Also a decorator, with or without options.

    The result is a new function, unless `inplace`. A class has its methods compiled in place.
    """
    resolved = settings.resolve(options)
    if "auto_jit_cell" in options:
        _watch_cells(resolved)
    if fn is _NOTHING:
        return functools.partial(_compile, options=resolved, inplace=inplace)
    return _compile(fn, resolved, inplace)


def _compile(fn: Any, options: Options, inplace: bool) -> Any:
    if isinstance(fn, type) and not fn.__flags__ & IMMUTABLE_TYPE_FLAG:
        for member in vars(fn).values():
            for function in _functions_in(member):
                _compile(function, options, inplace=True)
        return fn
    if isinstance(fn, MethodType | staticmethod | classmethod) and isinstance(fn.__func__, FunctionType):
        function = _compile(fn.__func__, options, inplace)
        return (
            fn if inplace else MethodType(function, fn.__self__) if isinstance(fn, MethodType) else type(fn)(function)
        )
    if not isinstance(fn, FunctionType):
        raise TypeError(f"pijit.compile takes {_TAKES}, not {fn!r}")
    result = fn if inplace else _copy(fn)
    if not options.disable and fn not in options.pijit_forbidden and probe.can_compile():
        from pijit import driver
        from pijit.other_compilers import NumbaNotice

        driver.arm(fn.__code__, options, explicit=True).adopt(result, model=fn)
        vars(result)["__numba__"] = NumbaNotice(result)
    return result


def _functions_in(member: Any) -> list[FunctionType]:
    if isinstance(member, property):
        inner = [member.fget, member.fset, member.fdel]
    else:
        inner = [
            member.__func__
            if isinstance(member, staticmethod | classmethod)
            else member.func
            if isinstance(member, functools.cached_property)
            else member
        ]
    return [function for function in inner if isinstance(function, FunctionType)]


def _copy(fn: FunctionType) -> FunctionType:
    copy = FunctionType(fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__)
    copy.__kwdefaults__ = fn.__kwdefaults__ and dict(fn.__kwdefaults__)
    functools.update_wrapper(copy, fn)
    del copy.__wrapped__  # type: ignore[attr-defined]
    vars(copy).update(vars(fn))
    if getattr(fn, "__annotate__", True) is None:
        copy.__annotations__ = fn.__annotations__
    return copy


def _module_names(given: Any) -> list[str]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(item, str | ModuleType) for item in items):
        raise TypeError(f"pijit.install_import_hook takes modules or their names, not {given!r}")
    return [item if isinstance(item, str) else item.__name__ for item in items]


def install_import_hook(names: Modules, *, exclude: Modules = (), **options: Any) -> "Hook":
    """Arm every function of these modules and their submodules, those already imported too.

    A name may be a pattern, such as `"app.*_model"`. The result has `uninstall()`, and is a context manager for it.
    """
    from pijit.hook import Hook

    return Hook(_module_names(names), settings.resolve(options), exclude=_module_names(exclude)).install()


def configure(**options: Any) -> None:
    """Change the defaults for what is compiled or hooked from now on."""
    settings.configure(options)
    if "auto_jit_func_filter" in options:
        _filter_later_modules(settings.resolve({}))
    if "auto_jit_cell" in options:
        _watch_cells(settings.resolve({}))


def _filter_later_modules(options: Options) -> None:
    global _filtering_hook
    from pijit.hook import Hook

    if _filtering_hook is not None:
        _filtering_hook.stop_arming()
    _filtering_hook = Hook([], options, lambda spec: True).install() if options.auto_jit_func_filter else None


def _watch_cells(options: Options) -> None:
    global _cell_watch
    if probe.can_compile() and (_cell_watch is None or _cell_watch.options.key != options.key):
        from pijit import cells

        if _cell_watch is not None:
            _cell_watch.stop()
        _cell_watch = cells.Watch(options)


def note_new_cell() -> None:
    """`auto_jit_cell` may have been set by the environment or the project, which nothing else would act on."""
    options = settings.resolve({})
    if options.auto_jit_cell and _cell_watch is None:
        _watch_cells(options)


def _layers(fn: Any) -> list[Any]:
    """The callable, and what its decorators have wrapped."""
    found = [fn.__func__ if isinstance(fn, MethodType) else fn]
    while callable(found[-1]) and hasattr(found[-1], "__wrapped__") and len(found) < _MOST_WRAPPERS:
        found.append(found[-1].__wrapped__)
    return found


def _routines(fn: Any, caller: str) -> list[Any]:
    members = vars(fn).values() if isinstance(fn, type) else [fn]
    functions = [function for member in members for layer in _layers(member) for function in _functions_in(layer)]
    if fn is not None and not isinstance(fn, type) and not functions:
        raise TypeError(f"pijit.{caller} takes {_TAKES}, not {fn!r}")
    if not probe.can_compile():
        return []
    from pijit import cache

    if fn is None:
        return cache.all_routines()
    return [routine for routine in dict.fromkeys(map(cache.routine_of, functions)) if routine is not None]


def stats(fn: Callable[..., Any] | None = None) -> Stats:
    """A snapshot of the counts for one function or class, or for the process."""
    routines = _routines(fn, "stats")
    if fn is None:
        return PROCESS.snapshot(sum(len(routine.regions) for routine in routines))
    parts = [routine.counters.snapshot(len(routine.regions)) for routine in routines]
    return Stats(*map(sum, zip(Stats(), *parts, strict=True)))


def explain(fn: Callable[..., Any] | None = None) -> "Explanation":
    """What was compiled, guarded and left plain, by source line. `str()` of the result is the report."""
    from pijit.report.explain import Explanation

    routines, everything = _routines(fn, "explain"), _routines(None, "explain")
    return Explanation("the process" if fn is None else fn.__qualname__, routines, everything, fn)


def reset(fn: Callable[..., Any] | None = None) -> None:
    """Drop the entries of one function or class, or all, and release their code. What was armed stays armed."""
    routines = _routines(fn, "reset")
    if routines:
        from pijit import driver

        driver.reset(routines)
