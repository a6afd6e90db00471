"""The options, declared once.

Later sources win: the default, `[tool.pijit]`, `PIJIT_<NAME>`, `configure`, the call's keywords.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, MethodType, ModuleType

from pijit.cpython.layout import IMMUTABLE_TYPE_FLAG
from pijit.platform import USER_CACHES
from pijit.platform.light_typing import Any, NamedTuple

Callables = tuple[Callable[..., object], ...]


class Domain(NamedTuple):
    """The values that an option takes."""

    takes: str
    convert: Callable[[Any], object]  # raises ValueError or TypeError
    from_text: Callable[[str], object] | None  # None for what cannot be written as text


class Option(NamedTuple):
    type: Domain
    default: object
    meaning: str
    alias: str | None = None  # PIJit's spelling


def _checked(test: Callable[[Any], object]) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if not test(value):
            raise ValueError
        return value

    return convert


def _integers(least: int, most: float = float("inf")) -> Domain:
    takes = f"an integer of {least} or more" if most == float("inf") else f"an integer from {least} to {most}"
    return Domain(takes, _checked(lambda value: type(value) is int and least <= value <= most), int)


def _callables(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(value.__func__ if type(value) is MethodType else value for value in map(_checked(callable), values))


def _module_names(values: Any) -> tuple[str, ...] | None:
    if values is None:
        return None
    names = [values] if isinstance(values, str | ModuleType) else values
    return tuple(name.__name__ if isinstance(name, ModuleType) else _checked(str.strip)(name) for name in names)


def _base_classes(values: Any) -> tuple[type, ...]:
    if isinstance(values, bool):
        return (Cell,) * values
    is_mutable_class = _checked(lambda value: isinstance(value, type) and not value.__flags__ & IMMUTABLE_TYPE_FLAG)
    return tuple(map(is_mutable_class, [values] if isinstance(values, type) else values))


CELL_LISTENERS: list[Callable[[], None]] = []  # called whenever a subclass of `Cell` is defined


class Cell:
    """A layer of a model: calling it calls its `construct`, which `auto_jit_cell=True` has compiled."""

    __module__ = "pijit"
    construct: Callable[..., Any]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for listener in CELL_LISTENERS:
            listener()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.construct(*args, **kwargs)


_WORDS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
FLAG = Domain("True or False", _checked(lambda value: isinstance(value, bool)), lambda text: _WORDS.get(text.lower()))
COUNT = _integers(0)
THREADS = Domain(
    "an integer of 1 or more, or None",
    lambda value: None if value is None else _integers(1).convert(value),
    lambda text: None if text.lower() == "none" else int(text),
)
LEVEL = Domain("'O0', 'O1' or 'O2'", _checked(lambda value: value in ("O0", "O1", "O2")), str)
FOLDER = Domain(
    "a path or None",
    lambda value: None if value is None else os.fsdecode(value),
    lambda text: None if text.lower() in ("", "none") else text,
)
FILTER = Domain("a callable or None", _checked(lambda value: value is None or callable(value)), None)
CALLABLES = Domain("a collection of callables", _callables, None)
MODULES = Domain("modules, their names or None", _module_names, lambda text: text.replace(",", " ").split())
CLASSES = Domain("True, False or classes written in Python", _base_classes, FLAG.from_text)

_USER_CACHE = os.path.join(os.environ.get("XDG_CACHE_HOME") or USER_CACHES, "pijit")

GROUPS = {
    "General": {
        "force": Option(FLAG, False, "Compile at the first call and keep the result, whether or not it pays"),
        "disable": Option(FLAG, False, "Everything runs plainly"),
        "threads": Option(
            THREADS,
            None,
            "Threads for large array kernels; None goes by affinity, CPU quota, `OMP_NUM_THREADS` and load",
        ),
        "cache_dir": Option(FOLDER, _USER_CACHE, "The store of compiled code, up to 128 MiB; None turns it off"),
        "background": Option(FLAG, True, "Under the command and the hook, compile in another process meanwhile"),
    },
    "What is compiled": {
        "auto_jit_func_filter": Option(
            FILTER,
            None,
            "Called once with each function of a hooked module; only those it accepts are armed. Set through "
            "`configure`, it covers all modules imported later. If it raises, that is logged and arming stops",
        ),
        "auto_jit_cell": Option(
            CLASSES,
            False,
            "Base classes whose subclasses get their `construct`, `forward` or `__call__` compiled when first called; "
            "True means `pijit.Cell`. Turning it off restores the classes",
        ),
        "allowed_inline_modules": Option(
            MODULES, None, "Names or modules; if given, only their functions and the caller's own package are inlined"
        ),
        "pijit_forbidden": Option(CALLABLES, (), "Functions that are never compiled or inlined"),
        "pijit_constexpr": Option(
            CALLABLES, (), "Callables that you vouch are pure: with constant arguments they are called once, at capture"
        ),
        "relax_guard_func": Option(CALLABLES, (), "Functions whose guards may be dropped, at your risk"),
        "relax_guard_count": Option(COUNT, 0, "Passes in a row after which those guards are dropped; 0 is never"),
    },
    "Capture": {
        "jit_level": Option(
            LEVEL,
            "O1",
            "`O0` is bytecode only; `O1` adds native regions, and is `O0` without llvmlite; `O2` may also reorder and "
            "fuse float arithmetic",
        ),
        "compile_by_trace": Option(FLAG, True, "Use types observed while running; False uses only the live values"),
        "compile_without_capture": Option(
            FLAG,
            False,
            "The whole function as one graph at its first call, or a `RuntimeError` that names the first break",
        ),
        "compile_with_try": Option(
            FLAG, True, "A fault in the compiler is logged and the function runs plainly; False raises it"
        ),
        "interpret_captured_code": Option(FLAG, False, "Run captured regions with the graph evaluator, for debugging"),
        "test_graph_ir": Option(FLAG, False, "Check the graph after every pass"),
        "prune_case": Option(FLAG, True, "Replace a branch that went only one way by a guard"),
        "max_prune_case": Option(
            _integers(-1), -1, "At most so many in one capture; -1 for no limit", "MAX_PRUNE_CASE"
        ),
        "loop_unrolling": Option(FLAG, True, "Unroll loops of known length, and peel first passes, where that pays"),
        "max_loop_unrolling": Option(COUNT, 100, "Most passes of an unrolled loop", "MAX_LOOP_UNROLLING"),
        "max_inline_depth": Option(COUNT, 8, "Deepest inlining", "MAX_INLINE_DEPTH"),
        "feature_break_at_inlined_function": Option(
            FLAG,
            True,
            "An inlined callee may hold an exit and be resumed there; False leaves such a callee a call",
            "kFeatureBreakAtInlinedFunction",
        ),
        "enable_eliminate_unused_operation": Option(
            FLAG, True, "Remove unused operations that cannot raise or warn", "kEnableEliminateUnusedOperation"
        ),
        "enable_generator_expression_to_tuple": Option(
            FLAG,
            True,
            "A generator expression that is consumed on the spot becomes a loop, keeping its order and early stop",
            "kEnableGeneratorExpressionToTuple",
        ),
        "infer_primitive": Option(FLAG, True, "Infer dtype and shape of NumPy operations; False makes them opaque"),
        "infer_primitive_mask": Option(
            _integers(0, 7),
            7,
            "Which: 1 constructors, 2 operators, ufuncs and methods, 4 other functions",
            "INFER_PRIMITIVE_MASK",
        ),
        "infer_primitive_max": Option(
            COUNT, 0, "At most so many in one capture, for bisecting; 0 for no limit", "INFER_PRIMITIVE_MAX"
        ),
        "infer_only": Option(
            FLAG,
            True,
            "False implies `auto_grad`, and differentiates the first call, so that what has no derivative raises then",
        ),
        "auto_grad": Option(
            FLAG, False, "The result of `pijit.compile` gets `.grad` and `.value_and_grad`, by its first argument"
        ),
    },
    "Guards": {
        "specialize_scalar": Option(
            FLAG, True, "A global number or string is a constant of compiled code, until it changes"
        ),
        "specialize_container": Option(FLAG, False, "The same for the contents of small containers"),
        "specialize_tensor": Option(FLAG, False, "The same for the contents of small arrays"),
        "enable_dynamic_shape": Option(
            FLAG, True, "A size that changes becomes a symbol; False keeps one entry for each shape"
        ),
        "strict_trace": Option(
            FLAG, True, "A value with no exact guard is never a constant; False lets its `repr` stand in, at your risk"
        ),
        "max_trace_depth": Option(
            COUNT, 16, "Longest origin (`a.b[0].c`) and deepest comparison in a guard", "MAX_TRACE_DEPTH"
        ),
        "guard_detach_object": Option(
            FLAG,
            True,
            "Hold guarded functions, classes and modules weakly; False keeps them alive with the entry. Data is never "
            "kept alive",
        ),
    },
    "Cache and strategy": {
        "perf_statistics": Option(
            FLAG,
            True,
            "Where a gain is in doubt, time compiled against plain code on separate real calls and keep the winner",
        ),
        "perf_statistics_count": Option(_integers(1), 3, "Samples of each", "PERF_STATISTICS_COUNT"),
        "perf_statistics_scale_10000x": Option(
            COUNT, 1000, "The margin to win by; 1000 is 10%", "PERF_STATISTICS_SCALE_10000X"
        ),
        "static_graph_bytecode_min": Option(
            COUNT, 0, "A region of fewer instructions stays in bytecode", "STATIC_GRAPH_BYTECODE_MIN"
        ),
        "limit_graph_count": Option(
            COUNT, 8, "Entries for each entry point; the least used goes, never the newest; 0 for no limit"
        ),
        "limit_graph_size": Option(COUNT, 256 << 20, "Bytes of generated code in the process; 0 for no limit"),
        "auto_clean_cache": Option(
            FLAG, False, "Drop an entry as soon as a guard on a global, class or function fails"
        ),
        "reuse_graph": Option(FLAG, True, "Equal graphs are translated to machine code only once"),
    },
    "Output": {
        "print_bb": Option(FLAG, False, "Show each graph's basic blocks"),
        "print_cfg": Option(FLAG, False, "Show each control-flow graph, as DOT"),
        "print_after_all": Option(FLAG, False, "Show the graph after each pass, and the generated code"),
        "print_tb": Option(FLAG, False, "Show each capture's inlined calls and where it stopped"),
        "print_guard": Option(FLAG, False, "Show each entry's guards, and each one that fails"),
        "print_reuse_graph": Option(FLAG, False, "Show each reuse of a native function"),
        "log_graph_break": Option(FLAG, False, "Show each break, with its line and reason", "LOG_GRAPH_BREAK"),
        "log_perf": Option(
            FLAG, False, "Show the time of each stage of compiling, and of each timed entry", "LOG_PERF"
        ),
        "log_guard_perf": Option(FLAG, False, "Show checks, misses and time for each guard", "LOG_GUARD_PERF"),
    },
}
OPTIONS = {name: option for group in GROUPS.values() for name, option in group.items()}
_NAMES = {spelling: name for name, option in OPTIONS.items() for spelling in (name, option.alias or name)}
_DEFAULTS = {name: option.type.convert(option.default) for name, option in OPTIONS.items()}
_PREFIX = "PIJIT_"
_LISTS = ("include", "exclude")  # these stand beside the options in `[tool.pijit]`
_VARIABLES = ("auto", *_LISTS)  # and these in the environment


def _identity(value: Any) -> Any:
    """Return a key for the value: a user's callable need not be hashable, and its `==` may mean anything."""
    return tuple(map(_identity, value)) if type(value) is tuple else id(value) if callable(value) else value


