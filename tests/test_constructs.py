"""Each construct stays inside its region, and an exit from the midst of it leaves just what plain code would have."""

import gc
import sys
import traceback

import pytest

import pijit
from tests.constructs import CONSTRUCTS
from tests.harness import assert_ran, assert_same, compiled, load, outcome, runs
from tests.modes import needs_llvmlite

ITEMS = list(range(13))

PROBE = """
import sys
calls, at = [0], [0]
def probe():
    calls[0] += 1
    if calls[0] == at[0]:
        sys.getrefcount(at)  # it ends the region
        look()
"""


def simple(variables):
    return {name: value for name, value in variables.items() if type(value) in (int, str, float)}


def described(error):
    if error is None:
        return None
    entries = [
        (frame.f_code.co_name, line, frame.f_back and frame.f_back.f_code.co_name, simple(frame.f_locals))
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    places = [(entry.lineno, entry.colno) for entry in traceback.extract_tb(error.__traceback__)]
    chain = described(error.__context__), described(error.__cause__), error.__suppress_context__
    return repr(error), vars(error), entries, places, chain


def seen_by(module, at):
    """The outcome, and the frames and exceptions as they were at one call of the probe."""
    seen = []
    module.look = lambda: seen.append((described(sys.exception()), simple(sys._getframe(2).f_locals)))
    module.calls[0], module.at[0] = 0, at
    try:
        raise OSError("outer")
    except OSError as outer:
        outer.__traceback__ = None
        result = outcome(lambda: module.run(ITEMS, module.probe))
        assert sys.exception() is outer
    return result, seen


def settled(mode, name):
    module = compiled(mode, PROBE, CONSTRUCTS[name], test_graph_ir=True)
    for _ in range(12):
        before = pijit.stats(module.run)
        module.run(ITEMS, module.probe)
        if pijit.stats(module.run).compilations == before.compilations:
            break
    return module


def assert_every_exit_is_exact(module, name):
    plain = load(PROBE, CONSTRUCTS[name])
    seen_by(plain, 0)
    for at in range(plain.calls[0] + 1):
        (want, plainly), (got, seen) = seen_by(plain, at), seen_by(module, at)
        assert_same(want, got)
        assert seen == plainly


def assert_nothing_leaks(module):
    def blocks_after(calls):
        for n in range(calls):
            module.calls[0], module.at[0] = 0, n % 4
            module.run(ITEMS, module.probe)
        gc.collect()
        return sys.getallocatedblocks(), pijit.stats(module.run).compilations

    module.look = int
    (before, compilations), (after, compilations_after) = blocks_after(100), blocks_after(400)
    if compilations_after > compilations:
        before, after = after, blocks_after(400)[0]
    assert after - before < 90


@needs_llvmlite
@pytest.mark.parametrize("name", CONSTRUCTS)
def test_native_code_runs_it_to_the_end(name):
    module = settled("O1", name)
    before = pijit.stats(module.run)
    module.run(ITEMS, module.probe)
    after = pijit.stats(module.run)
    report = str(pijit.explain(module.run))
    assert (after.exits, after.guard_misses) == (before.exits, before.guard_misses), report
    assert after.native_runs == before.native_runs + 1, report
    assert_every_exit_is_exact(module, name)
    assert_nothing_leaks(module)


@pytest.mark.parametrize("name", ["raise and catch", "chained", "missing attribute", "retry", "reflection"])
def test_bytecode_runs_it(name):
    module = settled("O0", name)
    assert_ran(module.run, "O0")
    assert_every_exit_is_exact(module, name)


RUNNING = {
    "generator": "numbers(n)",
    "generator with two yields": "twice(n)",
    "generator expression": "(x * 2 for x in range(n) if x % 3)",
    "generator over a list": "each([*range(n)])",
    "nested generators": "(x + 1 for x in numbers(n))",
    "map and filter": "map(abs, filter(None, numbers(n)))",
    "wrapped table": "map(max, zip({*range(n)}, range(n)))",
}
SOURCES = """
def numbers(n):
    i = 0
    while i < n:
        yield i * i
        i += 1
def twice(n):
    for i in range(n):
        yield i
        yield -2 * i
def each(items):
    for item in items:
        yield item
"""


@needs_llvmlite
@pytest.mark.parametrize("name", RUNNING)
def test_a_running_loop_is_entered_again(name):
    source = f"""
        import sys
        def run(n):
            total = passes = 0
            for x in {RUNNING[name]}:
                total += x
                passes += 1
                if passes % 101 == 0:
                    sys.setprofile(None)  # a break
            return total
    """
    plain, module = load(SOURCES, source), compiled("O1", SOURCES, source, test_graph_ir=True)
    assert [module.run(1000) for _ in range(3)] == [plain.run(1000)] * 3
    before = runs(module.run, "O1")
    assert module.run(1000) == plain.run(1000)
    assert 6 <= runs(module.run, "O1") - before <= 25, pijit.explain(module.run)


@needs_llvmlite
@pytest.mark.parametrize("effect", ["log.append(self.n)", "self.uses += 1", "None"])
def test_keys_that_collide_or_have_effects_are_left_to_cpython(effect):
    source = f"""
        log = []
        class Key:
            def __init__(self, n): self.n, self.uses = n, 0
            def __hash__(self):
                {effect}
                return self.n % 3 - 2
            def __eq__(self, other): return self.n == other.n
        def run(n):
            table, uses = {{}}, 0
            for i in range(n):
                key = Key(i % 5)
                table[key] = table.get(key, 0) + i
                uses += key.uses
            return [*table.values()], uses, log
    """
    plain, module = load(source), compiled("O1", source)
    for n in (3, 3, 3, 20, 20):
        assert module.run(n) == plain.run(n)
    assert_ran(module.run, "O1")


@needs_llvmlite
def test_buffered_bytes_are_read_in_the_region(tmp_path):
    source = """
        import io
        def run(file):
            copy, total = io.BytesIO(), 0
            return transfer(file, copy), copy.getvalue()
        def transfer(file, copy):
            total = 0
            while chunk := file.read(3):
                total += copy.write(chunk) + chunk[0]
            return total
    """
    (path := tmp_path / "data").write_bytes(bytes(range(251)) * 40)
    plain, module = load(source), load(source)
    pijit.compile(module.transfer, inplace=True, force=True, compile_with_try=False)
    with path.open("rb", buffering=1000) as first, path.open("rb", buffering=1000) as second:
        assert module.run(first) == plain.run(second)
        stats = pijit.stats(module.transfer)
        assert 10 <= stats.exits + stats.guard_misses + stats.native_runs < 40  # once for each refill
        first.read = lambda size: b""
        first.seek(0)
        first.peek()
        assert module.run(first) == (0, b"")
    with pytest.raises(ValueError, match="closed"):
        module.run(second)


@needs_llvmlite
def test_a_called_unit_may_box_an_operand():
    source = """
        def count(text, word, n):
            return n and (text[n] == word) + count(text, word, n - 1)
        def run(text, word): return count(text, word, len(text) - 1)
    """
    module = compiled("O1", source)
    assert module.run("banana", "a") == 3
    assert_ran(module.run, "O1")


def test_a_bound_slot_wrapper_is_opaque_only_without_a_model():
    from pijit.capture import entry  # noqa: F401  (it registers the models)
    from pijit.capture.stdlib.builtins import is_opaque

    assert not is_opaque(object().__init__) and is_opaque(object().__repr__)
