"""A later process installs what an earlier one has compiled. Whatever differs between them costs only time."""

import ctypes
import gc
import importlib
import os
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pijit
from pijit.engine import compiler
from pijit.platform import unpatched
from pijit.runtime import build
from pijit.runtime.disk import Disk
from tests import edited_program
from tests.edited_program import ORIGINAL, WAYS
from tests.harness import (
    HAS_FORK,
    SQUARES,
    assert_same,
    compiled,
    fork,
    isolated,
    needs_fork,
    outcome,
    output_of,
    python,
    write_files,
)
from tests.modes import MODES, needs_llvmlite

pytestmark = [needs_llvmlite, pytest.mark.stores]

INSTALLED, COMPILED, PLAIN, FAILED = range(4)
EDITS = [(part, way) for part, ways in WAYS.items() for way in range(1, len(ways))]


def in_new_process(work):
    """Say how a child has come by the function that it has run. Its parent has compiled none of that."""

    def child():
        with mock.patch.object(compiler, "build_graph", wraps=compiler.build_graph) as capture:
            try:
                counts = pijit.stats(work())
            except BaseException:
                sys.excepthook(*sys.exc_info())
                return FAILED
        has_run = counts.native_runs or counts.exits
        return PLAIN if not has_run else COMPILED if capture.called else INSTALLED

    gc.freeze()  # or each child would copy the whole heap
    return fork(child)


def squares(store, prepare=lambda: None, **options):
    def work():
        prepare()
        run = compiled("O1", SQUARES, cache_dir=store, **options).run
        assert run(10) == 285
        return run

    return in_new_process(work)


def edited(folder, choices, may_compile=True):
    def work():
        sys.path.insert(0, str(folder))
        sys.dont_write_bytecode = True
        sys.elsewhere = [type("Filler", (), {}) for _ in range(os.getpid() % 7 + 1)]  # so that addresses differ
        if not may_compile:
            mock.patch("pijit.engine.compiling.compile_here").start()
        program = importlib.import_module("program")
        run = pijit.compile(program.run, cache_dir=folder / "store", **MODES["O1"])
        for _ in range(3):
            assert_same(outcome(program.run, program.inputs()), outcome(run, program.inputs()))
        return run

    edited_program.write(folder, choices)
    return in_new_process(work)


def parcels_in(store):
    return sorted(Path(store).glob("*/*"))


@isolated
def test_no_single_edit_leaves_a_stale_result(tmp_path):
    assert [edited(tmp_path, ORIGINAL) for _ in range(2)] == [COMPILED, INSTALLED]
    outcomes = {edit: edited(tmp_path, ORIGINAL | dict([edit]), may_compile=False) for edit in EDITS}
    assert [edit for edit, how in outcomes.items() if how not in (INSTALLED, PLAIN)] == []
    assert (outcomes["lines", 1], outcomes["body", 1]) == (INSTALLED, PLAIN)


@given(st.lists(st.lists(st.sampled_from(EDITS), max_size=2), min_size=2, max_size=2))
def test_edits_between_processes_give_plain_results(rounds):
    @isolated
    def check():
        choices = ORIGINAL.copy()
        with tempfile.TemporaryDirectory() as folder:
            for edits in rounds:
                choices.update(edits)
                assert edited(Path(folder), choices) in (COMPILED, INSTALLED)

    check()


def test_a_new_interpreter_needs_no_compiler_and_any_hash_seed_will_do(tmp_path):
    edited_program.write(tmp_path, ORIGINAL)
    source = f"""
        import sys, pijit
        sys.path.insert(0, {str(tmp_path)!r})
        import program
        from tests.heap import describe
        run = pijit.compile(program.run, force=True)
        is_same = all(describe(x=program.run(program.inputs())) == describe(x=run(program.inputs())) for _ in range(3))
        heavy = "llvmlite", "numpy", "bytecode", "pijit.engine.compiling", "pijit.capture.walker"
        print(is_same, pijit.stats(run).native_runs > 0, any(name in sys.modules for name in heavy))
    """
    outputs = [output_of(source, PYTHONHASHSEED=seed, PIJIT_CACHE_DIR=str(tmp_path / "store")) for seed in "123"]
    assert outputs == ["True True True", "True True False", "True True False"]


