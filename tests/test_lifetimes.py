"""Compiled code leaks nothing, frees nothing early, and lets objects die when they would have."""

import contextlib
import gc
import sys
import weakref
from unittest import mock

import pytest

import pijit
from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome, output_of
from tests.modes import each_mode

BUILDERS = {
    "lists": """
        def run(token, xs):
            rows = []
            for x in xs:
                row = [token, x * 1000, x / 3]
                row[1] = [token, x]
                rows.append(row[1:])
            rows.pop()
            return rows
    """,
    "tuples": """
        def run(token, xs):
            chain = ()
            for x in xs:
                chain = (token, x * 1000.5, chain)
            return chain
    """,
    "dicts": """
        def run(token, xs):
            table = {"first": token}
            for x in xs:
                table[x * 1000] = token
                table["last"] = [token, x / 3]
            table.pop("first")
            return table
    """,
    "strings": """
        def run(token, xs):
            parts = [token]
            text = ""
            for x in xs:
                text += str(x * 1000) + "ab"[x > 1]
                parts.append(text[1:].upper())
            return parts
    """,
    "instances": """
        class Node:
            def __init__(self, token, x, rest):
                self.token, self.rest = token, rest
                self.x = x * 1000.5
        def run(token, xs):
            node = None
            for x in xs:
                node = Node(token, x, node)
                node.x += 1
            return node
    """,
    "generators": """
        def pairs(token, xs):
            held = [token]
            for x in xs:
                yield held, x * 1000.5
        def run(token, xs):
            out = []
            for held, x in pairs(token, xs):
                out.append((held, x))
                if x > 2500:
                    break
            return out
    """,
    "recursion": """
        def tree(token, xs, i):
            if i == len(xs):
                return token
            return [token, xs[i] * 1000.5, tree(token, xs, i + 1)]
        def run(token, xs):
            return tree(token, xs, 0)
    """,
}


class Token:
    pass


class Odd(int):
    """Makes compiled code exit, and plain code go on."""


