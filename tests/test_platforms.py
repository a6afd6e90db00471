"""What differs between systems and processors gives the same results on each. `.ci/emulated` runs these on others."""

import ast
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import pijit
from pijit.platform import IS_LINUX, signatures
from tests.harness import assert_ran, assert_same, compiled, load, needs_linux, outcome, python
from tests.modes import each_mode, needs_llvmlite

PACKAGE = Path(pijit.__file__).parent
EXAMPLES = PACKAGE.parent / "examples"
ALL_TABLES = [getattr(signatures, name) for name in "CPYTHON STANDARD POSIX LINUX MUSL MACOS WINDOWS".split()]


def test_only_the_platform_layer_asks_for_what_some_systems_lack():
    calls = r"sys\.platform [=!]|abiflags|DLL\(None|\bos\.(register_at_fork|fork|sysconf|exec|geteuid|sched_)|pthread_"
    users = {path for path in PACKAGE.rglob("*.py") if re.search(calls + "|import (resource|fcntl)", path.read_text())}
    assert {path.name for path in users if path.parent.name != "platform"} == {"system.py"}


def test_every_c_function_has_a_signature_and_only_one_lowering_calls_the_systems():
    everywhere, portable = signatures.by_name(*ALL_TABLES), signatures.by_name(*ALL_TABLES[:2])
    for path in (PACKAGE / "codegen" / "native").rglob("*.py"):
        known = everywhere if path.name == "system.py" else portable
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("c.") and "lowering" in path.parts:
                is_starred = any(isinstance(arg, ast.Starred) for arg in node.args)
                assert len(known[node.func.attr][2:-1]) == len(node.args) or is_starred, (path.name, node.func.attr)


HEADERS = "Python.h fenv.h pthread.h sched.h sys/mman.h sys/resource.h"
# The type of a signature, in C++.
DESCRIBING = """
template <class T> constexpr char letter = sizeof(T) == 8 ? 'w' : sizeof(T) != 4 ? '?' : 'i';
template <> constexpr char letter<unsigned> = 'u';
template <> constexpr char letter<double> = 'd';
template <> constexpr char letter<void> = 'v';
template <class R, class... A> void show(R (*)(A...))
{ printf("%c(", letter<R>); (putchar(letter<A>), ...); puts(")"); }
template <class R, class... A> void show(R (*)(A..., ...)) { show((R (*)(A...))0); }
"""


@needs_linux
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_signatures_agree_with_the_headers(tmp_path):
    ours = signatures.by_name(*ALL_TABLES[:5])
    lines = [*(f"#include <{name}>" for name in HEADERS.split()), DESCRIBING, "int main() {"]
    (tmp_path / "a.cc").write_text("\n".join([*lines, *(f"show((decltype(&{name}))0);" for name in ours), "}"]))
    command = ["c++", "-std=c++17", "-w", f"-I{sysconfig.get_path('include')}", "a.cc"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert ours == dict(zip(ours, subprocess.check_output(tmp_path / "a.out", text=True).split(), strict=True))


def check(mode, source, *calls):
    plain, module = load(source), compiled(mode, source)
    for arguments in calls * 3:
        assert_same(outcome(plain.run, *arguments), outcome(module.run, *arguments))
    assert_ran(module.run, mode)


@each_mode("evaluator", "O0", "O1")
def test_ranges_on_both_sides_of_32_bits(mode):
    source = """
        def run(start, stop, step):
            total, numbers = 0, iter(range(start, stop, step))
            for i in range(start, stop, step):
                total += i if i % 5 else int(str(i))
            kept = [numbers]
            return total, next(numbers), type(kept[0]).__name__, [i for i in numbers]
    """
    edges = [0, 2**31 - 20, -(2**31) - 20, 2**32 - 20, 2**40]
    check(mode, source, *[bounds for edge in edges for bounds in ((edge, edge + 40, 3), (edge + 40, edge, -1))])


@each_mode("O0", "O1")
def test_indexes_of_every_width(mode):
    source = """
        import numpy as np
        def run(a, index):
            return a[index] * 2, np.arange(len(index)) + index
    """
    check(mode, source, *[(np.arange(9.0), np.array([3, 1, 8, 2], code)) for code in "ilq"])


@each_mode("O0", "O1")
def test_legacy_draws_have_the_width_of_a_long(mode):
    source = """
        import numpy as np
        def run(high):
            rolls, found = np.random.RandomState(1), []
            for _ in range(3):
                found += rolls.randint(high), rolls.randint(0, high, 3), rolls.poisson(4.0, 3), rolls.permutation(5)
                found += rolls.choice(7, 3), rolls.binomial(9, 0.5, 2), rolls.poisson(high * 1.0)
                found.append(rolls.normal(0.3, 0.7))
            return found
    """
    check(mode, source, (9,), (2**40,))


def pijit_command(*arguments, store):
    done = python("-m", "pijit", *arguments, PIJIT_CACHE_DIR=str(store))
    assert done.returncode == 0, done.stderr
    return done


HOT = """
import os, sys, time, pijit
def busy(n):
    total = 0
    for i in range(n):
        total += i * i % 7
    return total
def is_native():
    return pijit.stats().native_regions > 0
deadline = time.monotonic() + 60
while not is_native() and time.monotonic() < deadline:
    assert busy(70_000) == 140_000
print(is_native(), "llvmlite" in sys.modules, sys.flags.optimize)
"""


@needs_llvmlite
@pytest.mark.thorough
def test_the_command_compiles_prepares_and_reports(tmp_path):
    (program := tmp_path / "app.py").write_text(HOT)
    assert pijit_command(program, store=tmp_path / "first").stdout.split()[0] == "True"
    assert pijit_command("--prepare", program, store=tmp_path / "second").stdout.split()[0] == "True"
    assert pijit_command(program, store=tmp_path / "second").stdout.split() == ["True", "False", "0"]
    assert pijit_command("-O", "-c", "import sys; print(sys.flags.optimize)", store=tmp_path).stdout == "1\n"
    said = pijit_command("--report", tmp_path / "report.html", program, store=tmp_path / "second").stderr
    assert "busy" in (tmp_path / "report.html").read_text("utf-8")
    assert IS_LINUX or said == "pijit: the report has no times: samples can be taken only on Linux\n"


@needs_llvmlite
@pytest.mark.thorough
def test_the_examples_of_the_readme(tmp_path):
    (source,) = re.findall("(?ms)^```python\n(.*?)^```", (PACKAGE.parent / "README.md").read_text("utf-8"))
    (tmp_path / "example.py").write_text(source)
    for program, said in ((tmp_path / "example.py", ""), (EXAMPLES / "orbits.py", "the results are identical")):
        running = f"import pijit, runpy; kept = runpy.run_path({str(program)!r}, run_name='__main__')"
        done = python("-c", f"{running}; assert pijit.stats().native_regions")
        assert (done.returncode, done.stderr) == (0, "") and said in done.stdout, done.stdout + done.stderr


@pytest.mark.thorough
def test_an_installed_command_is_found(tmp_path):
    if not shutil.which("pygmentize", path=sysconfig.get_path("scripts")):
        pytest.skip(f"{sys.executable} has no such command")
    assert "Pygments version" in pijit_command("pygmentize", "-V", store=tmp_path).stdout
