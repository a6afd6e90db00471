"""A loop keeps in a register or a variable the number that it writes to one place, and nobody can tell."""

import contextlib
import gc
import signal
import sys
import textwrap
import threading
from unittest import mock

import pytest

from pijit import passes
from pijit.codegen.bytecode import deferring
from pijit.graph.nodes import EffectKind
from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome
from tests.heap import describe
from tests.modes import MODES, each_mode
from tests.programs import world
from tests.programs.generator import generate_with_deferred_writes
from tests.programs.harness import compare, observe

natively = each_mode("O1")  # bytecode defers only in loops without calls, and the evaluator makes each write at once
both_back_ends = each_mode("O0", "O1")

SETUP = """
class Box:
    def __init__(self): self.total, self.count, self.laps = 0, 0, 0
class Slotted:
    __slots__ = ('total',)
    def __init__(self): self.total = 0
class Default:
    total = 0
class Noisy:
    def __del__(self): LOG.append(('died', state()))
class Peek:
    def __radd__(self, other): LOG.append(state()); return other
box, other, slotted, opened, items, LOG, TOTAL = Box(), Box(), Slotted(), Box(), [0, 0, 0], [], 0
table, default, sums, roomy = vars(opened), Default(), {"a": 0, "b": 0}, Box()
roomy.__dict__ = entries = {"total": 0}
def state():
    return box.total, box.count, other.total, slotted.total, opened.total, TOTAL, cell.cell_contents, items[:], {**sums}
"""

PLACES = {
    "box.total": EffectKind.SET_ATTR,
    "slotted.total": EffectKind.SET_ATTR,
    "opened.total": EffectKind.SET_ATTR,
    "TOTAL": EffectKind.SET_GLOBAL,
    "captured": EffectKind.SET_CELL,
    "items[1]": EffectKind.LIST_SET_ITEM,
    "sums['b']": EffectKind.DICT_SET_ITEM,
    "entries['total']": EffectKind.DICT_SET_ITEM,
}
in_and_out_of_a_container = pytest.mark.parametrize("place", ["box.total", "items[1]"])
NUMBERS = [*range(1000, 1008)]


def source_of(body, place):
    return f"""
def make():
    captured = 0
    def run(xs, at=-1, second=None):
        global TOTAL, box
        nonlocal captured
        captured = captured
{textwrap.indent(textwrap.dedent(body), " " * 8).replace("PLACE", place)}
    def put(value):
        global TOTAL
        nonlocal captured
        {place} = value
    def get():
        return {place}
    return run, put, get
run, put, get = make()
cell = run.__closure__[0]
"""


@contextlib.contextmanager
def deferred_kinds():
    """Give the set of the kinds of effect that have been deferred since, with "primed" if any place was."""
    found = set()

    def note(graph):
        found.update(node.effect.kind for node in graph.nodes() if node.op.twin_of and node.effect)
        found.update(["primed"] if graph.primed else [])

    def plan(*arguments, original=deferring.plan):
        deferral = original(*arguments)
        found.update(node.effect.kind for node in (deferral.variables if deferral else ()) if node.effect)
        return deferral

    with (
        mock.patch.object(passes, "NATIVE_PASSES", [*passes.NATIVE_PASSES, note]),
        mock.patch.object(deferring, "plan", plan),
    ):
        yield found


def agree(mode, body, place, *calls, start=0, is_deferred=True, setup=SETUP):
    """Compare after each call, which is an expression in the module. Two ordinary ones come first."""
    sources = setup, source_of(body, place)
    plain, module = load(*sources), compiled(mode, *sources)
    with deferred_kinds() as found:
        for call in (f"put({start}), run({NUMBERS})",) * 2 + calls:
            want, got = (outcome(eval, call, {**vars(each), "NUMBERS": NUMBERS}) for each in (plain, module))
            assert_same(want, got)
            assert_same(*(describe(state=each.state(), log=each.LOG) for each in (plain, module)))
    assert_ran(module.run, mode)
    assert (PLACES.get(place, EffectKind.SET_ATTR) in found) == is_deferred
    return found


