"""The rules by which the package is laid out."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import pijit
from pijit.graph import ops
from tests.harness import python
from tests.modes import needs_llvmlite

ROOT = Path(pijit.__file__).parent

STRUCTURAL = {"const", "param", "checkpoint", "unit.call", "call_out", "array.map", "array.reduce", "array.store"}
NOTES = {"word.note", "unshadowed.note"}  # no pass leaves them in a graph


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_packages_import_only_the_layers_below_them():
    """`pyproject.toml` lists the layers, and every package must be in one. Late imports and those for types count."""
    pytest.importorskip("importlinter")
    done = python("-c", "from importlinter.cli import lint_imports; exit(lint_imports(no_cache=True))", cwd=ROOT.parent)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_modules_import_each_other():
    graph = pytest.importorskip("grimp").build_graph("pijit", cache_dir=None)
    imported = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "pijit.engine.compiling" in imported["pijit.engine.working"]  # which is a late import
    graphlib.TopologicalSorter(imported).prepare()  # its error names a cycle


def test_only_the_public_interface_is_at_the_top():
    assert {path.stem for path in ROOT.glob("*.py")} == {"__init__", "__main__", "api", "limits", "options", "reasons"}


def test_decisions_need_nothing_but_their_arguments():
    machine = [ROOT / "engine" / f"{name}.py" for name in ("life", "events", "states")]
    pure = [*(ROOT / "strategy").glob("*.py"), *machine]
    allowed = ("collections.abc.", "enum.", "typing.", "pijit.strategy.", "pijit.reasons.")
    allowed += ("pijit.platform.light_typing.",)
    allowed += ("pijit.engine.events", "pijit.engine.states.")
    assert [(path.name, name) for path in pure for name in imports(path) if not name.startswith(allowed)] == []
    assert [path.name for path in pure if re.search(r"^ +global ", path.read_text(), re.M)] == []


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
def test_every_operation_is_lowered():
    from pijit.codegen.native.units import _DIRECT, lowering_of
    from pijit.graph import array_ops  # noqa: F401  (it adds its rows)

    def is_lowered(op):
        try:
            return op.name in _DIRECT or bool(lowering_of(op))
        except StopIteration:
            return False

    assert {name for name, op in ops.OPS.items() if not is_lowered(op)} - STRUCTURAL == NOTES
    assert all(ops.OPS[name].is_note for name in NOTES)
