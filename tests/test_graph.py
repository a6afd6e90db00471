"""The printer, the checker and the passes, on graphs captured from real functions."""

import re
from unittest import mock

import pytest

import pijit
from pijit.codegen.meanings import meaning_of
from pijit.engine import compiler
from pijit.graph import array_ops, kinds, ops
from pijit.graph.checker import BrokenGraph, check_graph
from pijit.graph.flow import Flow
from pijit.graph.nodes import Jump, ValueNode
from pijit.graph.printer import describe, format_graph
from pijit.limits import Limit, TooLarge
from pijit.passes.cleanup import merge_blocks, remove_unused
from pijit.passes.hoisting import hoist_invariants
from pijit.passes.ownership import owned_values
from tests.harness import SQUARES, compiled, load

FILL = """
def run(xs, n):
    for i in range(n):
        xs[i] = xs[i] + 1
        xs.append(i * i)
"""


def capture(source, *args):
    """The graph of `run` as native code would get it, before any pass."""
    graphs = []

    def stop(graph, *_):
        graphs.append(graph)
        raise TooLarge(Limit.GRAPH.fallback)

    with mock.patch.object(compiler, "optimise", stop), mock.patch.object(compiler, "is_native", return_value=True):
        compiled("O1", source).run(*args)
    (graph,) = graphs
    check_graph(graph)
    return graph


def after(run, graph):
    run(graph)
    check_graph(graph)
    return graph


def named(name, graph):
    return [node for node in graph.nodes() if node.op.name == name]


def in_loops(graph):
    return {node.op.name for loop in Flow(graph).loops() for block in loop.blocks for node in block.nodes}


def point():
    return load("class Point:\n    def __init__(self): self.x, self.y = 1, 2").Point()


@pytest.mark.parametrize("op", ops.OPS.values(), ids=str)
def test_every_operation_has_a_meaning(op):
    """The evaluator itself gives the structural ones theirs."""
    if op not in (ops.CONST, ops.PARAM, ops.CHECKPOINT, ops.CALL_UNIT, ops.CALL_OUT):
        assert callable(meaning_of(op))


def test_a_row_without_a_meaning_is_noticed():
    assert array_ops.KERNEL in ops.OPS.values()
    with pytest.raises(LookupError, match="has no meaning"):
        meaning_of(ops.Op("list.unheard_of"))


@pytest.mark.parametrize("formula", ["a + b", "a * b", "-a - b - b", "a << 2", "a ** 2"])
def test_integers_overflow_in_the_evaluator(formula):
    source = f"def run(a, b): return {formula}"
    plain, run = load(source).run, compiled("evaluator", source).run
    assert run(3, 4) == plain(3, 4)
    assert pijit.stats(run).compiled_runs == 1
    assert run(2**62, 2**62) == plain(2**62, 2**62)
    assert pijit.stats(run).compiled_runs == 1, "it should have exited"


def test_printer():
    graph = capture(SQUARES, 10)
    text = format_graph(graph)
    assert text == format_graph(capture(SQUARES, 10))
    assert text.startswith("unit run\nb0(v0: any):\n")
    for line in r"v\d+: int = int\.mul (v\d+), \1", r"branch v\d+, b\d+, b\d+", r"jump b\d+\(.*\)", r"return v\d+":
        assert re.search(f"^    {line}$", text, re.MULTILINE), text
    assert len(re.findall(r"^b\d+\(", text, re.MULTILINE)) == len(graph.blocks)


def test_printer_shows_effects_and_inlined_frames():
    text = format_graph(capture("def add(xs): xs.append(1); xs.append(2)\ndef run(xs): add(xs); locals()", []))
    assert "# ListAppend" in text
    assert re.search(r"checkpoint run@\d+ > add@\d+", text)
    assert "leave the call of locals is not compiled" in text


def test_constants_are_described_briefly():
    assert [describe(value) for value in (-0.0, None, 10**5000, len, [])] == [
        "-0.0",
        "None",
        "a big int",
        "len",
        "list",
    ]
    assert len(describe("long" * 100)) <= 40


def home(graph, node):
    return next(block for block in graph.blocks if node in block.nodes)


def back_edge(graph):
    return Flow(graph).loops()[0].latches[0].end


def use_before_definition(graph):
    named("int.add", graph)[0].args = (named("int.mul", graph)[0],) * 2


def define_twice(graph):
    node = named("int.mul", graph)[0]
    home(graph, node).nodes.append(node)


def drop_terminator(graph):
    next(block for block in graph.blocks if not block.successors).end = None


def drop_checkpoints_after_a_write(graph):
    write = next(node for node in graph.nodes() if node.op.writes)
    nodes = home(graph, write).nodes
    start = nodes.index(write)
    nodes[start:] = [node for node in nodes[start:] if node.op is not ops.CHECKPOINT]


