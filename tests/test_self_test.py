"""Native code is on only where every fact about the platform has been found to be right.

A fact is made wrong in a copy of the package, which is another installation. `-m thorough` tries them all.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

import pijit
from pijit.cpython import layout
from pijit.platform import IS_LINUX, IS_WINDOWS, machine, snapshot
from tests.harness import python
from tests.modes import needs_llvmlite

pytestmark = needs_llvmlite

IS_ARM = machine.PROCESSOR == machine.ARM
PROGRAM = """
import pijit
def run(n):
    total = 0.0
    for i in range(n):
        total += (i / 7) ** 2 + pow(i, 5, 2**61 - 1) + (complex(i, 1 / 3) * (0.1 + 0.7j)).real
    return total
for fast in [pijit.compile(each, force=True, compile_with_try=False) for each in (run, lambda n: run(n) + 0)]:
    assert fast(50) == run(50)
    print("native" if pijit.stats(fast).native_runs else "O0" if pijit.stats(fast).compiled_runs else "plain")
"""
OTHER_SYSTEM = "x86_64-unknown-linux-gnu" if IS_WINDOWS or IS_ARM else "x86_64-pc-windows-msvc"
SYSTEM = "codegen/native/lowering/system"


def redefined(name, *lines):
    """Lowerings are read from their source, so they are changed there."""
    return "\n".join([f"\n\ndef {name}:", *(f"    {line}" for line in lines), ""])


# For each fact: a module, what is appended to it, and what the warning then says.
WRONG = {
    "flags": (
        "platform/c_library",
        "FLOAT_FLAGS.update(over=FLOAT_FLAGS['under'], under=FLOAT_FLAGS['over'])",
        "flags",
    ),
    "target": ("platform/processor", f"TRIPLE, BASELINE = {OTHER_SYSTEM!r}, ('', '')", "self-test"),
    "pow": ("platform/c_library", "POW_ERROR = 0.4", "pow"),
    "relocations": ("platform/processor", "relocate = lambda *arguments: None", "abnormally"),
    "stubs": ("platform/processor", "STUB_BYTES *= 2", "self-test"),
    "imported data": ("platform/processor", "IMPORTED = 'external dso_local'", "self-test"),
    "division": ("platform/processor", """WIDE_DIVISION = '"idivq $4", "={ax},={dx},0,1,r"'""", "self-test"),
    "signatures": ("platform/signatures", "SIGNATURES['PyUnicode_Compare'] = 'u(ww)'", "table of C functions"),
    "functions": ("platform/signatures", "SIGNATURES['pthread_of_another_system'] = 'i()'", "table of C functions"),
    "mathematics": (
        "platform/c_library",
        "address_of = lambda name, find=address_of: find('log1p' if name == 'log' else name)",
        "mathematics",
    ),
    "complex products": (
        "codegen/native/lowering/powers",
        redefined("complex_product(a, b)", "return real_function('fma', a[0], b[0], -(a[1] * b[1])), 0.0"),
        "complex products",
    ),
    "stack": (SYSTEM, redefined("find_stack(bounds)", "set_word(bounds + 8, 8, '')", "return 1"), "stack"),
    "thread identity": (SYSTEM, redefined("thread_identity()", "return 1"), "threads"),
    "thread result": (SYSTEM, redefined("join_thread(handle)", "return 0"), "threads"),
    "switches": ("cpython/gil", "_SWITCHES = 0", "switches"),
    "signals": ("cpython/layout", "RUNTIME_SIGNALS_PENDING += 8", "self-test"),
    "clocks": ("platform/cores", "WALL_CLOCK, THREAD_CLOCK = THREAD_CLOCK, WALL_CLOCK", "clocks"),
    "page faults": ("platform/address_space", "MINOR_FAULTS += 8", "page faults"),
    "long": ("platform/__init__", "LONG_BYTES = 12 - LONG_BYTES", "all code plain"),
}
USUAL = {"flags", "relocations", "long"}
UNUSED = {"clocks"} if IS_WINDOWS else set()
UNUSED |= set() if IS_LINUX else {"page faults"}


def installation(folder, module="platform/__init__", addition=""):
    package = Path(shutil.copytree(Path(pijit.__file__).parent, folder / "pijit"))
    with (package / f"{module}.py").open("a") as file:
        file.write(f"{addition}\n")

    def run(*arguments, **variables):
        done = python(
            *arguments, cwd=folder, PYTHONPATH=str(folder), PIJIT_CACHE_DIR=str(folder / "store"), **variables
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr.splitlines()

    return run


@pytest.mark.parametrize(
    "fact",
    [pytest.param(fact, marks=[pytest.mark.thorough] * (fact not in USUAL)) for fact in WRONG if fact not in UNUSED],
)
def test_a_wrong_fact_turns_native_code_off_with_one_warning(fact, tmp_path):
    module, addition, complaint = WRONG[fact]
    output, warnings = installation(tmp_path, module, addition)("-c", PROGRAM)
    assert output.split() == ["plain" if fact == "long" else "O0"] * 2
    assert len(warnings) == 1 and complaint in warnings[0], warnings
    assert not [*tmp_path.glob("core*")]


@pytest.mark.skipif(IS_WINDOWS, reason="it passes complex numbers in memory, and never fuses them")
def test_what_other_processors_need_is_right_on_this_one(tmp_path):
    run = installation(tmp_path, "platform/processor", "WIDE_DIVISION = None")
    with (tmp_path / "pijit/platform/c_library.py").open("a") as file:
        file.write("fuses_complex_products, POW_ERROR = lambda: True, 1.0\n")
    assert run("-c", PROGRAM) == ("native\nnative\n", [])


NO_CHILD = "from pijit.engine import self_test; self_test._run = None\n"


def test_a_failure_is_kept_and_shown(tmp_path):
    run = installation(tmp_path, *WRONG["flags"][:2])
    assert "self-test failed on the floating-point flags\nruns as   bytecode" in run("-m", "pijit", "env")[0]
    output, (warning,) = run("-c", NO_CHILD + PROGRAM)
    assert output.split() == ["O0", "O0"] and "stays at O0: its self-test failed on the floating-point flags" in warning


@pytest.mark.parametrize("place", ["__pycache__", "store"])
def test_it_runs_once_for_an_installation(tmp_path, place):
    run = installation(tmp_path)
    if place == "store":
        (tmp_path / "__pycache__").write_text("a mode would not stop root")
    assert "self-test passed\nruns as   native code" in run("-m", "pijit", "env")[0]
    assert [path.parent.name for path in tmp_path.glob("*/*self-test*")] == [place]
    assert (
        "self-test passed" in run("-c", NO_CHILD + "import pijit.cli, sys; sys.argv[1:] = ['env']; pijit.cli.main()")[0]
    )


WATCHING = """
import math, os, resource, signal
signal.signal(signal.SIGCHLD, lambda *_: print("a child has ended"))
os.register_at_fork(before=lambda: print("a fork"))
"""
CHILDRENS_TIME = "print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) < 0.05)"


@pytest.mark.skipif(not machine.IS_PROVEN, reason="an emulator takes no snapshots")
def test_the_program_does_not_see_the_child(tmp_path):
    assert snapshot.IS_POSSIBLE
    assert installation(tmp_path)("-c", WATCHING + PROGRAM + CHILDRENS_TIME) == ("native\nnative\nTrue\n", [])
    assert "passed" in next(tmp_path.glob("__pycache__/*self-test")).read_text()


@pytest.mark.thorough
@pytest.mark.skipif(not machine.IS_PROVEN, reason="an emulator takes no snapshots")
@pytest.mark.parametrize(
    "before",
    [
        "import sys; sys.addaudithook(lambda *_: None)\n",
        "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)\n",
    ],
    ids=["audit hook", "timer"],
)
def test_the_program_sees_no_child_in_spite_of(before, tmp_path):
    program = f"{WATCHING}{before}{PROGRAM}signal.alarm(0)"
    assert installation(tmp_path)("-c", program) == ("native\nnative\n", [])


@pytest.mark.thorough
def test_without_any_child_only_a_proven_platform_gets_native_code(tmp_path):
    before = "import sys; sys.executable = 'an application'; sys.addaudithook(lambda *_: None)\n"
    output, warnings = installation(tmp_path)("-c", before + PROGRAM)
    assert (output.split()[0], len(warnings)) == (("native", 0) if machine.IS_PROVEN else ("O0", 1))
    assert not [*tmp_path.glob("*/*self-test*")]


UNTIL_COMPILED = """
import pijit
def run(n):
    total = 0
    for i in range(n):
        total += i * i % 7
    return total