@natively
@pytest.mark.parametrize(
    ("place", "start", "is_primed"),
    [
        *((place, 0, True) for place in ("box.total", "TOTAL", "items[1]")),
        *((place, 0.5, True) for place in ("opened.total", "captured", "sums['b']")),
        *((place, 0, False) for place in ("slotted.total", "sums['b']")),
        ("box.total", 0.5, False),
    ],
)
def test_an_exit_at_each_write_restores_those_before(mode, place, start, is_primed):
    body = """
    for x in xs:
        PLACE += x
        box.count += 1 // (x - at)
        PLACE -= 7 // (x + at)
    """
    calls = [f"run(NUMBERS, {sign * at})" for at in (1000, 1001, 1007) for sign in (1, -1)]
    odd = ["None", "Peek()", "2**63 - 1", "0.25", "float('nan')"]
    calls += [f"put({start}), run([*NUMBERS, {value}, 5, 6])" for value in odd]
    with contextlib.nullcontext() if is_primed else mock.patch("pijit.passes.deferring._Survey._prime"):
        assert ("primed" in agree(mode, body, place, *calls, start=start)) == is_primed


@natively
@pytest.mark.parametrize("barrier", ["pass", "if x == 1003: LOG.append(state())"])
def test_a_place_may_hold_integers_and_floats_in_turn(mode, barrier):
    body = f"for x in xs:\n    PLACE = PLACE * 0.5 if x & 1 else x + 1\n    PLACE += 9 // (x - at)\n    {barrier}"
    agree(mode, body, "box.total", "run(NUMBERS)", "run(NUMBERS)", "run(NUMBERS, 1005)", "run(NUMBERS, 1006)")


@natively
@in_and_out_of_a_container
def test_restoring_changes_no_number_that_is_held_elsewhere(mode, place):
    body = """
    first = PLACE
    for x in xs:
        before = PLACE
        PLACE += 1.5
        try:
            PLACE += 1 / (x - at)
        except ZeroDivisionError:
            return first, before, PLACE
        del before
    return first, PLACE
    """
    calls = [f"put(float('0.5')), run(NUMBERS[:{count}])" for count in (8, 1, 0)]
    calls += ["put(float('0.5')), run(NUMBERS, 1000)"]
    agree(mode, body, place, *calls, "(lambda old: [put(old), run(NUMBERS, 1001), old])(float('2'))", start=0.5)


@natively
@pytest.mark.parametrize(
    ("place", "upset"),
    [
        ("box.total", "delattr(box, 'total')"),
        ("items[1]", "items.clear()"),
        ("sums['b']", "sums.clear()"),
        ("TOTAL", "put(None)"),
    ],
)
def test_a_loop_that_never_writes_needs_no_number_in_the_place(mode, place, upset):
    body = "for x in xs:\n    PLACE += x"
    call = f"{upset}, run([]), box.__init__(), items.extend([0, 0])"
    assert "primed" in agree(mode, body, place, call, call, call, "put(1), run(NUMBERS)")


@natively
def test_a_wrong_guess_at_the_kind_does_not_end_priming(mode):
    module = compiled(mode, SETUP, source_of("PLACE = 0.0\nfor x in xs:\n    PLACE += x\nreturn PLACE", "TOTAL"))
    primed = []
    with mock.patch.object(passes, "NATIVE_PASSES", [*passes.NATIVE_PASSES, lambda graph: primed.append(graph.primed)]):
        assert [module.run([0.5] * 8) for _ in range(4)] == [4.0] * 4
    assert len(primed) > 1 and all(primed)


