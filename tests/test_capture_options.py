"""Each option of capture and of the guards has its effect, under both of its spellings, and changes no result."""

import gc
import weakref
from unittest import mock

import pytest

import pijit
from pijit.cpython.listing import listing_of
from pijit.engine import compiler
from pijit.feedback.store import feedback_of
from pijit.graph.flow import Flow
from pijit.options import OPTIONS
from tests.harness import assert_ran, compiled, load
from tests.modes import each_mode, needs_llvmlite


def spellings(name):
    """Ours, and PIJit's where that differs."""
    return pytest.mark.parametrize("option", dict.fromkeys((name, OPTIONS[name].alias or name)))


@pytest.fixture
def programs():
    """What has been captured, in order."""
    found, build = [], compiler.build_graph

    def record(*args):
        captured = build(*args)
        found.append(captured.program)
        return captured

    with mock.patch.object(compiler, "build_graph", record):
        yield found


def operations(program):
    return [node.op.name for unit in program.units for node in unit.nodes()]


def captured_functions(program):
    return {listing.code.co_name for listing, _ in program.walked}


def reasons(program):
    return [str(block.end.reason) for unit in program.units for block in unit.blocks if hasattr(block.end, "reason")]


def guards(program):
    return [str(assumption) for assumption in program.assumptions]


def first(programs, mode, source, *args, **options):
    """The program that a new copy of the source is first compiled to. Its result must be the plain one."""
    programs.clear()
    assert compiled(mode, source, **options).run(*args) == load(source).run(*args)
    return programs[0]


@spellings("allowed_inline_modules")
def test_option_allowed_inline_modules(option, programs):
    source = """
        import colorsys
        def own(x): return x / 2
        def run(x): return own(x), colorsys.rgb_to_yiq(x, x, x)
    """
    for allowed, inlined in [(None, True), (["colorsys"], True), (["colors"], False), ([], False)]:
        names = captured_functions(first(programs, "O0", source, 0.5, **{option: allowed}))
        assert "own" in names
        assert ("rgb_to_yiq" in names) == inlined


PURE = """
calls = []
SIZE = 4
def table(n, scale=1):
    calls.append(n)
    return tuple(scale * i for i in range(n))
def run(n):
    total = 0
    for i in range(n):
        total += table(SIZE, scale=2)[i % 3]
    return total
"""


@each_mode("O0", "O1")
@spellings("pijit_constexpr")
def test_option_pijit_constexpr(option, mode):
    module = load(PURE)
    run = pijit.compile(module.run, force=True, jit_level=mode, **{option: [module.table]})
    assert [run(30), run(30), module.calls] == [60, 60, [4]]
    assert_ran(run, mode)
    module.SIZE = 2
    with pytest.raises(IndexError):
        run(30)


def test_option_pijit_constexpr__needs_constants_and_leaves_errors_alone():
    module = load("calls = []\ndef f(x): return calls.append(x) or 1 // x\ndef run(x): return f(x) + f(0)")
    run = pijit.compile(module.run, force=True, compile_with_try=False, pijit_constexpr=[module.f])
    for x in (1, 2, 1):
        with pytest.raises(ZeroDivisionError):
            run(x)
    assert [x for x in module.calls if x] == [1, 2, 1]


@each_mode("O0", "O1")
@spellings("strict_trace")
def test_option_strict_trace(option, mode):
    source = """
        calls = []
        class Settings:
            size = 3
            def __repr__(self): return f"Settings({self.size})"
        settings = Settings()
        def area(settings):
            calls.append(settings.size)
            return settings.size ** 2
        def run(n): return n * area(settings)
    """
    for strict, calls in [(True, 3), (False, 1)]:
        module = load(source)
        run = pijit.compile(module.run, force=True, jit_level=mode, pijit_constexpr=[module.area], **{option: strict})
        assert ([run(n) for n in range(3)], len(module.calls)) == ([0, 9, 18], calls)
        assert ("global settings prints as Settings(3)" in str(pijit.explain(run))) != strict
        assert_ran(run, mode)
        module.settings.size = 4
        assert run(1) == 16