class Options:
    """A value for every option, as an attribute. `GROUPS` says what each means."""

    force: bool
    disable: bool
    threads: int | None
    cache_dir: str | None
    background: bool
    auto_jit_func_filter: Callable[[FunctionType], object] | None
    auto_jit_cell: tuple[type, ...]
    allowed_inline_modules: tuple[str, ...] | None
    pijit_forbidden: Callables
    pijit_constexpr: Callables
    relax_guard_func: Callables
    relax_guard_count: int
    jit_level: str
    compile_by_trace: bool
    compile_without_capture: bool
    compile_with_try: bool
    interpret_captured_code: bool
    test_graph_ir: bool
    prune_case: bool
    max_prune_case: int
    loop_unrolling: bool
    max_loop_unrolling: int
    max_inline_depth: int
    feature_break_at_inlined_function: bool
    enable_eliminate_unused_operation: bool
    enable_generator_expression_to_tuple: bool
    infer_primitive: bool
    infer_primitive_mask: int
    infer_primitive_max: int
    infer_only: bool
    auto_grad: bool
    specialize_scalar: bool
    specialize_container: bool
    specialize_tensor: bool
    enable_dynamic_shape: bool
    strict_trace: bool
    max_trace_depth: int
    guard_detach_object: bool
    perf_statistics: bool
    perf_statistics_count: int
    perf_statistics_scale_10000x: int
    static_graph_bytecode_min: int
    limit_graph_count: int
    limit_graph_size: int
    auto_clean_cache: bool
    reuse_graph: bool
    print_bb: bool
    print_cfg: bool
    print_after_all: bool
    print_tb: bool
    print_guard: bool
    print_reuse_graph: bool
    log_graph_break: bool
    log_perf: bool
    log_guard_perf: bool

    def __init__(self, values: dict[str, Any]) -> None:
        vars(self).update(values, force=values["force"] or values["compile_without_capture"])
        self.key = repr(_identity(tuple(values.values())))  # a string keeps its hash

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    def changed(self) -> dict[str, Any]:
        return {name: value for name in OPTIONS if _identity(value := getattr(self, name)) != _DEFAULTS[name]}


