"""pijit imports NumPy only after the program has."""

import ast
import importlib.util
from pathlib import Path

import pytest

import pijit
from pijit.engine import numpy_support
from tests.harness import output_of
from tests.modes import MODES, each_mode

ROOT = Path(pijit.__file__).parent.parent
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "pijit").rglob("*.py")
}

# Where NumPy may be imported. The lowerings among them are imported for the first operation that needs them.
NUMPY_FOLDERS = ("pijit.arrays.", "pijit.capture.numpy.", "pijit.codegen.native.kernels.", "pijit.gradients.")
LOWERINGS = (
    "arrays",
    "array_shortcuts",
    "draws",
    "jobs",
    "picking",
    "products",
    "sampling",
    "scattering",
    "solving",
    "ufunc_loops",
)
NUMPY_MODULES = (
    *numpy_support.PARTS,
    "pijit.passes.chains",
    "pijit.codegen.bytecode.adapting.arrays",
    "pijit.codegen.meanings.arrays",
    *(f"pijit.codegen.native.lowering.{n}" for n in LOWERINGS),
)


def imports(name):
    for node in ast.walk(ast.parse(MODULES[name].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def test_only_the_numpy_parts_lead_to_numpy():
    graph = {name: set(imports(name)) for name in MODULES}
    graph["pijit.api"] -= {name for name in MODULES if name.startswith("pijit.gradients")}  # only when they are called
    leading = {name for name, imported in graph.items() if any(each.split(".")[0] == "numpy" for each in imported)}
    while more := {name for name, imported in graph.items() if imported & leading} - leading:
        leading |= more
    assert leading >= set(numpy_support.PARTS)
    assert {name for name in leading if not name.startswith((*NUMPY_FOLDERS, *NUMPY_MODULES))} == set()


PROGRAM = """
import array, sys, pijit

def checksum(n):
    x, buffer = 1, array.array("H", [0] * 7)
    for i in range(n):
        x = (x * 31 + i) % 60_003
        buffer[i % 7] = x
    return x, sum(buffer)

def drain(items):
    last = 0
    while items:
        last = items.pop()
    return last

def fold(items):
    total = 0
    for item in items:
        total = total + item * 2
    return total

def runs(function):
    stats = pijit.stats(function)
    return stats.native_runs if OPTIONS["jit_level"] == "O1" else stats.compiled_runs

fast_checksum, fast_drain, fast_fold = (pijit.compile(each, **OPTIONS) for each in (checksum, drain, fold))
assert fast_checksum(500) == checksum(500) and runs(fast_checksum)
assert fast_drain([[1], 2.5]) == [1] and runs(fast_drain)
assert fast_fold([1, 2.5]) == 7 and runs(fast_fold)
"""

WITH_ARRAYS = """
import numpy as np, weakref

def smooth(a):
    return (a[1:] + a[:-1]) * 0.5, a[3] if a[0] else 1

def check_old_regions():
    died, watched = [], np.ones(3)
    keep = weakref.ref(watched, died.append)
    items = [np.float32(2), np.ones(3), np.array([None]), watched, np.int8(1)]
    del watched
    assert repr(fast_drain(items)) == repr(np.float32(2)) and died == [keep]
    for items in ([np.float32(1), 2], [np.int8(3), np.True_], [np.ones(9), 1.5], np.arange(5.0)):
        for _ in range(3):
            assert repr(fast_fold(items)) == repr(fold(items))

check_old_regions()
fast_smooth, values = pijit.compile(smooth, **OPTIONS), np.arange(1.0, 20.0)
assert repr(fast_smooth(values)) == repr(smooth(values)) and runs(fast_smooth)
check_old_regions()
before = runs(fast_fold)
assert fast_fold(values) == fold(values) and runs(fast_fold) > before
print("right")
"""


def program(mode):
    return f"OPTIONS = {MODES[mode]!r}\n{PROGRAM}"


@each_mode("O0", "O1")
def test_numpy_is_supported_from_when_the_program_imports_it(mode):
    assert output_of(program(mode), "assert 'numpy' not in sys.modules", WITH_ARRAYS) == "right"


@each_mode("O1")
def test_code_is_compiled_in_the_midst_of_importing_numpy(mode):
    midst = f"""
    def on_import(event, args):
        if event == "import" and args[0] == "numpy.lib" and "numpy" in sys.modules:
            exec({program(mode)!r}, globals())
            assert "pijit.arrays.kinds" not in sys.modules

    import sys
    sys.addaudithook(on_import)
    """
    assert output_of(midst, WITH_ARRAYS) == "right"


@each_mode("O1")
def test_a_lazy_numpy_is_left_asleep(mode):
    lazily = """
    import importlib.util, sys
    spec = importlib.util.find_spec("numpy")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    sys.modules["numpy"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    """
    assert output_of(lazily, program(mode), "assert 'numpy._core' not in sys.modules", WITH_ARRAYS) == "right"


@pytest.mark.skipif(importlib.util.find_spec("_testcapi") is None, reason="it makes the sub-interpreter")
@each_mode("O1")
def test_a_sub_interpreter_compiles_without_numpy(mode):
    inner = program(mode) + "print('numpy' in sys.modules, flush=True)"
    assert output_of(f"import _testcapi; _testcapi.run_in_subinterp({inner!r})") == "False"
