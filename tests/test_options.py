"""Where options come from, and the effects of those that steer the cache, the strategies and the output."""

import importlib
import itertools
import logging
import math
import re
import resource
import signal
import sys
from pathlib import Path
from unittest import mock

import pytest

import pijit
from pijit import options, passes
from pijit.engine import compiler, timing
from pijit.graph.checker import BrokenGraph
from pijit.reasons import Reason
from pijit.runtime.disk import Disk
from tests import test_store
from tests.harness import SQUARES, assert_ran, compiled, isolated, load, output_of, python, write_files
from tests.modes import MODES, each_mode, needs_llvmlite
from tests.test_api import CALLS, mentions, report

O0 = MODES["O0"]
STRAIGHT = f"def run(x): return {' + '.join(f'x * {n}' for n in range(30))}"
BREAKING = """
def inner(x):
    print(end="")
    return x * 2
def run(x): return inner(x * x) + 1
"""


@pytest.fixture(autouse=True)
def _default_options(monkeypatch):
    monkeypatch.setattr(options, "_configured", {})
    monkeypatch.setattr(options, "_project", {})


def each_spelling(name):
    return pytest.mark.parametrize("spelling", [name, options.OPTIONS[name].alias])


# Where options come from.


def test_later_sources_win(monkeypatch):
    assert options.resolve({}).max_inline_depth == 8
    options.set_project({"max-inline-depth": 5}, "pyproject.toml")
    assert options.resolve({}).max_inline_depth == 5
    monkeypatch.setenv("PIJIT_MAX_INLINE_DEPTH", "1")
    assert options.resolve({}).max_inline_depth == 1
    pijit.configure(max_inline_depth=2)
    assert options.resolve({}).max_inline_depth == 2
    assert options.resolve({"max_inline_depth": 3}).max_inline_depth == 3


def test_configure_affects_only_what_follows():
    pijit.configure(**O0)
    before = pijit.compile(load(SQUARES).run)
    pijit.configure(disable=True)
    after = pijit.compile(load(SQUARES).run)
    assert before(10) == after(10) == 285
    assert (pijit.stats(before).compiled_runs, pijit.stats(after).compiled_runs) == (1, 0)


@pytest.mark.parametrize(("text", "runs"), [("1", 1), ("TRUE", 1), ("on", 1), ("0", 0), ("no", 0)])
def test_environment(monkeypatch, text, runs):
    monkeypatch.setenv("PIJIT_FORCE", text)
    monkeypatch.setenv("PIJIT_JIT_LEVEL", "O0")
    run = pijit.compile(load(SQUARES).run)
    assert run(10) == 285
    assert (pijit.stats(run).compiled_runs, pijit.stats(run).native_regions) == (runs, 0)


@pytest.mark.parametrize("name", ["PIJIT_FORCE", "PIJIT_JIT_LEVEL", "PIJIT_MAX_INLINE_DEPTH", "PIJIT_PIJIT_FORBIDDEN"])
def test_bad_environment(monkeypatch, name):
    monkeypatch.setenv(name, "perhaps")
    with pytest.raises(ValueError, match=f"{name} takes .*, not 'perhaps'"):
        pijit.compile(load(SQUARES).run)


TAKE_OPTIONS = {
    "compile": lambda **given: pijit.compile(load(SQUARES).run, **given),
    "configure": lambda **given: pijit.configure(**given),
    "install_import_hook": lambda **given: pijit.install_import_hook([], **given).uninstall(),
}


@pytest.mark.parametrize("call", TAKE_OPTIONS)
def test_an_unknown_option_warns_the_caller(call):
    with pytest.warns(UserWarning, match="no option 'jit_levle'; did you mean 'jit_level'") as caught:
        TAKE_OPTIONS[call](jit_levle="O0")
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("call", TAKE_OPTIONS)
@pytest.mark.parametrize(
    ("name", "value"),
    [("jit_level", "O9"), ("force", 1), ("max_inline_depth", -1), ("max_inline_depth", True), ("pijit_forbidden", [1])],
)
def test_a_bad_value_is_refused(call, name, value):
    with pytest.raises(ValueError, match=f"the option {name} takes "):
        TAKE_OPTIONS[call](**{name: value})


