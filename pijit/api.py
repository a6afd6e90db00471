"""The public functions."""

import sys
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType, MethodType, ModuleType

from pijit import options as settings
from pijit.cache.stats import PROCESS, Stats
from pijit.cpython import probe
from pijit.cpython.layout import IMMUTABLE_TYPE_FLAG
from pijit.cpython.originals import functools
from pijit.options import Options
from pijit.platform.light_typing import TYPE_CHECKING, Any, TypeVar, overload

if TYPE_CHECKING:
    from pijit.cache.armed import ArmedCode
    from pijit.frontends.cells import Watch
    from pijit.frontends.hook import Hook
    from pijit.gradients.transforms import CustomRule
    from pijit.report.explain import Explanation

T = TypeVar("T", bound=Callable[..., Any])
Modules = str | ModuleType | Iterable[str | ModuleType]
Positions = int | Sequence[int]
_NOTHING: Any = object()
_MOST_WRAPPERS = 20
_TAKES = "a Python function, method or class"

_filtering_hook: "Hook | None" = None
_cell_watch: "Watch | None" = None


@overload
def compile(fn: T, *, inplace: bool = False, **options: Any) -> T: ...
@overload
def compile(*, inplace: bool = False, **options: Any) -> Callable[[T], T]: ...
def compile(fn: Any = _NOTHING, *, inplace: bool = False, **options: Any) -> Any:
    """Return a function that does just what `fn` does, faster. Also a decorator, with or without options.

    The result is a new function, unless `inplace`. A class has its methods compiled in place, and so has an
    `lru_cache` the function inside it.
    """
    resolved = settings.resolve(options, others=("inplace",))
    if "auto_jit_cell" in options:
        _watch_cells(resolved)
    if fn is _NOTHING:
        return functools.partial(_compile, options=resolved, inplace=inplace)
    return _compile(fn, resolved, inplace)


def _compile(fn: Any, options: Options, inplace: bool) -> Any:
    if not options.infer_only and (inplace or isinstance(fn, type)):
        raise ValueError("infer_only=False makes a new function, so it cannot be used in place or on a class")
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
    inner: Any = fn.__func__ if isinstance(fn, MethodType | staticmethod | classmethod) else fn
    if _is_cache(inner):
        _compile(inner.__wrapped__, options, inplace=True)  # a copy would have a cache of its own
        return fn
    if not isinstance(fn, FunctionType):
        is_decorated = any(isinstance(layer, FunctionType) for layer in _layers(fn)) or _functions_in(fn)
        advice = "; swap the decorators, so that @pijit.compile is next to the def" if is_decorated else ""
        raise TypeError(f"pijit.compile takes {_TAKES}, not {fn!r}{advice}")
    result = fn if inplace else _copy(fn)
    if not options.disable and fn not in options.pijit_forbidden and probe.can_compile():
        from pijit.runtime import own_bytecode

        own_bytecode.keep_in(options.cache_dir)
        from pijit.engine.inner_functions import arm_named
        from pijit.frontends.other_compilers import NumbaNotice

        arm_named(result, fn, options)
        vars(result)["__numba__"] = NumbaNotice(result)
    if options.auto_grad or not options.infer_only:
        from pijit.gradients.attaching import with_gradients

        return with_gradients(result, fn, options)
    return result


def _is_cache(fn: Any) -> bool:
    return type(fn) is functools._lru_cache_wrapper and hasattr(fn, "__wrapped__")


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
    from pijit.frontends.hook import Hook

    resolved = settings.resolve(options, others=("exclude",))
    return Hook(_module_names(names), resolved, exclude=_module_names(exclude)).install()


def configure(**options: Any) -> None:
    """Change the defaults for what is compiled or hooked from now on."""
    settings.configure(options)
    if "auto_jit_func_filter" in options:
        _filter_later_modules(settings.resolve({}))
    if "auto_jit_cell" in options:
        _watch_cells(settings.resolve({}))


def _filter_later_modules(options: Options) -> None:
    global _filtering_hook
    from pijit.frontends.hook import Hook

    if _filtering_hook is not None:
        _filtering_hook.stop_arming()
    _filtering_hook = Hook([], options, lambda spec: True).install() if options.auto_jit_func_filter else None


def _watch_cells(options: Options) -> None:
    global _cell_watch
    if probe.can_compile() and (_cell_watch is None or _cell_watch.options.key != options.key):
        from pijit.frontends import cells

        if _cell_watch is not None:
            _cell_watch.stop()
        _cell_watch = cells.Watch(options)


def _note_new_cell() -> None:
    """Act on `auto_jit_cell` if it was set by the environment or the project, since nothing else would."""
    options = settings.resolve({})
    if options.auto_jit_cell and _cell_watch is None:
        _watch_cells(options)