_project: dict[str, Any] = {}
_configured: dict[str, Any] = {}


def _converted(name: str, value: Any, source: str, from_text: bool = False) -> Any:
    kind = OPTIONS[name].type
    try:
        return kind.convert(kind.from_text(value) if from_text and kind.from_text else value)
    except (TypeError, ValueError):
        raise ValueError(f"{source} takes {kind.takes}, not {value!r}") from None


def _nearest(spelt: str, others: Iterable[str], likeness: float) -> str | None:
    import difflib

    spellings = {spelling.lower(): spelling for spelling in (*reversed(_NAMES), *others)}
    return next(map(spellings.get, difflib.get_close_matches(spelt.lower(), spellings, n=1, cutoff=likeness)), None)


def _advice(spelt: str, others: tuple[str, ...]) -> str:
    nearest = _nearest(spelt, (*others, *_LISTS), 0.6)
    if nearest is None:
        return "`pijit --help-all` lists them"
    if nearest in _LISTS and nearest not in others:
        return f"{nearest!r} is for the command and [tool.pijit], and pijit.install_import_hook takes modules too"
    return f"did you mean {nearest!r}?"


def _validated(given: Mapping[str, Any], where: str = "", others: tuple[str, ...] = ()) -> dict[str, Any]:
    """`others` are the names that are no options, but may be given in the same place."""
    values = {}
    for spelt, value in given.items():
        if spelt in _NAMES:
            values[_NAMES[spelt]] = _converted(_NAMES[spelt], value, f"the option {spelt}{where}")
        else:
            warnings.warn(f"pijit has no option {spelt!r}{where}; {_advice(spelt, others)}", stacklevel=4)
    return values