def test_names_that_are_no_options_are_suggested_too(monkeypatch):
    with pytest.warns(UserWarning, match="did you mean 'inplace'"):
        pijit.compile(inplase=True)
    with pytest.warns(UserWarning, match="did you mean 'exclude'"):
        pijit.install_import_hook([], exlude="x").uninstall()
    with pytest.warns(UserWarning, match="'include' is for the command"):
        pijit.configure(inlcude="x")
    monkeypatch.setenv("PIJIT_INLCUDE", "x")
    with pytest.warns(UserWarning, match="did you mean PIJIT_INCLUDE"):
        options.resolve({})


def test_a_misspelt_variable_warns(monkeypatch):
    monkeypatch.setenv("PIJIT_JIT_LEVLE", "O0")
    monkeypatch.setenv("PIJIT_OF_SOME_OTHER_TOOL", "1")
    with pytest.warns(UserWarning, match="PIJIT_JIT_LEVLE; did you mean PIJIT_JIT_LEVEL") as caught:
        options.resolve({})
    assert len(caught) == 1


def test_there_are_fifty_of_pijits_and_five_of_our_own():
    assert (len(options.OPTIONS), len(options.GROUPS["General"])) == (55, 5)


@pytest.mark.parametrize("name", options.OPTIONS)
def test_each_spelling_sets_and_checks_the_same_option(name, monkeypatch):
    option = options.OPTIONS[name]
    monkeypatch.delenv("PIJIT_CACHE_DIR")
    for spelling in {name, option.alias or name}:
        assert options.resolve({spelling: option.default}).key == options.resolve({}).key
        with pytest.raises(ValueError, match=f"the option {spelling} takes {re.escape(option.type.takes)}, not -2"):
            options.resolve({spelling: -2})
    if option.alias:
        other = not option.default if option.type is options.FLAG else 5
        assert options.resolve({option.alias: other}).changed() == {name: other}
        monkeypatch.setenv("PIJIT_" + option.alias, str(other))
        assert options.resolve({}).changed() == {name: other}


def test_every_option_has_a_test():
    sources = "".join(path.read_text() for path in Path(__file__).parent.rglob("test_*.py"))
    assert [name for name in options.OPTIONS if not re.search(rf"def test_option_{name}(\(|__)", sources)] == []


# What each option does.


@needs_llvmlite
@pytest.mark.stores
@pytest.mark.parametrize("is_on", [True, False])
@isolated
def test_option_cache_dir(is_on, tmp_path):
    runs = [test_store.squares(tmp_path if is_on else None) for _ in range(2)]
    assert runs == [test_store.COMPILED, test_store.INSTALLED if is_on else test_store.COMPILED]
    (tmp_path / "other").touch()
    Disk(str(tmp_path)).trim(most_bytes=0)
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


@each_mode("O0", "O1")
def test_option_jit_level(mode):
    run = compiled(mode, SQUARES).run
    assert run(10) == 285
    assert (pijit.stats(run).compiled_runs, pijit.stats(run).native_runs) == (1, mode == "O1")
    assert ("native code" if mode == "O1" else "bytecode") in report(run)


@pytest.mark.parametrize("force", [False, True])
def test_option_force(force):
    run = compiled("O0", "def run(x): return x + 1", force=force).run
    assert run(1) == 2
    assert pijit.stats(run).compilations == force


def test_option_disable():
    plain = load(SQUARES).run
    fast = pijit.compile(plain, disable=True, **O0)
    assert fast.__code__ is plain.__code__
    assert (fast(10), pijit.stats(fast).compilations) == (285, 0)


@pytest.mark.parametrize("stage", ["build_graph", "generate"])
def test_option_compile_with_try(monkeypatch, caplog, stage):
    monkeypatch.setattr(compiler, stage, lambda *args: 1 / 0)
    run = compiled("O0", SQUARES, compile_with_try=True).run
    with caplog.at_level(logging.DEBUG, "pijit"):
        assert run(10) == run(10) == 285
    assert "ZeroDivisionError" in caplog.text
    assert mentions(run, Reason.FAULT)
    assert pijit.stats(run).fallbacks
    with pytest.raises(ZeroDivisionError):
        compiled("O0", SQUARES, compile_with_try=False).run(10)
    monkeypatch.undo()
    run = compiled("O0", SQUARES).run
    assert run(10) == 285
    assert_ran(run, "O0")


