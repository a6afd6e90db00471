"""The number of threads that kernels get when the user has not set it."""

import pytest

from pijit.platform import cores
from pijit.platform.threads import usable_cores
from tests.harness import needs_linux, output_of, write_files
from tests.modes import needs_llvmlite

pytestmark = needs_linux

V2 = "30 20 0:26 {root} {folder}/two rw shared:4 - cgroup2 cgroup2 rw\n"
V1 = "31 20 0:27 {root} {folder}/set rw - cgroup cgroup rw,cpuset\n"
V1 += "32 20 0:28 {root} {folder}/o\\040ne rw - cgroup x rw,cpu,cpuacct\n"
PERIOD = {"o ne/cpu.cfs_period_us": "100000\n"}
GROUPS = {
    "own group": ("0::/a/b\n", V2, "/", {"two/a/b/cpu.max": "350000 100000\n", "two/a/cpu.max": "max 100000\n"}, 3),
    "group above": ("0::/a/b\n", V2, "/", {"two/a/b/cpu.max": "800 100\n", "two/a/cpu.max": "200 100\n"}, 2),
    "part of a core": ("0::/\n", V2, "/", {"two/cpu.max": "5000 100000\n"}, 1),
    "another group": ("0::/a\n", V2, "/", {"two/b/cpu.max": "100 100\n"}, cores.UNLIMITED),
    "container": ("3:cpuset:/\n2:cpu,cpuacct:/d/1\n", V1, "/d/1", {"o ne/cpu.cfs_quota_us": "400000\n", **PERIOD}, 4),
    "no quota": ("2:cpu,cpuacct:/\n0::/\n", V1 + V2, "/", {"o ne/cpu.cfs_quota_us": "-1\n", **PERIOD}, cores.UNLIMITED),
    "nonsense": ("0::/\nwhat\n", V2 + "what\n", "/", {"two/cpu.max": "1 0\n"}, cores.UNLIMITED),
}


@pytest.mark.parametrize("name", GROUPS)
def test_quotas(name, tmp_path, monkeypatch):
    groups, mounts, root, limits, expected = GROUPS[name]
    write_files(tmp_path, {"cgroup": groups, "mountinfo": mounts.format(root=root, folder=tmp_path), **limits})
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert cores.allowance(str(tmp_path)) == expected
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert cores.allowance(str(tmp_path)) == min(expected, 3)


@pytest.mark.parametrize("text, expected", [("1", 1), (" 4,2", 4), *((bad, None) for bad in ("", "0", "-2", "x", "²"))])
def test_omp_num_threads(text, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert cores.allowance(str(tmp_path)) == (expected or cores.UNLIMITED)


HELPED = """
import os, time, numpy as np, pijit
from pijit.codegen.native import symbols
from pijit.cpython.memory import WORDS

a = np.ones(1_000_000)
run = pijit.compile(lambda a: np.tanh(a) + 1, force=True)
run(a[:9])
from pijit.codegen.native.lowering.jobs import crew, threads
PAUSE, HANDLE = symbols.index_of(crew.PAUSED_UNTIL), symbols.index_of(threads.HANDLES)

def is_helped(paused_until=0):
    WORDS[PAUSE], WORDS[HANDLE] = paused_until, -1
    run(a)
    return WORDS[HANDLE] != -1
"""


@needs_llvmlite
@pytest.mark.skipif(min(usable_cores(), cores.allowance()) < 2, reason="there is one core")
def test_kernels_heed_the_limits():
    steps = """
    print(is_helped(), is_helped(time.monotonic_ns() + 10**12))
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(is_helped())
    """
    assert output_of(HELPED, steps).split() == ["True", "False", "False"]
    assert output_of(HELPED, "print(is_helped())", OMP_NUM_THREADS="1") == "False"


@needs_llvmlite
def test_threads_that_get_no_core_bring_a_pause():
    steps = """
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    run = pijit.compile(lambda a: np.tanh(a) + 1, force=True, threads=4)
    print(any(is_helped() and WORDS[PAUSE] for _ in range(50)))
    """
    assert output_of(HELPED, steps) == "True"