def exit_to_the_start(graph):
    named("int.mul", graph)[0].checkpoint = named("checkpoint", graph)[0]


def drop_an_argument(graph):
    back_edge(graph).args = back_edge(graph).args[1:]


def guard_on_a_class(graph):
    named("kind.guard", graph)[0].attr = int


def give_a_sum_an_attribute(graph):
    named("int.add", graph)[0].attr = 0


def pass_floats(graph):
    back_edge(graph).args = (ValueNode(ops.CONST, (), 0.5, kinds.FLOAT),) * len(back_edge(graph).args)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (use_before_definition, "does not dominate it"),
        (define_twice, "is defined twice"),
        (drop_terminator, "no terminator"),
        (drop_checkpoints_after_a_write, "no checkpoint covers"),
        (exit_to_the_start, "stale checkpoint"),
        (drop_an_argument, "wrong number of values"),
        (guard_on_a_class, "the attribute of kind.guard is no"),
        (give_a_sum_an_attribute, "the attribute of int.add is no"),
        (pass_floats, "a float is passed as"),
    ],
)
def test_checker_rejects(spoil, problem):
    graph = after(merge_blocks, capture(FILL, [1], 3))
    spoil(graph)
    with pytest.raises(BrokenGraph, match=problem):
        check_graph(graph)


def test_merging_joins_straight_lines_but_not_joins():
    graph = capture(SQUARES, 10)
    first = graph.blocks[0]
    rest = type(first)()
    rest.nodes, rest.end = first.nodes[1:], first.end
    first.nodes, first.end = first.nodes[:1], Jump(rest)
    graph.blocks.insert(1, rest)
    nodes, work = set(graph.nodes()), sum(block.work for block in graph.blocks)
    header = Flow(graph).loops()[0].header
    after(merge_blocks, graph)
    assert rest not in graph.blocks
    assert header in graph.blocks
    assert (set(graph.nodes()), sum(block.work for block in graph.blocks)) == (nodes, work)


@pytest.mark.parametrize(
    ("statement", "name", "stays"),
    [
        ("x * x", "float.mul", False),
        ("len(xs)", "list.length", False),
        ("xs.append(x * x)", "float.mul", True),
        ("xs.append(x)", "list.append", True),
        ("x / x", "float.truediv", True),
        ("xs[3]", "list.get", True),
    ],
)
def test_removing_unused_values(statement, name, stays):
    graph = capture(f"def run(x, xs): {statement}", 1.5, [1, 2, 3, 4])
    assert named(name, graph)
    assert bool(named(name, after(remove_unused, graph))) == stays


@pytest.mark.parametrize(
    ("statement", "name", "stays"),
    [
        ("total += k * k", "int.mul", False),
        ("total += i * k", "int.mul", True),
        ("if i > 5: total += 10 // k", "int.floordiv", True),
        ("total += len(xs)", "list.length", False),
        ("total += len(xs); xs.append(i)", "list.length", True),
        ("total += xs[0]", "list.get", False),
        ("total += xs[0]; xs[i] = i", "list.get", True),
        ("total += p.x; p.y = i", "field.get", False),
        ("total += p.x; q.x = i", "field.get", True),
        ("xs.append([k])", "list.new", True),
    ],
)
def test_hoisting(statement, name, stays):
    source = f"def run(n, k, xs, p, q):\n total = 0\n for i in range(n):\n  {statement}\n return total"
    p = point()
    graph = after(merge_blocks, capture(source, 3, 2, [1, 2, 3], p, type(p)()))
    assert named(name, graph)
    assert (name in in_loops(after(hoist_invariants, graph))) == stays


@pytest.mark.parametrize(
    ("body", "name", "count"),
    [
        ("k = 6; return k * 7", "int.mul", 0),
        ("return xs[0] * 7", "int.mul", 1),
        ("return xs[0] + xs[0]", "list.get", 1),
        ("a = xs[0]; ys[0] = 5; return a + xs[0]", "list.get", 2),
        ("pair = [xs, ys]; return pair[0]", "list.new", 0),
        ("pair = [xs, ys]; xs.append(pair)", "list.new", 1),
    ],
)
def test_folding_load_reuse_and_escape_analysis(body, name, count):
    assert len(named(name, capture(f"def run(xs, ys): {body}", [1], [2]))) == count


@pytest.mark.parametrize(("between", "is_owned"), [("pass", False), ("xs[0] = None", True)])
def test_a_loaded_object_is_owned_only_if_it_might_be_freed(between, is_owned):
    graph = capture(f"def run(xs): row = xs[0]; {between}; return row[0] + 1", [[1]])
    assert (named("list.get", graph)[0] in owned_values(graph)) == is_owned
