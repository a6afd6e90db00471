"""The rules by which the package is laid out."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import pijit
from pijit.graph import ops
from tests.modes import needs_llvmlite

ROOT = Path(pijit.__file__).parent

# What each package may import, besides itself and `platform`. The modules at the top may import anything.
BELOW = {
    "platform": set(),
    "cpython": set(),
    "arrays": {"cpython", "graph"},
    "graph": {"cpython"},
    "guard": {"cpython", "graph"},
    "passes": {"arrays", "cpython", "graph"},
    "report": {"codegen", "cpython", "guard", "reasons"},
    "cli": {"codegen", "compiler", "cpython", "options", "project", "report", "selection"},
    "integrations": {"cache", "cli", "cpython", "hook", "options", "project", "report"},
    "capture": {"arrays", "cpython", "graph", "guard", "limits", "options", "reasons"},
    "codegen": {"arrays", "cpython", "graph", "guard", "limits", "passes", "reasons", "runtime"},
    "strategy": {"cache", "codegen", "cpython", "diagnostics", "graph", "guard", "reasons", "report", "runtime"},
    "control": {"cache", "capture", "codegen", "compiler", "cpython", "diagnostics", "driver", "entries", "graph"}
    | {"faults", "guard", "limits", "numpy_support", "passes", "reasons", "report", "runtime", "strategy"},
    "runtime": {"cpython", "graph", "reasons"},
}

STRUCTURAL = {"const", "param", "checkpoint", "unit.call", "array.map", "array.reduce", "array.store"}
BYTECODE_ONLY = {"buffer.view", "buffer.indexes", "item.get", "item.set", "inert.guard", "str.is_short"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_has_a_rule():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(BELOW)


def test_the_rules_allow_no_cycle():
    assert set(graphlib.TopologicalSorter(BELOW).static_order()) >= set(BELOW)


@pytest.mark.parametrize("package", BELOW)
def test_imports_run_one_way(package):
    allowed = {package, "platform", *BELOW[package]}
    found = [(path.name, name) for path in (ROOT / package).rglob("*.py") for name in imports(path)]
    assert [pair for pair in found if pair[1].startswith("pijit.") and pair[1].split(".")[1] not in allowed] == []


def test_only_the_version_layer_reads_the_version():
    pattern = re.compile(r"version_info|hexversion|sys\.version\b|python_version|\bMINOR\b|\bsince\(v")
    readers = {path.relative_to(ROOT).parts[0] for path in ROOT.rglob("*.py") if pattern.search(path.read_text())}
    assert readers == {"cpython"}


def test_clocks_and_threads_are_the_unpatched_ones():
    """Capture knows the program's own clocks, and `compare` runs the program in other processes."""
    patchable = {"time", "_thread", "threading", "queue", "select"}
    users = [path for path in ROOT.rglob("*.py") if patchable & {name.split(".")[0] for name in imports(path)}]
    others = {path.name for path in users if path.parent.name not in ("platform", "stdlib")}
    assert others <= {"compare.py", "originals.py", "signals.py"}  # the last only has `threading` loaded


def test_only_the_native_back_end_imports_llvmlite():
    users = {path.parent for path in ROOT.rglob("*.py") if any(name.startswith("llvmlite") for name in imports(path))}
    assert users == {ROOT / "codegen" / "native"}


@needs_llvmlite
def test_every_operation_is_lowered_or_bytecode_only():
    from pijit.codegen.native.units import _DIRECT, lowering_of
    from pijit.graph import array_ops  # noqa: F401  (it adds its rows)

    def is_lowered(op):
        try:
            return op.name in _DIRECT or bool(lowering_of(op))
        except StopIteration:
            return False

    assert {name for name, op in ops.OPS.items() if not is_lowered(op)} - STRUCTURAL == BYTECODE_ONLY
    assert all(ops.OPS[name].meaning or ops.OPS[name].check for name in BYTECODE_ONLY)


def test_shared_lowerings_have_names_of_their_own():
    """Machine code is linked by the bare name."""
    sources = [path.read_text() for path in (ROOT / "codegen" / "native" / "lowering").glob("*.py")]
    names = [name for source in sources for name in re.findall(r"^@shared\ndef (\w+)", source, re.M)]
    assert names and sorted(names) == sorted(set(names))