def test_option_interpret_captured_code(monkeypatch):
    monkeypatch.setattr("pijit.codegen.bytecode.generate", None)
    run = compiled("O0", SQUARES, jit_level="O1", interpret_captured_code=True).run
    assert run(10) == 285
    assert (pijit.stats(run).compiled_runs, pijit.stats(run).native_runs) == (1, 0)


def test_option_test_graph_ir(monkeypatch):
    def spoil(graph):
        graph.blocks[-1].end = None

    monkeypatch.setattr(passes, "PASSES", (spoil,))
    with pytest.raises(BrokenGraph, match="after spoil"):
        compiled("O0", SQUARES, test_graph_ir=True).run(10)


@each_mode("O0", "O1")
def test_option_print_after_all(caplog, mode):
    assert compiled(mode, SQUARES).run(10) == 285
    assert caplog.text == ""
    assert compiled(mode, SQUARES, print_after_all=True).run(10) == 285
    assert all(f"after {name}:" in caplog.text for name in ["capture", *(run.__name__ for run in passes.PASSES)])
    assert ("define " in caplog.text) == (mode == "O1")


def test_option_pijit_forbidden():
    module = load(CALLS)
    forbidding = O0 | {"pijit_forbidden": [module.inner]}
    assert pijit.compile(module.inner, **forbidding).__code__ is module.inner.__code__
    run = pijit.compile(module.run, **forbidding)
    assert run(10) == 100
    assert "the call of inner is not compiled" in report(run)


def test_option_infer_only():
    calls = []

    def doubled(values):
        calls.append(len(values))
        values[0] *= 2.0
        return values[0]

    values, checked = [1.5], pijit.compile(doubled, infer_only=False)
    assert (checked(values), checked(values), values, calls) == (3.0, 6.0, [6.0], [1, 1])
    assert checked.grad([1.0]) == [2.0]
    assert pijit.compile(lambda x: math.ulp(x), auto_grad=True)(1.0) == math.ulp(1.0)
    with pytest.raises(TypeError, match=r"math\.ulp has no derivative rule"):
        pijit.compile(lambda x: math.ulp(x), infer_only=False)(1.0)
    with pytest.raises(ValueError, match="in place"):
        pijit.compile(doubled, inplace=True, infer_only=False)


def test_option_auto_grad():
    cube = pijit.compile(lambda x, scale: scale * x**3, auto_grad=True)
    assert (cube(2.0, 0.5), cube.grad(2.0, 0.5), cube.value_and_grad(2.0, scale=1.0)) == (4.0, 6.0, (8.0, 12.0))
    assert not hasattr(pijit.compile(lambda x: x), "grad")


@each_mode("O0", "O1")
def test_option_compile_without_capture(mode):
    strict = {"compile_without_capture": True, "force": False, "compile_with_try": True}
    run = compiled(mode, CALLS, **strict).run
    assert run(10) == 100
    assert_ran(run, mode)
    run = compiled(mode, BREAKING, **strict).run
    for _ in range(2):
        with pytest.raises(
            RuntimeError, match=r"run is not one graph: graph break in inner \(.*:3\): the call of print"
        ):
            run(2)


# What is compiled.

TWO_FUNCTIONS = SQUARES + SQUARES.replace("run", "other") + "class Box:\n    def method(self): return 1"