def test_storing_and_installing_keep_none_of_the_frames_objects(tmp_path):
    source = """
        import gc, pijit
        class Noisy:
            def __del__(self):
                print("freed")
        @pijit.compile(force=True)
        def run(thing, count):
            return sum(range(count))
        gc.disable()
        run(Noisy(), 10)
        print(pijit.stats(run).native_runs)
    """
    assert [output_of(source, PIJIT_CACHE_DIR=str(tmp_path)).split() for _ in range(2)] == [["freed", "1"]] * 2


def test_a_class_whose_order_is_being_worked_out_is_no_fault(tmp_path):
    source = """
    def run(cls):
        return issubclass(cls, Base), hasattr(cls, "colour"), cls.__mro__, len(type.mro(cls))
    class Meta(type):
        def mro(cls):
            seen.append(run(cls))
            return type.mro(cls)
    class Base:
        colour = 1
    def make():
        class Late(Base, metaclass=Meta):
            pass
        return seen
    seen = []
    """
    fast = compiled("O1", source, cache_dir=tmp_path)
    assert fast.make() == [(True, False, None, 3)]
    assert pijit.stats(fast.run).compilations


def test_storing_calls_no_method_of_a_name(tmp_path):
    source = """
    log = []
    class Name(str):
        __hash__ = str.__hash__
        __eq__ = __len__ = __str__ = __format__ = lambda *arguments: log.append(arguments)
    class Base: pass
    def step(): return 1
    step.__qualname__ = Name("step")
    items = [type(Name("Odd"), (Base,), {"size": 1, "__module__": Name("far")})()]
    def run(item):
        return item.size + step(), log
    """
    fast = compiled("O1", source, cache_dir=tmp_path)
    assert fast.run(fast.items[0]) == (2, [])
    assert parcels_in(tmp_path)


def test_arrays_are_stored_too(tmp_path):
    source = """
        import sys, numpy as np, pijit
        def run(a, steps):
            for _ in range(steps):
                a = np.sqrt(a * a + 1.0) - a.mean() + np.float32(a[0])
            return a
        fast, a = pijit.compile(run, force=True), np.arange(50.0)
        print(fast(a, 5).tobytes() == run(a, 5).tobytes(), pijit.stats(fast).native_runs, "llvmlite" in sys.modules)
    """
    assert [output_of(source, PIJIT_CACHE_DIR=str(tmp_path)) for _ in range(2)] == ["True 1 True", "True 1 False"]


DRAWS = """
    import numpy as np
    from numpy.random import {} as draw
    def run():
        np.random.seed(1)
        return [draw() for _ in range(5)]
"""
IMPORTS = """
    import sys, cmath, math
    def run():
        roots = []
        for sys.modules["tools"] in math, {}:
            for i in range(5):
                import tools
                roots.append(tools.sqrt(i))
        return roots
"""


@pytest.mark.parametrize(
    ("source", "ways"),
    [
        pytest.param(DRAWS, ("rand", "randn"), id="a draw"),
        pytest.param(IMPORTS, ("math", "cmath"), id="an import"),
    ],
)
@isolated
def test_an_object_is_not_taken_for_its_like(tmp_path, source, ways):
    def run_with(way):
        def work():
            sys.path.insert(0, str(tmp_path))
            sys.dont_write_bytecode = True
            plain = importlib.import_module("program").run
            run = pijit.compile(plain, cache_dir=tmp_path / "store", **MODES["O1"])
            for _ in range(3):
                assert_same(outcome(plain), outcome(run))
            return run

        write_files(tmp_path, {"program.py": source.format(way)})
        return in_new_process(work)

    assert [run_with(ways[0]), run_with(ways[0])] == [COMPILED, INSTALLED]
    assert run_with(ways[1]) in (COMPILED, INSTALLED)