@each_mode("evaluator")
def test_the_evaluator_lets_the_collector_see_each_write(mode):
    module = compiled(mode, SETUP, source_of("for x in xs:\n    PLACE += 1\n    LOG.append([])", "box.total"))
    module.run(NUMBERS), module.run(NUMBERS)
    lags = []
    gc.callbacks.append(lambda *_: lags.append(module.box.total - len(module.LOG)))
    try:
        module.run([0] * 5000)
    finally:
        gc.callbacks.pop()
    assert_ran(module.run, mode)
    assert lags and set(lags) <= {0, 1}


@natively
@in_and_out_of_a_container
def test_a_place_that_is_not_written_keeps_its_object(mode, place):
    body = "for x in xs:\n    if x > at:\n        PLACE += x"
    keeps = "(lambda old: [put(old), run({}), get() is old, old])(int('70000'))"
    agree(mode, body, place, *map(keeps.format, ["[]", "NUMBERS, 2000", "NUMBERS"]))


@natively
@in_and_out_of_a_container
def test_the_old_value_dies_at_the_first_write(mode, place):
    agree(mode, "for x in xs:\n    PLACE = x * 3", place, *["put(Noisy()), run(NUMBERS)"] * 4)


@natively
@in_and_out_of_a_container
def test_a_finaliser_sees_the_writes_before_it(mode, place):
    body = "for x in xs:\n    PLACE += x\n    if x == 1004:\n        other.count = None"
    agree(mode, body, place, *["setattr(other, 'count', Noisy()), run(NUMBERS)"] * 4)


@natively
@in_and_out_of_a_container
def test_a_callee_sees_and_changes_the_place(mode, place):
    body = """
    for x in xs:
        PLACE += x
        if x % 4 == 2:
            eval('LOG.append(state()), put(get() * 2), 1 // (x - at)')
    """
    agree(mode, body, place, *["put(0), run(NUMBERS)"] * 4, "run(NUMBERS, 1006)")


@natively
@pytest.mark.parametrize(
    ("place", "read"),
    [
        *(("items[1]", read) for read in ("sum(items)", "items[:][1]", "items.count(x)", "items.pop(1)")),
        *(("opened.total", read) for read in ("[*table.values()][0]", "table.copy()['total']")),
        *(("sums['b']", read) for read in ("max(sums.values())", "sums.setdefault(x, sums.pop('b')), put(0)")),
        ("TOTAL", "globals()['TOTAL']"),
        ("captured", "cell.cell_contents"),
        ("box.total", "[box.total][0]"),
    ],
)
def test_other_ways_to_the_place_see_the_write(mode, place, read):
    body = f"for x in xs:\n    PLACE += x\n    if x % 4 == 2:\n        LOG.append(({read}))\n        items.append(0)"
    agree(mode, body, place, *["run(NUMBERS)"] * 3)


@natively
@pytest.mark.parametrize(
    ("place", "alias", "apart", "same"),
    [
        ("box.total", "(second or other).total", "other", "box"),
        ("items[1]", "(second or LOG or xs)[1]", "NUMBERS[:]", "items"),
        ("items[1]", "items[at]", "None, at=0", "None, at=-2"),
        ("items[1]", "second[1]", "[1, 2]", "items"),
        ("sums['b']", "sums[second]", "'a'", "'b'"),
        ("entries['total']", "second['total']", "{'total': 1}", "entries"),
        ("roomy.total", "second['total']", "{'total': 1}", "entries"),
        ("TOTAL", "second['TOTAL']", "{'TOTAL': 1}", "run.__globals__"),
    ],
)
def test_an_alias_sees_the_write(mode, place, alias, apart, same):
    change = f"{alias} -= 1" if "." not in place or "." in alias else "pass"  # else the field's entry may move
    body = f"xs = xs[:]\nfor x in xs:\n    PLACE += x\n    other.count += {alias}\n    {change}"
    agree(mode, body, place, *(f"run(NUMBERS, second={second})" for second in (apart, apart, same, same, same, apart)))


