"""The import hook."""

import importlib
import importlib.machinery
import importlib.util
import marshal
import py_compile
import sys
import traceback
import zipfile
from pathlib import Path

import pytest

import pijit
from tests.harness import SQUARES, assert_ran, isolated, load, python, write_files
from tests.modes import MODES, each_mode, needs_llvmlite

O0 = MODES["O0"]

FILES = {
    "hooked/__init__.py": SQUARES,
    "hooked/inner/__init__.py": "",
    "hooked/inner/deep.py": SQUARES,
    "hooked_not.py": SQUARES,
    "hooked/forms.py": """
        import functools
        def make(k):
            def scaled(x):
                return x * k + 1
            return scaled
        early = make(2)
        class Outer:
            class Inner:
                def method(self, x): return x * x + 1
        def squares(n):
            for i in range(n):
                yield i * i
        def consume(n):
            total = 0
            for square in squares(n):
                total += square
            return total
        @functools.cache
        def wrapped(x): return x * x + 2
        table = {"key": lambda x: x * x + 3}
        total = 0
        for i in range(10):
            total += i * i
    """,
    "hooked/failing.py": """
        def divide(x):
            return 1 // x
        for i in (2, 1, 0):
            divide(i)
    """,
    "hooked/indirect.py": "import hooked.failing",
    "hooked/misspelt.py": "def (",
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    write_files(tmp_path, FILES)
    monkeypatch.syspath_prepend(tmp_path)


def is_armed(function):
    return "was not given to pijit" not in str(pijit.explain(function))


def hooked(when, name, mode="O0"):
    """The hook on the package, and one of its modules, imported before or after."""
    if when == "after":
        importlib.import_module(name)
    return pijit.install_import_hook("hooked", **MODES[mode]), importlib.import_module(name)


before_and_after = pytest.mark.parametrize("when", ["before", "after"])


@each_mode("O0", "O1")
@before_and_after
@isolated
def test_a_package_and_its_submodules(when, mode):
    _, deep = hooked(when, "hooked.inner.deep", mode)
    for module in deep, sys.modules["hooked"]:
        assert module.run(10) == 285
        assert_ran(module.run, mode)
    assert not is_armed(importlib.import_module("hooked_not").run)


@isolated
def test_a_function_that_samples_have_yet_to_find_is_explained_as_cold():
    import colorsys

    with pijit.install_import_hook("colorsys"):
        told = str(pijit.explain(colorsys.rgb_to_yiq))
        assert told == "rgb_to_yiq has not taken enough of the program's time to be compiled"
    assert not is_armed(colorsys.rgb_to_yiq)


@isolated
def test_a_submodule_leaves_its_package_alone():
    pijit.install_import_hook(["hooked.inner"], **O0)
    assert is_armed(importlib.import_module("hooked.inner.deep").run)
    assert not is_armed(sys.modules["hooked"].run)


@isolated
def test_modules_may_be_given_as_objects():
    module = importlib.import_module("hooked")
    pijit.install_import_hook(module, **O0)
    assert module.run(10) == 285
    assert_ran(module.run, "O0")


def test_other_things_are_refused():
    with pytest.raises(TypeError, match="takes modules or their names"):
        pijit.install_import_hook([len])


@before_and_after
@isolated
def test_every_form_of_function(when):
    _, forms = hooked(when, "hooked.forms")
    functions = forms.early, forms.make(3), forms.Outer.Inner().method, forms.wrapped.__wrapped__, forms.table["key"]
    assert [function(4) for function in functions] == [9, 13, 17, 18, 19]
    assert forms.consume(10) == sum(forms.squares(10)) == forms.total == 285
    for function in *functions, forms.consume, forms.squares:
        assert_ran(function, "O0")


@isolated
def test_a_top_level_loop_is_compiled():
    before = pijit.stats().compiled_runs
    assert hooked("before", "hooked.forms")[1].total == 285
    assert pijit.stats().compiled_runs > before


@needs_llvmlite
@isolated
def test_only_what_is_hot_is_compiled():
    _, module = hooked("before", "hooked", "default")
    assert module.run(10) == 285
    assert pijit.stats(module.run).compilations == 0
    n = 2_000_000
    for _ in range(100):  # the hook waits until the program has run for a while
        assert module.run(n) == (n - 1) * n * (2 * n - 1) // 6
        if pijit.stats(module.run).native_regions:
            break
    assert pijit.stats(module.run).native_regions


@before_and_after
@isolated
def test_reload(when):
    _, module = hooked(when, "hooked")
    assert module.run(10) == 285
    Path(module.__file__).write_text(SQUARES.replace("i * i", "i * i * i"))
    assert importlib.reload(module).run(10) == 2025
    assert_ran(module.run, "O0")


@before_and_after
@isolated
def test_uninstall(when):
    finders = list(sys.meta_path)
    hook, forms = hooked(when, "hooked.forms")
    assert (forms.consume(10), forms.make(3)(4)) == (285, 13)
    hook.uninstall()
    hook.uninstall()
    assert sys.meta_path == finders
    plain = {}
    exec(compile(Path(forms.__file__).read_text(), forms.__file__, "exec"), plain)
    assert [getattr(forms, name).__code__ == plain[name].__code__ for name in ("consume", "make", "early")] == [
        True
    ] * 3
    before = pijit.stats().compiled_runs
    assert (forms.consume(10), forms.make(3)(4)) == (285, 13)
    assert importlib.import_module("hooked.inner.deep").run(10) == 285
    assert pijit.stats().compiled_runs == before


@isolated
def test_as_a_context_manager_twice():
    module = importlib.import_module("hooked")
    code = module.run.__code__
    for _ in range(2):
        before = pijit.stats().compiled_runs
        with pytest.raises(KeyError), pijit.install_import_hook("hooked", **O0):
            raise KeyError(module.run(10))
        assert pijit.stats().compiled_runs > before
        assert module.run.__code__ is code


@isolated
def test_uninstall_leaves_what_was_compiled_by_hand():
    hook, module = hooked("before", "hooked")
    fast = pijit.compile(module.run, **O0)
    hook.uninstall()
    assert fast(10) == 285
    assert_ran(fast, "O0")


@isolated
def test_disable():
    pijit.install_import_hook("hooked", disable=True, **O0)
    assert not is_armed(importlib.import_module("hooked").run)


@pytest.mark.parametrize("name", ["failing", "indirect", "misspelt", "missing"])
@isolated
def test_a_failing_import_has_the_same_traceback(name):
    def failure():
        try:
            exec(f"import hooked.{name}")
        except Exception:
            return traceback.format_exc()

    want = failure()
    pijit.install_import_hook("hooked", **O0)
    assert failure() == want is not None
    assert f"hooked.{name}" not in sys.modules


@isolated
def test_a_module_keeps_its_own_loader():
    _, module = hooked("before", "hooked")
    assert type(module.__loader__) is type(module.__spec__.loader) is importlib.machinery.SourceFileLoader


@isolated
def test_cached_bytecode_is_the_plain_code():
    sys.dont_write_bytecode = False
    _, forms = hooked("before", "hooked.forms")
    assert forms.consume(10) == 285
    stored = marshal.loads(Path(forms.__spec__.cached).read_bytes()[16:])
    assert stored == compile(Path(forms.__file__).read_text(), forms.__file__, "exec")


@isolated
def test_patterns_and_exclusions():
    pijit.install_import_hook("hook*", exclude=["hooked.inner", "*.form?"], **O0)
    runs = [importlib.import_module(name).run for name in ("hooked", "hooked_not", "hooked.inner.deep")]
    assert list(map(is_armed, runs)) == [True, True, False]
    assert not is_armed(importlib.import_module("hooked.forms").consume)


@pytest.mark.parametrize("form", ["zip", "namespace", "sourceless"])
@before_and_after
@isolated
def test_other_forms_of_package(tmp_path, form, when):
    if form == "zip":
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            archive.writestr("other/__init__.py", "")
            archive.writestr("other/part.py", SQUARES)
        sys.path.insert(0, str(tmp_path / "all.zip"))
    else:
        write_files(tmp_path, {"other/part.py": SQUARES})
    if form == "sourceless":
        py_compile.compile(tmp_path / "other/part.py", tmp_path / "other/part.pyc")
        (tmp_path / "other/part.py").unlink()
    importlib.invalidate_caches()
    if when == "after":
        importlib.import_module("other.part")
    pijit.install_import_hook("other", **O0)
    part = importlib.import_module("other.part")
    assert part.run(10) == 285
    assert_ran(part.run, "O0")
    assert not [module for module in (part, sys.modules["other"]) if "pijit" in type(module.__loader__).__module__]


def test_assertions_are_still_rewritten(tmp_path):
    conftest = "import pijit; pijit.install_import_hook('test_sample', force=True, jit_level='O0')"
    test = "import pijit\ndef test_it():\n    assert (run(10), pijit.stats().compiled_runs > 0) == ()"
    write_files(tmp_path, {"suite/conftest.py": conftest, "suite/test_sample.py": SQUARES + test})
    done = python("-m", "pytest", "-q", cwd=tmp_path / "suite", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "assert (285, True) == ()" in done.stdout


@isolated
def test_two_hooks_on_one_module():
    first, second = (pijit.install_import_hook("hooked", **O0) for _ in range(2))
    module = importlib.import_module("hooked")
    assert module.run(10) == 285
    assert_ran(module.run, "O0")
    second.uninstall()
    first.uninstall()
    assert module.run.__code__.co_consts == load(SQUARES).run.__code__.co_consts


USES_NUMBA = """
import numba
@numba.njit("i8(i8)")
def at_once(n):
    def square(i): return i * i
    total = 0
    for i in range(n):
        total += square(i)
    return total
"""


@pytest.mark.skipif(importlib.util.find_spec("numba") is None, reason="Numba is not installed")
def test_numba_gets_the_original_code(tmp_path):
    write_files(tmp_path, {"jitted.py": USES_NUMBA + SQUARES})
    program = f"""{SQUARES}
import functools, pijit
fast = pijit.compile(run, force=True, jit_level="O0")
wrapper = functools.wraps(fast)(lambda n: -n)
with pijit.install_import_hook("jitted", force=True, jit_level="O0"):
    import jitted, numba
    print(jitted.at_once(10), jitted.run(10), pijit.stats(jitted.run).compiled_runs, numba.njit(jitted.run)(10))
    print(fast(10), numba.njit(wrapper)(10), numba.njit(fast)(10))
"""
    assert python("-c", program, cwd=tmp_path).stdout.split() == ["285", "285", "1", "285", "285", "-10", "285"]
