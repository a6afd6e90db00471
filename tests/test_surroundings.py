"""Where something that pijit needs is missing, it works, or warns once and falls to `O0` or to plain code."""

import compileall
import ctypes
import importlib.metadata
import os
import shutil
import sys
import sysconfig
import threading
import tomllib
from pathlib import Path

import pytest

import pijit
from pijit.codegen.native.availability import OLDEST_LLVMLITE
from pijit.cpython import memory, shadows
from pijit.platform import address_space
from tests.harness import SQUARES, needs_linux, python, write_files
from tests.modes import needs_llvmlite

PACKAGE = Path(pijit.__file__).parent

CHECK = """
def check():
    namespace = {}
    exec(SQUARES, namespace)
    plain = namespace["run"]
    fast = pijit.compile(plain, force=True, compile_with_try=False)
    assert [fast(1000), fast(2000)] == [plain(1000), plain(2000)]
    stats = pijit.stats(fast)
    print("native" if stats.native_runs else "O0" if stats.compiled_runs else "plain")
    return fast
"""

FORBID_EXECUTABLE_MEMORY = "import ctypes; assert ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) == 0"  # PR_SET_MDWE
can_forbid_executable_memory = pytest.mark.skipif(
    sys.platform != "linux" or ctypes.CDLL(None).prctl(66, 0, 0, 0, 0) < 0, reason="needs Linux 6.3"
)