@natively
def test_an_inner_loop_starts_from_what_the_outer_one_has_written(mode):
    body = """
    for x in xs:
        PLACE += x
        for y in xs:
            second.total -= 3
    """
    calls = [f"run(NUMBERS, second={second})" for second in ("other", "box", "box", "box", "box")]
    agree(mode, f"second = second or other{textwrap.dedent(body)}", "box.total", *calls)


@natively
def test_a_write_follows_its_holder(mode):
    body = """
    for x in xs:
        held = box
        if x == 1003:
            LOG.append(box)
            box = Box()
        held.total += x
        slotted.total += 1
    """
    agree(mode, body, "box.total", *["run(NUMBERS)"] * 3)


@natively
@in_and_out_of_a_container
def test_nested_loops_and_early_ends(mode, place):
    body = """
    for x in xs:
        for y in xs:
            PLACE += y
            items[x % 2 * 2] += 1
            if y > x:
                break
            if x + y == at:
                return PLACE
    """
    agree(mode, body, place, "run(NUMBERS, 2007)", "run(NUMBERS, 2007)", "run(NUMBERS)")


@natively
def test_a_field_that_hides_a_default_is_added_by_the_first_write(mode):
    body = "for x in xs:\n    if x > at:\n        PLACE += x\n        default.count = x + 1"
    renew = "default.__init__(), vars(default).clear(), run(NUMBERS, {}), [*vars(default).items()]"
    agree(mode, body, "default.total", renew.format(2000), renew.format(1003), renew.format(1003))


@natively
def test_a_kernel_in_the_loop_is_a_barrier(mode):
    pytest.importorskip("numpy")
    body = "for x in xs:\n    PLACE += x\n    if x % 4 == 2:\n        LOG.append(float((wave * box.total).sum()))"
    setup = f"{SETUP}import numpy\nwave = numpy.ones(100)"
    agree(mode, body, "box.total", "run(NUMBERS)", "run([*NUMBERS, None])", setup=setup)


CALM_LOOPS = ["for x in range(xs[0], xs[-1]):", "x, last = xs[0], xs[-1]\nwhile x < last:\n    x += 1"]


@each_mode("O0")
@pytest.mark.parametrize(
    ("header", "place"),
    [
        *((CALM_LOOPS[0], place) for place in ("box.total", "opened.total", "captured", "items[1]")),
        *((CALM_LOOPS[1], place) for place in ("slotted.total", "TOTAL")),
    ],
)
def test_bytecode_restores_the_places_however_a_calm_loop_ends(mode, header, place):
    body = f"""{header}
    PLACE += x
    if x == at:
        return locals()['x'], get()
    box.count -= 1
    if x == -at:
        break
    if x & 1:
        PLACE -= 7"""
    calls = [f"run(NUMBERS, {at})" for at in (1001, 1004, -1001, -1004)]
    calls += ["run([0, 100_000])", "run([0, 100_000], 99_000)", "run([5, 5])"]  # the first two pass some polls
    agree(mode, body, place, *calls, *(f"put({odd}), run(NUMBERS)" for odd in ("2**70", "0.5", "Peek()", "None")))


@each_mode("O0")
def test_bytecode_restores_the_places_before_an_error_is_handled(mode):
    body = """
    try:
        for x in range(xs[0], xs[-1]):
            PLACE += 1.5 / (x - at + 0.0)
    finally:
        LOG.append(state())
    """
    can_defer = sys.version_info >= (3, 12)  # before, making the exception could start the collector
    agree(mode, body, "box.total", "run(NUMBERS, 1004)", start=0.5, is_deferred=can_defer)


@each_mode("O0")
@pytest.mark.parametrize("value", ["x * x", "x % at", "xs[x & 1]"])
def test_bytecode_defers_nothing_where_a_signal_handler_could_run(mode, value):
    agree(mode, f"for x in range(xs[0], xs[-1]):\n    PLACE += {value}", "box.total", is_deferred=False)