@needs_llvmlite
@spellings("compile_by_trace")
def test_option_compile_by_trace(option):
    source = """
        def run(xs):
            n = 0
            for x in xs:
                n += len(x)
            return n
    """
    items = ["ab"] * 99 + [b"abc"]
    for by_trace in (True, False):
        module = compiled("O1", source, **{option: by_trace})
        assert [module.run(items) for _ in range(4)] == [201] * 4
        assert ("only running could show" in str(pijit.explain(module.run))) != by_trace


RARE = """
def repair(x):
    y = x * 3 + 1
    return (y % 7 + y // 5) * (y - 2) + (y & 3) - (y >> 1) + y * y
def run(n):
    total = 0
    for i in range(n):
        if i == -1:
            total += repair(i)
        if i == -2:
            total -= repair(i)
        total += i
    return total
"""


def pruned(programs, **options):
    """Forced code is not observed, and other code is at times that depend on the clock; so the counts are given."""
    module = compiled("O0", RARE, **options)
    listing = listing_of(module.run.__code__)
    for pc, step in enumerate(listing.instructions):
        if step.name == "branch":
            site = feedback_of(listing).site(pc)
            site.count, site.taken = 100, 100 * (step.arg == "false")
    programs.clear()
    assert module.run(20) == load(RARE).run(20)
    return reasons(programs[0]).count("this path has not run yet")


@spellings("prune_case")
def test_option_prune_case(option, programs):
    assert [pruned(programs, **{option: value}) for value in (True, False)] == [2, 0]


@spellings("max_prune_case")
def test_option_max_prune_case(option, programs):
    assert [pruned(programs, **{option: most}) for most in (-1, 0, 1)] == [2, 0, 1]


NEIGHBOURS = """
def run(x):
    total = 0
    for dx, dy in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        total += (x + dx) * dy
    return total + any(x < i for i in range(3))
"""


def loops(program):
    return len(Flow(program.units[0]).loops())


@each_mode("O0", "O1")
@spellings("loop_unrolling")
def test_option_loop_unrolling(option, mode, programs):
    assert loops(first(programs, mode, NEIGHBOURS, 5, **{option: True})) == 0
    assert loops(first(programs, mode, NEIGHBOURS, 5, **{option: False})) >= 2


@spellings("max_loop_unrolling")
def test_option_max_loop_unrolling(option, programs):
    assert [loops(first(programs, "O0", NEIGHBOURS, 5, **{option: most})) for most in (4, 3)] == [0, 1]


@needs_llvmlite
@spellings("max_inline_depth")
def test_option_max_inline_depth(option, programs):
    source = "def c(x): return x + 1\ndef b(x): return c(x) * 2\ndef run(x): return b(x) - 3"
    assert [len(first(programs, "O1", source, 5, **{option: depth}).units) for depth in (2, 1, 0)] == [1, 2, 3]


@each_mode("O0", "O1")
@spellings("feature_break_at_inlined_function")
def test_option_feature_break_at_inlined_function(option, mode, programs):
    source = """
        import os
        def whole(x): return x + 1
        def broken(x): return x + len(os.getcwd())
        def run(x): return broken(whole(x))
    """
    for may_break in (True, False):
        program = first(programs, mode, source, 5, **{option: may_break})
        assert captured_functions(program) == {"run", "whole", *["broken"] * may_break}


@each_mode("O0", "O1")
@spellings("enable_eliminate_unused_operation")
def test_option_enable_eliminate_unused_operation(option, mode, programs):
    for removes in (True, False):
        found = operations(first(programs, mode, "def run(x):\n x * x\n 1 / x\n return x", 1.5, **{option: removes}))
        assert ("float.mul" in found, "float.truediv" in found) == (not removes, True)


@each_mode("O0", "O1")
@spellings("enable_generator_expression_to_tuple")
def test_option_enable_generator_expression_to_tuple(option, mode, programs):
    for inlines in (True, False):
        program = first(
            programs, mode, "def run(xs): return any(1 / x < 1 for x in xs)", [1, 2, 0], **{option: inlines}
        )
        assert ("<genexpr>" in captured_functions(program)) == inlines