@isolated
def test_option_auto_jit_func_filter(tmp_path):
    write_files(tmp_path, dict.fromkeys(["early.py", "named.py", "later.py", "last.py"], TWO_FUNCTIONS))
    sys.path.insert(0, str(tmp_path))
    early, asked = importlib.import_module("early"), []

    def accepts(function):
        asked.append(f"{function.__module__}.{function.__name__}")
        return asked[-1].endswith(".run")

    def armed(name):
        module = importlib.import_module(name)
        assert module.run(10) == module.other(10) == 285
        return [function.__name__ for function in (module.run, module.other) if pijit.stats(function).compiled_runs]

    with pijit.install_import_hook("named", auto_jit_func_filter=accepts, **O0):
        assert armed("named") == ["run"]
    assert sorted(asked) == ["named.method", "named.other", "named.run"]
    pijit.configure(auto_jit_func_filter=accepts, **O0)
    assert (armed(early.__name__), armed("later")) == ([], ["run"])
    pijit.configure(auto_jit_func_filter=None)
    assert armed("last") == []


@isolated
def test_option_auto_jit_func_filter__that_raises(tmp_path, caplog):
    write_files(tmp_path, dict.fromkeys(["first.py", "second.py"], TWO_FUNCTIONS))
    sys.path.insert(0, str(tmp_path))
    accepts = mock.Mock(side_effect=KeyError("unforeseen"))
    pijit.configure(auto_jit_func_filter=accepts, **O0)
    assert [importlib.import_module(name).run(10) for name in ("first", "second")] == [285, 285]
    assert accepts.call_count == 1
    assert "auto_jit_func_filter raised" in caplog.text
    assert "unforeseen" in caplog.text


LAYERS = """
import pijit
class Base:
    def __init_subclass__(cls, tag=None): cls.tag = tag
    def __call__(self, x): return self.forward(x)
def make(base, method, **keywords):
    namespace = {}
    exec(f"def {method}(self, x): return x * x + 1", namespace)
    return type("Layer", (base,), {method: namespace[method]}, **keywords)
"""


@pytest.mark.parametrize("method", ["construct", "forward", "__call__"])
@isolated
def test_option_auto_jit_cell(method):
    module = load(LAYERS)
    base, keywords = (pijit.Cell, {}) if method == "construct" else (module.Base, {"tag": 1})
    members, before = dict(vars(base)), module.make(base, method, **keywords)
    code = vars(before)[method].__code__
    pijit.configure(auto_jit_cell=base is pijit.Cell or [base], **O0)
    after, unrelated = module.make(base, method, **keywords), module.make(object, "__call__")
    assert before()(3) == after()(3) == unrelated()(3) == 10
    assert [pijit.stats(cls).compiled_runs for cls in (before, after, unrelated)] == [1, 1, 0]
    assert getattr(after, "tag", 1) == 1
    pijit.configure(auto_jit_cell=False)
    assert vars(before)[method].__code__ is code
    assert dict(vars(base)) == members


def test_option_auto_jit_cell__from_the_environment():
    use = "layer = make(pijit.Cell, 'construct'); print(layer()(3), pijit.stats(layer).compiled_runs)"
    assert output_of(LAYERS, use, PIJIT_AUTO_JIT_CELL="1", PIJIT_FORCE="1", PIJIT_JIT_LEVEL="O0") == "10 1"


def after_rebinding(mode, calls, vouched, count):
    """What `run` gives once the function that it calls has been replaced."""
    module = load("def step(x): return x * 2\ndef other(): pass\ndef run(x): return step(x) + x * x")
    run = pijit.compile(module.run, relax_guard_func=[getattr(module, vouched)], relax_guard_count=count, **MODES[mode])
    assert [run(3) for _ in range(calls)] == [15] * calls
    assert_ran(run, mode)
    module.step = lambda x: 0
    return run(3)


@each_mode("O0", "O1")
@pytest.mark.parametrize(("vouched", "result"), [("step", 15), ("run", 15), ("other", 9)])
def test_option_relax_guard_func(mode, vouched, result):
    assert after_rebinding(mode, 5, vouched, 3) == result


@pytest.mark.parametrize(("count", "result"), [(0, 9), (5, 15), (6, 9)])
def test_option_relax_guard_count(count, result):
    assert after_rebinding("O0", 5, "step", count) == result


# Cache and strategy.