@each_mode("O0")
@pytest.mark.parametrize(
    ("place", "other", "upset"),
    [
        ("items[1]", "row[1]", "run(NUMBERS, second=items)"),
        ("items[1]", "row[1]", "run(NUMBERS, 2000, [5]), run(NUMBERS, 1004, [5])"),
        ("box.total", "held.count", "delattr(other, 'count'), run(NUMBERS, 2000), setattr(other, 'count', 0)"),
    ],
)
def test_bytecode_takes_a_place_only_if_it_is_there_and_apart(mode, place, other, upset):
    body = f"""
    row, held = second or spare, other
    row[0] = held.total
    for x in range(xs[0], xs[-1]):
        PLACE += x
        if x > at:
            {other} += 1
    """
    agree(mode, body, place, upset, upset, setup=f"{SETUP}spare = [0, 0]")


@both_back_ends
@pytest.mark.parametrize("place", ["opened.total", "TOTAL"])
def test_a_watcher_hears_of_each_write_and_a_version_changes(mode, place):
    call = "(lambda ears: [run(NUMBERS), *map(world.heard, ears)])([*map(world.listen, [table, run.__globals__])])"
    with world.fresh(None):
        agree(mode, f"{CALM_LOOPS[0]}\n    PLACE += x", place, call, setup=f"{SETUP}from tests.programs import world")


@each_mode("O1")
@pytest.mark.parametrize("after", ["if x == 1006: LOG.append(items[:])", "1 // (x - at)"])
@isolated
def test_no_write_is_lost_for_lack_of_memory(mode, after):
    testcapi = pytest.importorskip("_testcapi")
    module = compiled(mode, SETUP, source_of(f"for x in xs:\n    PLACE += x\n    {after}", "items[1]"))
    numbers = [1, *NUMBERS]  # the first write leaves an integer that is shared, so restoring needs a new one
    sums = [sum(numbers[:count]) for count in range(len(numbers) + 1)]
    with deferred_kinds() as found:
        module.run(numbers), module.run(numbers)
    for first in range(6):
        module.put(0)
        try:
            testcapi.set_nomemory(first, first + 2)
            module.run(numbers, 1007)
            testcapi.remove_mem_hooks()
        except (MemoryError, ZeroDivisionError) as error:
            testcapi.remove_mem_hooks()
            assert module.get() in (sums if type(error) is MemoryError else sums[-1:])
        else:
            assert module.get() == sums[-1]
    assert_ran(module.run, mode)
    assert found


@each_mode("evaluator", "O1")
def test_generated_programs_exit_after_each_write(mode):
    program = generate_with_deferred_writes(1)
    with deferred_kinds() as found:
        assert compare(program, observe(program), MODES[mode]).fault is None
    assert found


@both_back_ends  # the evaluator is Python code, during which threads run at any time
@pytest.mark.parametrize(("place", "agent"), [("box.total", "thread"), ("TOTAL", "signal")])
@isolated
def test_others_see_the_writes_at_a_poll(mode, place, agent):
    body = "while box.laps < 100 and box.count != xs:\n    PLACE += 1\n    box.count += 1\n    box.laps += 0"
    module, seen = compiled(mode, SETUP, source_of(body, place)), []
    with deferred_kinds() as found:
        module.run(10), module.run(20)

    def look(*_):
        seen.append((module.box.count, module.get(), module.box.count))  # the loop may go on between these
        module.box.laps += 10  # a place that the loop writes too

    def keep_looking():
        while len(seen) < 10:
            threading.Event().wait(0.002)
            look()

    sys.setswitchinterval(0.001)
    if agent == "thread":
        threading.Thread(target=keep_looking).start()
    else:
        signal.signal(signal.SIGALRM, look)
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    module.run(-1)
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert PLACES[place] in found
    assert_ran(module.run, mode)
    assert all(before <= total <= after for before, total, after in seen), seen
    assert module.get() == module.box.count >= seen[-1][1] > seen[0][1]