def cut_short(store):
    for path in parcels_in(store):
        path.write_bytes(path.read_bytes()[:-9])


def flip_a_bit(store):
    for path in parcels_in(store):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)


def rename(store):
    for path in parcels_in(store):
        path.rename(path.with_stem(path.stem + "0"))


def let_others_write(store):
    if sys.platform != "win32":
        return store.chmod(0o777)
    security, rules = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
    assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW("D:(A;;FA;;;WD)", 1, ctypes.byref(rules), None)
    assert security.SetFileSecurityW(str(store), 4, rules)


def add_strangers(store):
    folder = parcels_in(store)[0].parent
    write_files(folder, {"notes.txt": "", "a@b@c@d@e.pijit-code": "", "@@@@.pijit-code": "x"})
    (store / "flat.pijit-code").write_bytes(b"of an earlier release")


@pytest.mark.parametrize(
    ("change", "how"),
    [
        (cut_short, COMPILED),
        (flip_a_bit, COMPILED),
        (rename, COMPILED),
        (add_strangers, INSTALLED),
        (let_others_write, COMPILED),
    ],
)
@isolated
def test_a_changed_store(tmp_path, change, how):
    assert squares(tmp_path) == COMPILED
    change(tmp_path)
    assert squares(tmp_path) == how


@pytest.mark.parametrize("other", ["pijit.platform.machine.identity", "pijit.cpython.release.BUILD", "options"])
@isolated
def test_another_machine_or_python_or_options_compile_anew(tmp_path, other):
    def become_other():
        if other != "options":
            mock.patch(other, "other" if other.endswith("BUILD") else lambda: b"other").start()
            build.identity.cache_clear()
            sys.modules["pijit.store.catalogue"].setting_of.cache_clear()

    options = {"max_inline_depth": 3} if other == "options" else {}
    runs = squares(tmp_path), squares(tmp_path, become_other, **options), squares(tmp_path)
    assert runs == (COMPILED, COMPILED, INSTALLED)


def test_warnings_about_bytes_need_other_code():
    source = "from pijit.runtime import build; print(build.identity())"
    assert len({python(*flags, "-c", source).stdout for flags in ([], [], ["-b"])}) == 2


@isolated
def test_a_store_can_be_moved_and_only_read(tmp_path):
    def forbid_writing():  # a mode would not stop root
        real = unpatched.system.open

        def guarded(path, flags, *mode):
            if flags & (os.O_WRONLY | os.O_RDWR):
                raise PermissionError
            return real(path, flags, *mode)

        unpatched.system.open = guarded

    assert squares(tmp_path / "built") == COMPILED
    shutil.move(tmp_path / "built", tmp_path / "shipped")
    assert squares(tmp_path / "shipped", forbid_writing) == INSTALLED


def die_halfway():
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)


def die_before_renaming():
    unpatched.system.replace = lambda *paths: os.kill(os.getpid(), getattr(signal, "SIGKILL", 9))


@pytest.mark.parametrize("prepare", [pytest.param(die_halfway, marks=needs_fork), die_before_renaming])
@isolated
def test_a_process_killed_while_it_writes_harms_no_later_one(prepare, tmp_path):
    assert squares(tmp_path, prepare) not in (INSTALLED, COMPILED, PLAIN, FAILED)
    assert [squares(tmp_path), squares(tmp_path)] == [COMPILED, INSTALLED]
    Disk(str(tmp_path)).trim(most_bytes=0)
    assert list(tmp_path.iterdir()) == []


@isolated
def test_processes_that_start_together_compile_once_between_them(tmp_path):
    if HAS_FORK:
        children = [os.fork() or os._exit(squares(tmp_path)) for _ in range(3)]
        outcomes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    else:
        outcomes = ThreadPoolExecutor(3).map(squares, [tmp_path] * 3)
    assert sorted(outcomes) == [INSTALLED, INSTALLED, COMPILED]