def timed(plain_over_compiled, **given):
    """A function whose gain is in doubt, after its trial by a clock that is ours."""
    laps = itertools.cycle([[1.0], [plain_over_compiled]])
    with mock.patch.object(timing, "_laps", side_effect=lambda *args: next(laps)) as samples:
        module = load(STRAIGHT)
        run = pijit.compile(module.run, compile_with_try=False, **given)
        assert [run(x) for x in range(100)] == [module.run(x) for x in range(100)]
    assert pijit.stats(run).compilations == 1
    is_kept = bool(pijit.stats(run).entries)
    assert (run.__code__ is module.run.__code__) != is_kept
    return is_kept, samples.call_count


@needs_llvmlite
def test_option_perf_statistics():
    assert [timed(0.9), timed(1.5), timed(5)] == [(False, 6), (True, 6), (True, 2)]
    assert timed(0.9, perf_statistics=False) == (True, 0)


@needs_llvmlite
@each_spelling("perf_statistics_count")
def test_option_perf_statistics_count(spelling):
    assert timed(1.5, **{spelling: 5}) == (True, 10)


@needs_llvmlite
@each_spelling("perf_statistics_scale_10000x")
def test_option_perf_statistics_scale_10000x(spelling):
    assert [timed(1.3, **{spelling: margin})[0] for margin in (2900, 3100)] == [True, False]


@needs_llvmlite
def test_real_calls_are_timed_and_none_runs_twice(caplog):
    module = load(STRAIGHT.replace("(x): return", "(x, log): log.append(x); return"))
    run, log = pijit.compile(module.run, log_perf=True, perf_statistics_scale_10000x=10**9), []
    for x in range(20_000):
        run(x, log)
    assert log == list(range(20_000))
    assert "times plain speed, by 3 samples of each" in caplog.text
    assert run.__code__ is module.run.__code__


@needs_llvmlite
@each_spelling("static_graph_bytecode_min")
@pytest.mark.parametrize(("least", "native"), [(5, 1), (500, 0)])
def test_option_static_graph_bytecode_min(spelling, least, native):
    run = compiled("O1", SQUARES, **{spelling: least}).run
    assert run(10) == 285
    assert (pijit.stats(run).compiled_runs, pijit.stats(run).native_runs) == (1, native)


@pytest.mark.parametrize(("limit", "entries"), [(1, 1), (2, 2), (0, 3)])
def test_option_limit_graph_count(limit, entries):
    run = compiled("O0", "def run(x): return x * x + x", limit_graph_count=limit).run
    assert [run(x) for x in (2, 2, 2.5, 2.5, 1j, 1j)] == [6, 6, 8.75, 8.75, -1 + 1j, -1 + 1j]
    assert pijit.stats(run).entries == entries


@needs_llvmlite
def test_option_limit_graph_count__evicts_the_least_used():
    run = compiled("O1", "def run(x): return x * x + x", limit_graph_count=2).run
    for x in [2] * 50 + [2.5, True, True, 2]:
        run(x)
    assert pijit.stats(run).compilations == 3
    run(2.5)
    assert pijit.stats(run).compilations == 4


@each_mode("O0", "O1")
@pytest.mark.parametrize(("limit", "entries"), [(1, [0, 1]), (1 << 30, [1, 1]), (0, [1, 1])])
@isolated
def test_option_limit_graph_size(mode, limit, entries):
    runs = [compiled(mode, SQUARES, limit_graph_size=limit).run for _ in range(2)]
    assert [run(10) for run in runs] == [285, 285]
    assert [pijit.stats(run).entries for run in runs] == entries
    assert runs[0](10) == 285
    assert pijit.stats(runs[0]).compiled_runs == 2


@each_mode("O0", "O1")
@pytest.mark.parametrize(("cleans", "entries", "compilations"), [(False, 2, 2), (True, 1, 3)])
def test_option_auto_clean_cache(mode, cleans, entries, compilations):
    module = compiled(mode, "def step(x): return x * 2\ndef run(x): return step(x) + x * x", auto_clean_cache=cleans)
    assert module.run(3) == 15
    with mock.patch.object(module, "step", lambda x: 0):
        assert module.run(3) == module.run(3) == 9
        assert pijit.stats(module.run).entries == entries
    assert module.run(3) == module.run(3) == 15
    assert pijit.stats(module.run).compilations == compilations