while not (pijit.stats().compilations or pijit.stats().fallbacks):
    assert run(70_000) == 140_000
print(pijit.stats().native_regions)
"""


@pytest.mark.thorough
def test_a_crash_is_heeded_where_a_snapshot_compiles(tmp_path):
    output, (warning,) = installation(tmp_path, *WRONG["relocations"][:2])("-m", "pijit", "-c", UNTIL_COMPILED)
    assert output == "0\n" and "self-test ended abnormally" in warning


# What pijit calls in Apple's C library, made from Linux's.
APPLE = """
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
static size_t bounds(pthread_t thread, char **low) {
    pthread_attr_t attributes; size_t size;
    pthread_getattr_np(thread, &attributes); pthread_attr_getstack(&attributes, (void **)low, &size); return size;
}
void *pthread_get_stackaddr_np(pthread_t thread) { char *low; size_t size = bounds(thread, &low); return low + size; }
size_t pthread_get_stacksize_np(pthread_t thread) { char *low; return bounds(thread, &low); }
void sys_icache_invalidate(char *start, size_t size) { __builtin___clear_cache(start, start + size); }
int sysctlbyname(void) { return -1; }
int clock_gettime(int id, struct timespec *at) {
    return syscall(SYS_clock_gettime, id == 16 ? 3 : id == 6 ? 1 : id, at);
}
"""


@pytest.mark.thorough
@pytest.mark.skipif(not (machine.IS_PROVEN and shutil.which("cc")), reason="needs Linux on x86-64 and a C compiler")
def test_the_code_for_macos_runs_against_a_stand_in(tmp_path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "apple.so"], input=APPLE, text=True, check=True
    )
    run = installation(tmp_path, addition="IS_LINUX, IS_MACOS = False, True")
    with (tmp_path / "pijit/cpython/layout.py").open("a") as file:
        file.write(f"RUNTIME_SIGNALS_PENDING = {layout.RUNTIME_SIGNALS_PENDING}\n")
    kernel = "import numpy as np; a = np.ones(10**7); f = pijit.compile(lambda a: a * a + 1, force=True, threads=2)"
    steps = f"{PROGRAM}{kernel}; print(f(a).sum(), pijit.stats(f).native_runs)"
    assert run("-c", steps, LD_PRELOAD=str(tmp_path / "apple.so")) == ("native\nnative\n20000000.0 1\n", [])
    assert run("-m", "pijit", "-c", UNTIL_COMPILED, LD_PRELOAD=str(tmp_path / "apple.so")) == ("1\n", [])
