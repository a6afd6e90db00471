"""Capture makes one graph, and a later pass adapts it for bytecode."""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import pijit
from pijit.codegen.bytecode import adapting
from pijit.engine import compiler
from pijit.graph import ops
from pijit.graph.nodes import Leave
from pijit.graph.printer import format_graph
from tests.harness import assert_ran, assert_same, compiled, load, outcome

POINT = "import numpy as np\nclass Point:\n    scale = 2\n    def __init__(self): self.x = 1\n"


def adapted(source, make_arguments):
    """The operations of `run` as capture first made them, and as bytecode gets them; and why the region ends."""
    seen, adapt = [], adapting.adapt

    def watch(program):
        before = {node.op.name for node in program.units[0].nodes()}
        ends = adapt(program)
        seen.append((before, None if ends else program.units[0]))
        return ends

    plain, fast = load(POINT, source), compiled("O0", POINT, source, test_graph_ir=True)
    with mock.patch.object(adapting, "adapt", watch):
        assert_same(outcome(plain.run, *make_arguments(plain)), outcome(fast.run, *make_arguments(fast)))
    assert_ran(fast.run, "O0")
    graph = next(graph for _, graph in seen if graph)
    ends = [str(block.end.reason) for block in graph.blocks if isinstance(block.end, Leave)]
    return seen[0][0], {node.op.name for node in graph.nodes()}, ends


def grid(module):
    return (np.arange(24.0).reshape(4, 6),)


@pytest.mark.parametrize(
    ("body", "arguments", "captured", "instead"),
    [
        ("return a.x", lambda m: (m.Point(),), "instance.values", "field.get"),
        ("return a.scale", lambda m: (m.Point(),), "unshadowed.note", "attribute.is_inherited"),
        ("a.x = 2.5", lambda m: (m.Point(),), "field.set_number", "inert.guard"),
        ("a[0] = 7", lambda m: ([[]],), "list.set_number", "inert.guard"),
        ("return a[1, 2]", grid, "buffer.load", "item.get"),
        ("return a.T[-1, 1]", grid, "array.data", "item.get"),
        ("return a[1:, ::-2][2][1]", grid, "slice.start", "array.view"),
        ("return a[1:].T[:, None] * 2", grid, "buffer.window", "array.transpose"),
        ("a[::2, 1] += 1", grid, "buffer.window", "array.view"),
        ("a[1, ::2] = np.array([1.0, 2.0, 3.0]) * a[0, 1]", grid, "buffer.store", "item.set_surely"),
        ("return np.roll(a[1:], 2, 1) + 1", grid, "buffer.window", "array.call"),
        ("return f'{a}{a}'", lambda m: (5,), "str.concatenate", "call.constant"),
    ],
)
def test_what_only_native_code_does_is_rewritten(body, arguments, captured, instead):
    before, after, ends = adapted(f"def run(a): {body}", arguments)
    assert captured in before - after
    assert instead in after
    assert ends == []


@pytest.mark.parametrize("body", ["row = a[4]; return 1", "a[-5][0] = 1.0", "row = a[9]; a[0, 0] = 7.0; row[0] = 1.0"])
def test_the_index_of_a_view_is_tested_where_the_view_is_made(body):
    source = f"def run(a, n):\n    if n: return 0\n    {body}"
    plain, fast = load(source), compiled("O0", source)
    for n in (1, 0, 0):
        assert_same(outcome(plain.run, *grid(plain), n), outcome(fast.run, *grid(fast), n))
    assert_ran(fast.run, "O0")


@pytest.mark.parametrize(
    ("body", "refused"),
    [("return a[1] + 1", "dict.probe"), ("return max(a)", "iterator.next")],
    ids=["plain", "stand-in"],
)
def test_the_region_ends_at_an_instruction_without_a_good_form(body, refused):
    before, after, ends = adapted(f"def run(a): {body}", lambda m: ({1: 2},))
    assert refused in before - after
    assert ends == [f"{refused} without native code is not compiled"]
    assert "call.read" not in after, "nothing of the instruction is left"


def test_bytecode_starts_from_the_graph_that_native_code_gets():
    source = "def run(p, xs, a):\n    for i in range(len(xs)):\n        p.x = xs[i] = (p.x * 31 + int(a[1, i])) % 97"
    texts = []

    def first_graph(mode):
        def note(*arguments):
            program = capture(*arguments)
            texts.append(format_graph(program.units[0]))
            return program

        capture, module = compiler.capture, compiled(mode, POINT, source)
        texts.clear()
        with mock.patch.object(compiler, "capture", note):
            module.run(module.Point(), [0, 0], *grid(module))
        return texts[0]

    assert first_graph("O0") == first_graph("evaluator")


def test_capture_hears_little_of_the_back_end():
    sources = "".join(path.read_text() for path in (Path(pijit.__file__).parent / "capture").rglob("*.py"))
    assert not re.search(r"\.native\b|is_for_bytecode|_in_bytecode", sources)
    asked = re.findall(r"\.avoids\(\w+\.(\w+)\)", sources)
    of_arrays = ["DENSE", "DRAW_ARRAY", "FLAT_STEP", "LOOP", "PACK", "PACK", "SCATTER", "STORE", "UNDERFLOWING"]
    assert sorted(asked) == sorted(["CALL_UNIT", "INSTANCE_DICT", "LOOKUP_FIND", "LOOKUP_GUARD", *of_arrays])
    slow = {name for name, op in ops.OPS.items() if op.slow_in_bytecode and not name.startswith("lookup.")}
    arrays = {
        f"array.{name}" for name in ("pack", "store", "draw_array", "shuffle", "loop", "apart", "gather", "scatter")
    }
    assert slow == {"unit.call", "call_out", "instance.dict", "flat.step", "size.dense", "scalar.underflowing", *arrays}