settings.CELL_LISTENERS.append(_note_new_cell)


def grad(fn: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False, **options: Any) -> Callable[..., Any]:
    """Return a function that gives the gradient of `fn`, whose result is one float, by the arguments at `argnums`.

    With `has_aux`, `fn` returns a pair, whose second part is handed on: the result is `(gradient, aux)`.
    """
    return _transforms(fn, "grad").grad(fn, argnums, has_aux, settings.resolve(options))  # type: ignore[no-any-return]


def value_and_grad(
    fn: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False, **options: Any
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the function returns what `fn` does, and then the gradient."""
    return _transforms(fn, "value_and_grad").value_and_grad(fn, argnums, has_aux, settings.resolve(options))  # type: ignore[no-any-return]


def vjp(fn: Callable[..., Any], *args: Any, has_aux: bool = False, **options: Any) -> tuple[Any, ...]:
    """Return `fn(*args)`, and a function that takes a cotangent shaped like that and gives each argument's."""
    return _transforms(fn, "vjp").vjp(fn, args, has_aux, settings.resolve(options))  # type: ignore[no-any-return]


def custom_vjp(fn: Callable[..., Any]) -> "CustomRule":
    """Return a function like `fn`, to which `defvjp(forward, backward)` gives a derivative of its own."""
    return _transforms(fn, "custom_vjp").CustomRule(fn)  # type: ignore[no-any-return]


def stop_gradient(value: Any) -> Any:
    """Return the value as a constant: under a gradient a copy, and otherwise the value itself."""
    transforms = sys.modules.get("pijit.gradients.transforms")
    return value if transforms is None else transforms.stop_gradient(value)


vars(stop_gradient)["sees_the_tape"] = True


def _transforms(fn: Any, caller: str) -> ModuleType:
    if not callable(fn):
        raise TypeError(f"pijit.{caller} takes a function, not {fn!r}")
    from pijit.gradients import transforms

    return transforms


def _layers(fn: Any) -> list[Any]:
    """The callable, and what its decorators have wrapped."""
    found = [fn.__func__ if isinstance(fn, MethodType) else fn]
    while callable(found[-1]) and hasattr(found[-1], "__wrapped__") and len(found) < _MOST_WRAPPERS:
        found.append(found[-1].__wrapped__)
    return found


def _functions_of(fn: Any) -> list[FunctionType]:
    if not isinstance(fn, type) and hasattr(fn, "_pijit_parts"):  # a gradient
        return fn._pijit_parts()  # type: ignore[no-any-return]
    members = vars(fn).values() if isinstance(fn, type) else [fn]
    return [function for member in members for layer in _layers(member) for function in _functions_in(layer)]


def _is_watched(fn: Any) -> bool:
    """Whether a hook would arm it, once it was hot."""
    if not probe.can_compile():
        return False
    from pijit.cache.watches import WATCHES

    return any(watch.covers(function) for watch in WATCHES for function in _functions_of(fn))


def _armed_code(fn: Any, caller: str) -> "list[ArmedCode]":
    """Return the armed code of a function or class, or all of it for None."""
    functions = _functions_of(fn)
    if fn is not None and not isinstance(fn, type) and not functions:
        raise TypeError(f"pijit.{caller} takes {_TAKES}, not {fn!r}")
    if not probe.can_compile():
        return []
    from pijit.cache import registry

    if fn is None:
        return registry.all_armed()
    return [armed for armed in dict.fromkeys(map(registry.armed_of, functions)) if armed is not None]


def stats(fn: Callable[..., Any] | None = None) -> Stats:
    """A snapshot of the counts for one function or class, or for the process."""
    chosen = _armed_code(fn, "stats")
    if fn is None:
        return PROCESS.snapshot(sum(len(armed.regions) for armed in chosen))
    parts = [armed.counters.snapshot(len(armed.regions)) for armed in chosen]
    return Stats(*map(sum, zip(Stats(), *parts, strict=True)))


def explain(fn: Callable[..., Any] | None = None) -> "Explanation":
    """What was compiled, guarded and left plain, by source line. `str()` of the result is the report."""
    from pijit.report.explain import Explanation

    chosen, everything = _armed_code(fn, "explain"), _armed_code(None, "explain")
    return Explanation("the process" if fn is None else fn.__qualname__, chosen, everything, fn, _is_watched(fn))


def reset(fn: Callable[..., Any] | None = None) -> None:
    """Drop the entries and the feedback of one function or class, or all. What was armed stays armed."""
    chosen = _armed_code(fn, "reset")
    if chosen or (fn is None and "pijit.engine.arming" in sys.modules):
        from pijit.engine import arming

        arming.reset(None if fn is None else chosen)