def two_equal_functions(**given):
    """How often LLVM runs for the second. Each has its own constants."""
    from pijit.codegen.native import engine

    source = "def run(x): return x * SCALE[0] + 977"
    first, second = (compiled("O1", source, f"SCALE = [{scale}]", cache_dir=None, **given).run for scale in (2, 3))
    assert first(1) == 979
    with mock.patch.object(engine, "object_code", wraps=engine.object_code) as spy:
        assert (second(1), first(1)) == (980, 979)
    assert_ran(second, "O1")
    return spy.call_count


@needs_llvmlite
@pytest.mark.parametrize("reuses", [False, True])
def test_option_reuse_graph(reuses):
    assert two_equal_functions(reuse_graph=reuses) == (not reuses)


# Output.


def shown(caplog, source, **given):
    """What the options show, where nothing is shown without them."""
    caplog.clear()
    for chosen in {}, given:
        assert caplog.text == ""
        module = compiled("O0", source, **chosen)
        module.run(3)
    return module


def test_option_print_bb(caplog):
    shown(caplog, SQUARES, print_bb=True)
    assert re.search(r"basic blocks\nunit run\nb0\(.*\nb1\(", caplog.text, re.DOTALL)


def test_option_print_cfg(caplog):
    shown(caplog, SQUARES, print_cfg=True)
    assert re.search(r'digraph "run" \{.* b0 -> b1;.*\}', caplog.text, re.DOTALL)


def test_option_print_tb(caplog):
    shown(caplog, BREAKING, print_tb=True)
    assert "inlined inner" in caplog.text
    assert re.search(r"stopped at run \(.*:5\) > inner \(.*:3\): the call of print", caplog.text)


def test_option_print_guard(caplog):
    module = shown(caplog, CALLS, print_guard=True)
    assert "n is int" in caplog.text
    assert "failed" not in caplog.text
    _kept, module.outer = module.outer, abs
    module.run(3)
    assert "a guard failed: global outer is outer" in caplog.text


@needs_llvmlite
@pytest.mark.parametrize("prints", [False, True])
def test_option_print_reuse_graph(caplog, prints):
    two_equal_functions(print_reuse_graph=prints)
    assert ("reuses the native code of an equal graph" in caplog.text) == prints


@each_spelling("log_graph_break")
def test_option_log_graph_break(caplog, spelling):
    shown(caplog, BREAKING, **{spelling: True})
    assert re.search(r"graph break in inner \(.*:3\): the call of print", caplog.text)


@each_spelling("log_perf")
def test_option_log_perf(caplog, spelling):
    shown(caplog, SQUARES, **{spelling: True})
    assert re.findall(r": ([\w ]+) took [\d.]+ ms", caplog.text) == ["capture", "passes", "code generation"]


@each_spelling("log_guard_perf")
def test_option_log_guard_perf(caplog, spelling):
    module = shown(caplog, CALLS, **{spelling: True})
    assert [module.run(3) for _ in range(10)] == [9] * 10
    assert "10 checks of each guard" in caplog.text
    _kept, module.outer = module.outer, abs
    module.run(3)
    assert re.search(r"global outer is outer: 1 misses, \d+ ns", caplog.text)


def test_output_reaches_stderr():
    done = python(
        "-c", f"import pijit{BREAKING}pijit.compile(run, force=True, jit_level='O0', LOG_GRAPH_BREAK=True)(1)"
    )
    assert (done.stdout, done.stderr.startswith("graph break in inner")) == ("", True)


@needs_llvmlite
@pytest.mark.stores
@pytest.mark.parametrize("trouble", ["not a folder", "full", "read-only"])
@isolated
def test_option_cache_dir__that_fails_costs_only_time(tmp_path, trouble):
    folder = tmp_path / "cache"
    if trouble == "not a folder":
        folder.touch()
    elif trouble == "full":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    else:  # a mode would not stop root
        mock.patch("pijit.platform.unpatched.system.open", side_effect=PermissionError).start()
    run = compiled("O1", SQUARES, cache_dir=folder, reuse_graph=False).run
    assert (run(10), pijit.stats(run).native_runs) == (285, 1)
    assert list(tmp_path.glob("cache/*/*")) == []