def _environment() -> dict[str, Any]:
    values = {}
    for variable in [variable for variable in os.environ if variable.startswith(_PREFIX)]:
        spelt = variable.removeprefix(_PREFIX)
        if name := _NAMES.get(spelt) or _NAMES.get(spelt.lower()):
            values[name] = _converted(name, os.environ[variable], variable, from_text=True)
        elif spelt in map(str.upper, _VARIABLES):
            continue
        elif nearest := _nearest(spelt, _VARIABLES, 0.75):  # other programs may use the prefix too
            warnings.warn(f"pijit has no option {variable}; did you mean {_PREFIX}{nearest.upper()}?", stacklevel=4)
    return values


def as_variables(values: Mapping[str, Any]) -> dict[str, str]:
    """Give the environment in which another process has these values, which have been read from text."""
    return {
        _PREFIX + name.upper(): ",".join(value) if type(value) is tuple else str(value)
        for name, value in values.items()
    }


def resolve(keywords: Mapping[str, Any], others: tuple[str, ...] = ()) -> Options:
    return Options(_DEFAULTS | _project | _environment() | _configured | _validated(keywords, others=others))


def configure(keywords: Mapping[str, Any]) -> None:
    _configured.update(_validated(keywords))


def set_project(table: Mapping[str, Any], path: str) -> None:
    """Take the `[tool.pijit]` table of the file at `path`, in place of any earlier one. Names may have dashes."""
    values = _validated({name.replace("-", "_"): value for name, value in table.items()}, f" in {path}", _LISTS)
    _project.clear()
    _project.update(values)