def assert_flat(module, token, xs, calls):
    def call(times):
        for _ in range(times):
            with contextlib.suppress(TypeError):
                module.run(token, xs)

    def measure():
        gc.collect()
        # Every function holds the builtins, also one that a late compilation makes.
        own = [value for name, value in vars(module).items() if name != "__builtins__"]
        watched = [token, xs, *(x for x in xs if type(x) is Odd), *own]
        counts = [sys.getrefcount(value) for value in watched if value is not None and type(value) is not str]
        return counts, sys.getrefcount(None), sys.getallocatedblocks()

    call(max(40, calls // 2))  # by when a draft has been optimised
    counts, nones, blocks = measure()
    call(calls)
    counts_after, nones_after, blocks_after = measure()
    assert counts_after == counts
    assert abs(nones_after - nones) < 200
    assert blocks_after - blocks < 200


@each_mode("O0", "O1")
@pytest.mark.parametrize("name", BUILDERS)
@isolated
def test_nothing_leaks(name, mode):
    gc.freeze()
    plain, fast, token = load(BUILDERS[name]), compiled(mode, BUILDERS[name]), Token()
    calls = {"ordinary": 100_000 if mode == "O1" else 1000, "exit": 500, "exception": 500}
    for path, xs in {"ordinary": [1, 2, 3], "exit": [1, Odd(2), 3], "exception": [1, 2, None]}.items():
        assert_same(outcome(plain.run, token, xs), outcome(fast.run, token, xs))
        assert_flat(fast, token, xs, calls[path])
        assert_ran(fast.run, mode)


EVERY_WAY_OUT = """
import sys
class Box:
    def __init__(self, *items): self.items = items
def checked(token, way):
    held = Box(token, way * 1000.5)
    if way > 1:
        raise KeyError(token, held)
    return held
def run(token, ways):
    out = []
    for way in (way for way in ways):
        try:
            out.append(checked(token, way))
        except KeyError as error:
            out.append(error.args)
            if way == 3:
                sys.getrefcount(out)
            if way == 4:
                raise
    return out
"""


@each_mode("O1")
@isolated
def test_nothing_leaks_in_100_000_calls_with_exits_and_exceptions(mode, monkeypatch):
    """The ways: nothing special, an exception that is caught, an exit in its handler, and one that is raised on."""
    monkeypatch.setattr("pijit.strategy.verdicts.needs_a_pause", lambda gate, region: False)
    monkeypatch.setattr("pijit.codegen.native.region.FORCED_DRAFT_WORK", 1 << 40)  # optimising would gain blocks too
    module, token, odd = compiled(mode, EVERY_WAY_OUT), Token(), Odd(1)
    turns = [[0], [1], [0, 1], [odd], [2], [2, 0], [1, 2], [2, 2], [3], [4]]

    def call(times):
        for n in range(times):
            with contextlib.suppress(KeyError):
                module.run(token, turns[n % len(turns)])

    def measure():
        gc.collect()
        watched = (token, odd, *turns, module.Box, module.checked, module.checked.__code__, KeyError)
        return [sys.getrefcount(value) for value in watched], sys.getallocatedblocks(), pijit.stats(module.run)

    gc.freeze()
    call(5000)
    counts, blocks, stats = measure()
    call(100_000)
    counts_after, blocks_after, stats_after = measure()
    assert counts_after == counts
    assert blocks_after - blocks < 200
    assert stats_after.native_runs - stats.native_runs > 100_000  # a call that exits is entered again


MORTALS = """
import weakref
from unittest import mock
log, watchers = [], []
class Finalised:
    def __init__(self, n): self.n = n
    def __del__(self): log.append(("finalised", self.n))
class Box:
    def __init__(self, item): self.item = item
def watched(n):
    value = Box(n)
    watchers.append(weakref.ref(value, lambda _: log.append(("called back", n))))
    return value
def closing(n):
    try:
        yield
    finally:
        log.append(("closed", n))
def started(n):
    generator = closing(n)
    next(generator)
    return generator
def nested(n):
    return Box([({"key": Finalised(n)},)])
def supply():
    makers = [Box, Box, Finalised, Box, watched, nested, Box, Box, started, Finalised, Box, Box]
    return [make(n) for n, make in enumerate(makers)]
"""

DEATHS = {
    "list item overwritten": """
        def run(items):
            for i in range(len(items)):
                log.append(i)
                items[i] = i * 1.5
                log.append(-i)
    """,
    "list item popped": """
        def run(items):
            while items:
                log.append(len(items))
                items.pop()
                log.append(0)
    """,
    "slice overwritten": """
        def run(items):
            while items:
                log.append(len(items))
                items[:2] = []
                log.append(0)
    """,
    "field": """
        def run(items):
            box = Box(None)
            while items:
                box.item = items.pop()
                log.append(len(items))
                box.item = 1.5
                log.append(0)
    """,
    "global": """
        current = None
        def run(items):
            global current
            while items:
                current = items.pop()
                log.append(len(items))
                current = 1000 + len(items)
                log.append(0)
    """,
    "dict value": """
        table = {}
        def run(items):
            while items:
                table[1] = items.pop()
                table[2] = items.pop()
                log.append(len(items))
                table[1] = None
                log.append(0)
                del table[2]
                log.append(1)
    """,
    "cell": """
        def make():
            held = None
            def run(items):
                nonlocal held
                while items:
                    held = items.pop()
                    log.append(len(items))
                    held = 0.5
                    log.append(0)
            return run
        run = make()
    """,
    "local": """
        def run(items):
            while items:
                log.append(len(items))
                item = items.pop()
                log.append(0)
            log.append("end")
    """,
    "virtual holder": """
        def run(items):
            while items:
                holder = Box((items.pop(), items.pop()))
                log.append(len(items))
                del holder
                log.append(0)
    """,
    "locals of an inlined callee": """
        def use(first, items):
            second = items.pop()
            log.append(len(items))
            return 1
        def run(items):
            while items:
                log.append(use(items.pop(), items))
    """,
    "locals of a recursive callee": """
        def descend(item, items):
            if items:
                descend(items.pop(), items)
            log.append(len(log))
        def run(items):
            descend(None, items)
            log.append("end")
    """,
    "locals of an abandoned generator": """
        def holding(items):
            item = items.pop()
            yield 1
            yield 2
        def run(items):
            while items:
                for n in holding(items):
                    log.append(n)
                    break
                log.append(0)
    """,
    "a variable that only some passes change": """
        def run(items):
            held = items.pop()
            for i in range(len(items)):
                if i % 3 == 2:
                    held = items.pop()
                log.append(i)
            del held
            log.append("end")
    """,
    "held by a caught exception's frames": """
        def refuse(item, other):
            raise KeyError(other)
        def run(items):
            while len(items) > 1:
                try:
                    refuse(items.pop(), items.pop())
                except KeyError:
                    log.append("handling")
                log.append("handled")
    """,
    "deleted field": """
        def run(items):
            box = items.pop()
            box = Box(box)
            for item in [box] * len(items):
                item.item = items.pop()
                log.append("set")
                del item.item
                log.append("deleted")
    """,
    "made in the loop": """
        def run(items):
            for i in range(len(items)):
                made = Finalised(i) if i % 4 == 3 else Box(i)
                log.append(i)
    """,
}


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("name", DEATHS)
@isolated
def test_objects_die_at_the_same_point(name, mode):
    gc.disable()
    plain, fast = load(MORTALS, DEATHS[name]), compiled(mode, MORTALS, DEATHS[name])
    for mortal in (False, False, True, True):
        for module in plain, fast:
            module.log.clear()
            module.run(module.supply() if mortal else [module.Box(n) for n in range(12)])
        assert fast.log == plain.log
    assert_ran(fast.run, mode)


GUARDED = """
class Point:
    scale = 2
    def __init__(self, x): self.x = x
    def scaled(self): return self.x * self.scale
    @property
    def double(self): return self.x * 2
class Derived(Point):
    def scaled(self): return super().scaled() + 1
def helper(x):
    return x + 1
def run(n):
    total = 0
    for i in range(n):
        total += helper(Derived(i).scaled()) + Point(i).double
    return total
"""


def assert_collected(references):
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None] * len(references)


@each_mode("O0", "O1")
@isolated
def test_what_is_guarded_on_can_be_collected(mode):
    module = compiled(mode, GUARDED)
    assert module.run(10) == load(GUARDED).run(10)
    assert_ran(module.run, mode)
    references = [weakref.ref(vars(module).pop(name)) for name in ("Point", "Derived", "helper")]
    assert_collected(references)
    with pytest.raises(NameError):
        module.run(10)


@each_mode("O0", "O1")
@isolated
def test_classes_and_functions_of_arguments_can_be_collected(mode):
    source = """
        def run(items, function):
            total = 0
            for item in items:
                total += function(item.scaled())
            return total
    """
    module = compiled(mode, source)
    for _ in range(2):
        other = load(GUARDED)
        assert module.run([other.Derived(1), other.Derived(2)], other.helper) == 10
        assert_ran(module.run, mode)
        references = [weakref.ref(value) for value in (other.Point, other.Derived, other.helper)]
        del other
        assert_collected(references)


@each_mode("O0", "O1")
@isolated
def test_a_compiled_function_and_its_globals_can_be_collected(mode):
    module = compiled(mode, GUARDED)
    module.token = Token()
    module.run(10)
    assert_ran(module.run, mode)
    assert pijit.stats(module.run).entries
    references = [weakref.ref(value) for value in (module.run, module.token, module.Point)]
    del module
    assert_collected(references)


MEMBERS = """
import collections, functools, itertools
log = []
class Loud:
    def __init__(self, name): self.name = name
    def __del__(self): log.append(self.name)
    def __call__(self, *args): return 1
    def __iter__(self): return self
    def __next__(self): return Loud(self.name + "'")
def run(held):
    log.append(len(held))
    held[0] = None
    log.append("after")
"""


@each_mode("O1")
def test_the_members_of_a_container_die_in_cpythons_order(mode):
    plain, module = load(MEMBERS), compiled(mode, MEMBERS)
    tables = ["dict", "collections.OrderedDict", "collections.Counter", "functools.partial(collections.defaultdict, c)"]
    lazy = "filter map itertools.dropwhile itertools.filterfalse itertools.starmap itertools.takewhile zip iter"
    for text in [
        *(f"{table}({{a: b, 1: 2, (d,): [e]}})" for table in tables),
        *(f"{name}(a, b)" for name in lazy.split()),
        "slice(a, b, c)",
        "itertools.accumulate(a, b, initial=c)",
        "functools.partial(a, b, key=c)",
    ]:
        for each in plain, module:
            held = [eval(text, vars(each), {name: each.Loud(name) for name in "abcde"})]
            each.log.clear()
            each.run(held)
        assert module.log == plain.log, text
    assert pijit.stats(module.run).native_regions


MORTAL = """
class Mortal: pass
def holding(thing):
    return lambda: thing and 1
"""


@each_mode("O0", "O1")
@isolated
def test_a_function_that_a_compiled_loop_has_called_dies_without_the_collector(mode):
    module = compiled(mode, MORTAL, "def run(n):\n return sum([step() for _ in range(n)])")
    gc.disable()
    module.step = module.holding(module.Mortal())
    watch = weakref.ref(module.step)
    assert module.run(20) == 20
    assert_ran(module.run, mode)
    del module.step
    assert watch() is None


@each_mode("evaluator")
@pytest.mark.parametrize("read", ["hasattr(item, 'real')", "item.real"])
@isolated
def test_the_exceptions_of_capture_keep_no_frame_alive(read, mode):
    source = f"""
    def run(items, thing):
        for item in items:
            try:
                {read}
            except AttributeError:
                pass
    """
    module = compiled(mode, MORTAL, source)
    gc.disable()
    things = [module.Mortal()]
    watch = weakref.ref(things[0])
    with mock.patch("pijit.capture.walker.narrowing.MOST_KINDS", 1):
        module.run([module.Mortal(), 1, module.holding, "a"] * 10, things.pop())
    assert_ran(module.run, mode)
    assert watch() is None


def test_the_first_use_keeps_none_of_its_callers_variables():
    source = """
    import gc, pijit
    class Noisy:
        def __del__(self):
            print("freed")
    def first_use(thing):
        pijit.compile(lambda: 1)
    gc.disable()
    first_use(Noisy())
    print("after")
    """
    assert output_of(source).split() == ["freed", "after"]