@needs_llvmlite
@spellings("specialize_scalar")
def test_option_specialize_scalar(option, programs):
    source = "SIZE = 8\ndef run(x): return x % SIZE"
    for fixes in (True, False):
        assert ("global SIZE == 8" in guards(first(programs, "O1", source, 21, **{option: fixes}))) == fixes
    module = compiled("O1", source, **{option: True})
    assert [module.run(21) for module.SIZE in (8, 5, 4)] == [5, 1, 1]


TABLES = """
WEIGHTS, NAMES, STEPS = [1, 2.5], {"a": 3, 4: 5}, ((1, 2), (3, 4))
def run(x): return x * WEIGHTS[0] + WEIGHTS[-1] * len(WEIGHTS) + NAMES["a"] + NAMES.get(7, 0) + STEPS[1][0]
"""
CHANGES = [
    "WEIGHTS[0] = 1.0",
    "WEIGHTS.append(4)",
    "WEIGHTS = [7, 2.5]",
    "NAMES['a'] = 0",
    "NAMES[7] = 1",
    "del NAMES[4]; NAMES[7] = 5",
    "STEPS = ((1, 2), (9, 4))",
]


@needs_llvmlite
@spellings("specialize_container")
def test_option_specialize_container(option, programs):
    fixed = {"global WEIGHTS == [1, 2.5]", "global NAMES == {'a': 3, 4: 5}", "global STEPS is ((1, 2), (3, 4))"}
    assert not fixed & {*guards(first(programs, "O1", TABLES, 2, **{option: False}))}
    program = first(programs, "O1", TABLES, 2, **{option: True})
    assert fixed <= {*guards(program)}
    assert not {"list.get", "dict.probe", "tuple.get"} & {*operations(program)}


@needs_llvmlite
@pytest.mark.parametrize("change", CHANGES)
def test_option_specialize_container__notices(change):
    plain, module = load(TABLES), compiled("O1", TABLES, specialize_container=True)
    assert module.run(2**60 + 1) == plain.run(2**60 + 1)
    assert_ran(module.run, "O1")
    for each in (plain, module):
        exec(change, vars(each))
    assert repr(module.run(3)) == repr(plain.run(3))


@each_mode("O0", "O1")
def test_option_specialize_container__sees_writes_through_an_alias(mode):
    source = "XS = [1]\ndef run(ys):\n before = XS[0]\n ys[0] += 1\n return before, XS[0]"
    module = compiled(mode, source, specialize_container=True)
    assert [module.run(module.XS) for _ in range(2)] == [(1, 2), (2, 3)]
    assert_ran(module.run, mode)


@needs_llvmlite
@spellings("max_trace_depth")
def test_option_max_trace_depth(option, programs):
    source = "import os\nDEEP = (((1,),),)\ndef run(x): return x * os.path.sep * DEEP[0][0][0]"
    for depth, fixed in [(3, True), (2, False)]:
        found = guards(first(programs, "O1", source, 2, specialize_container=True, **{option: depth}))
        assert ("module attribute sep is '/'" in found, "global DEEP is (((1)))" in found) == (fixed, fixed)


@each_mode("O0", "O1")
@spellings("guard_detach_object")
def test_option_guard_detach_object(option, mode):
    for detaches in (True, False):
        module = compiled(mode, "def helper(x): return x + 1\ndef run(x): return helper(x)", **{option: detaches})
        assert module.run(1) == 2
        assert_ran(module.run, mode)
        helper = weakref.ref(vars(module).pop("helper"))
        gc.collect()
        assert (helper() is None) == detaches
        pijit.reset(module.run)
        gc.collect()
        assert helper() is None


@each_mode("O0", "O1")
def test_a_descriptor_is_guarded_by_its_type(mode):
    source = """
        class Soft:
            def __get__(self, instance, cls): return 1
        class Hard(Soft):
            def __set__(self, instance, value): pass
        class Box:
            size = Hard()
        def run(box): return box.size + 0
    """
    module = compiled(mode, source)
    box = module.Box()
    vars(box)["size"] = 2
    assert module.run(box) == 1
    assert "Box.size has type Hard" in str(pijit.explain(module.run))
    module.Box.size = module.Soft()
    assert module.run(box) == 2