def outcome(before="", after="check(); check()", flags=(), **variables):
    """How each checked function ran, and pijit's warnings."""
    program = "\n".join([before, "import pijit", f"SQUARES = {SQUARES!r}", CHECK, after])
    done = python(*flags, "-c", program, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.split(), [line.partition("Warning: ")[2] for line in done.stderr.splitlines()]


@needs_llvmlite
@can_forbid_executable_memory
@pytest.mark.parametrize("flags", [(), ("-W", "error")])
def test_without_executable_memory(flags):
    said = ["pijit stays at O0: this process may not make memory executable"]
    assert outcome(FORBID_EXECUTABLE_MEMORY, flags=flags) == (["O0", "O0"], said)


@needs_llvmlite
@can_forbid_executable_memory
@pytest.mark.parametrize("improves", ["", "assert first(1_000_000) == sum(i * i for i in range(1_000_000))"])
def test_when_executable_memory_is_forbidden_later(improves):
    """A draft that has run for long asks to be optimised."""
    steps = [
        "first = check()",
        FORBID_EXECUTABLE_MEMORY,
        improves,
        "check()",
        "before = pijit.stats(first).native_runs; first(9); assert pijit.stats(first).native_runs > before",
    ]
    ways, said = outcome(after="\n".join(steps))
    assert ways == ["native", "O0"] and len(said) == 1 and "executable" in said[0]


@pytest.mark.parametrize(
    "package, binding, complaint",
    [
        ("__version__ = '0.44.0'", "", "needs llvmlite 0.45 or later, and this is 0.44.0"),
        ("raise ImportError('broken')", "", "broken"),
        ("__version__ = '0.46.0'", "raise OSError('no shared object')", "no shared object"),
    ],
)
def test_with_an_llvmlite_that_cannot_serve(tmp_path, package, binding, complaint):
    write_files(tmp_path, {"llvmlite/__init__.py": package, "llvmlite/binding.py": binding})
    ways, said = outcome(f"import sys; sys.path.insert(0, {str(tmp_path)!r})")
    assert ways == ["O0", "O0"] and len(said) == 1 and complaint in said[0]


@needs_llvmlite
def test_with_the_installed_llvmlite():
    """CI also runs this beside one that is too old."""
    version = importlib.metadata.version("llvmlite")
    ways, said = outcome(PYTHONPATH=os.pathsep.join([str(PACKAGE.parent), *sys.path]))
    if tuple(map(int, version.split(".")[:2])) >= OLDEST_LLVMLITE:
        assert (ways, said) == (["native", "native"], [])
    else:
        assert ways == ["O0", "O0"] and len(said) == 1 and version in said[0]


def test_the_oldest_llvmlite_is_the_declared_one():
    extras = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras["native"] == ["llvmlite>={}.{}".format(*OLDEST_LLVMLITE)]


def test_without_llvmlite_nothing_is_said():
    assert outcome("import sys; sys.modules['llvmlite'] = None") == (["O0", "O0"], [])


def copy_of_pijit(folder):
    return Path(shutil.copytree(PACKAGE, folder / "pijit", ignore=shutil.ignore_patterns("__pycache__")))


@needs_llvmlite
def test_from_a_zip_file(tmp_path):
    archive = shutil.make_archive(tmp_path / "library", "zip", copy_of_pijit(tmp_path / "source").parent)
    after = "check(); assert '.zip' in pijit.__file__; assert pijit.explain(check())._repr_html_()"
    assert outcome(after=after, cwd=tmp_path, PYTHONPATH=archive) == (["native", "native"], [])


@needs_llvmlite
def test_without_source_files(tmp_path):
    package = copy_of_pijit(tmp_path)
    assert compileall.compile_dir(package, ddir="/built/elsewhere/pijit", quiet=1, legacy=True)
    for path in package.rglob("*.py"):
        path.unlink()
    ways, said = outcome(cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert ways == ["O0", "O0"] and len(said) == 1 and "source files" in said[0]
    write_files(tmp_path, {"fails.py": "1 / 0"})
    done = python("-m", "pijit", "fails.py", cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert "ZeroDivisionError" in done.stderr and "cli" not in done.stderr


def test_without_ctypes(tmp_path):
    write_files(tmp_path, {"app.py": "print(6 * 7)"})
    before = "import sys; sys.modules['_ctypes'] = None"
    after = "check(); pijit.install_import_hook('colorsys'); import colorsys; str(pijit.explain()); pijit.reset()"
    ways, said = outcome(before, after)
    assert ways == ["plain"] and len(said) == 1 and "ctypes" in said[0]
    for arguments, printed in (
        (["app.py"], "42"),
        (["--report", "report.html", "app.py"], "42"),
        (["env"], "plain Python"),
    ):
        launcher = f"{before}; sys.argv[1:] = {arguments}; import pijit.cli; sys.exit(pijit.cli.main())"
        done = python("-c", launcher, cwd=tmp_path)
        assert done.returncode == 0 and printed in done.stdout and "Traceback" not in done.stderr, done.stderr


@needs_llvmlite
@needs_linux
def test_with_a_c_library_that_has_no_version(tmp_path):
    """As musl has none. Machine code then finds the first thread's stack by its limit."""
    before = """
from pijit.platform.unpatched import system
def confstr(name):
    raise OSError(22, "Invalid argument")
system.confstr = confstr
"""
    assert outcome(before, PIJIT_CACHE_DIR=str(tmp_path)) == (["native", "native"], [])


@pytest.mark.skipif("_Py_JIT" not in (sysconfig.get_config_var("PY_CORE_CFLAGS") or ""), reason="this build has no JIT")
def test_beside_cpythons_own_jit():
    said = ["pijit leaves all code plain: CPython's own JIT is switched on"]
    assert outcome(PYTHON_JIT="1") == (["plain", "plain"], said)
    assert "plain" not in outcome(PYTHON_JIT="0")[0]


def test_the_room_on_the_stack_is_measured():
    def room(depth):
        return next(map(room, [depth - 1])) if depth else memory.stack_pointer() - address_space.stack_end()

    rooms, size = [], 1 << 20
    usual = threading.stack_size(size)
    thread = threading.Thread(target=lambda: rooms.extend([room(0), room(100)]))
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert size // 2 < rooms[1] < rooms[0] - 10_000 < size


ON_A_SMALL_STACK = """
import threading
threading.stack_size(128 << 10)
thread = threading.Thread(target=lambda: (check(), check()))
thread.start(); thread.join()
check()
"""
IN_LITTLE_MEMORY = """
import resource
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (150 << 20), -1)); check(); check()
resource.setrlimit(resource.RLIMIT_AS, (-1, -1)); check()
"""


@needs_llvmlite
@pytest.mark.parametrize(
    "steps, lack",
    [(ON_A_SMALL_STACK, "stack"), pytest.param(IN_LITTLE_MEMORY, "memory", marks=needs_linux)],
    ids=["stack", "memory"],
)
def test_without_room_for_the_compiler(steps, lack):
    ways, said = outcome(after=steps)
    assert ways == ["plain", "plain", "native"] and len(said) == 1 and lack in said[0]


@needs_llvmlite
@pytest.mark.parametrize(
    "name, level, way",
    [
        ("random", "O1", "plain"),
        ("bytecode", "O0", "plain"),
        ("bytecode", "O1", "native"),
        ("resource", "O1", "native"),
    ],
)
def test_a_file_of_the_programs_is_not_run_for_a_library(name, level, way, tmp_path):
    write_files(tmp_path, {f"{name}.py": "print('imported')"})
    before = f"import sys; sys.modules.pop({name!r}, None)"
    ways, said = outcome(before, cwd=tmp_path, PIJIT_JIT_LEVEL=level)
    assert ways == [way, way] and [f"{name}.py hides" in line for line in said] == [True] * (way == "plain")


def test_all_that_the_compiler_imports_is_looked_for():
    after = """
import sys
fast = pijit.compile(lambda: 0)
before = set(sys.modules)
check(); pijit.configure(jit_level="O0"); check()
print(*(name for name in sys.stdlib_module_names & {*sys.modules} - before if name[0] != "_"))
"""
    imported = set(outcome(after=after)[0][2:]) - {*sys.builtin_module_names}
    assert "dataclasses" in imported and imported <= {*shadows.IMPORTED_BY_COMPILER}
