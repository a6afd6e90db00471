"""The shortcuts that make lowerings quick to expand give the same IR as the long way."""

import ast
import importlib
import inspect
import pkgutil
import re
from unittest import mock

import pytest

from pijit.codegen.exits import Exits
from pijit.codegen.native import language, lowering, templates
from pijit.codegen.native.function import Module, Value
from pijit.codegen.native.table import Table
from pijit.codegen.native.units import UnitEmitter
from tests.harness import assert_ran, compiled, load
from tests.modes import needs_llvmlite

MANY_ALIKE = """
class Point:
    def __init__(self, x, y):
        self.x, self.y = x, y

def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)

def run(n):
    points, names, total = [Point(i, i / 2) for i in range(n)], {}, 0
    for point in points:
        point.x += fib(3) + (point.x * 7 if point.x % 3 else -point.x // 5)
        point.y = point.y * 0.0 + point.y * -0.0 + point.x
        names[str(point.x)] = names.get("a", 0) + len(str(point.x) + "b")
        total += point.x if point.x & 1 else point.y
    return total, names
"""


def renumbered(text):
    names = {}
    return re.sub(r"\bv\d+(\.\d+)?", lambda name: f"v{names.setdefault(name[0], len(names))}", text)


def text_of(program, uses_before_recording):
    module, exits, table = Module(), Exits(program), Table(program)
    with mock.patch.object(templates, "_USES_BEFORE_RECORDING", uses_before_recording):
        for graph in program.units:
            UnitEmitter(module, program, graph, exits, table).emit()
    return list(map(renumbered, module.parts))


@needs_llvmlite
def test_templates_give_the_ir_of_expansions():
    from pijit.codegen.native import generating

    generate, write, compared = generating.generate, templates._Template.write, []

    def compare_and_generate(program, *rest):
        with mock.patch.object(templates._Template, "write", autospec=True, side_effect=write) as written:
            compared.append((text_of(program, 0) == text_of(program, 1 << 30), written.call_count))
        return generate(program, *rest)

    module = compiled("O1", MANY_ALIKE)
    with mock.patch.object(generating, "generate", compare_and_generate):
        assert module.run(30) == load(MANY_ALIKE).run(30)
    assert_ran(module.run, "O1")
    assert all(is_same for is_same, _ in compared)
    assert sum(count for _, count in compared) > 100


def described(*args):
    key = []
    templates._describe(args, key, [])
    return key


def test_constants_that_are_merely_equal_have_templates_of_their_own():
    alike = [0, False, 0.0, -0.0, (0,), (False,), ((0,),), "i64", Value("i64", "0"), Value("i64", "0", expected=False)]
    assert len({tuple(described(each)) for each in alike}) == len(alike)
    assert described(Value("i64", "%a"), 8) == described(Value("i64", "%b"), 8)


def test_each_lowering_is_parsed_from_its_own_lines():
    pytest.importorskip("numpy")
    count = 0
    for found in pkgutil.walk_packages(lowering.__path__, f"{lowering.__name__}."):
        module = importlib.import_module(found.name)
        for tree in ast.parse(inspect.getsource(module)).body:
            if isinstance(tree, ast.FunctionDef) and inspect.isfunction(function := getattr(module, tree.name)):
                tree.decorator_list, count = [], count + 1
                assert ast.dump(language.definition_of(function)) == ast.dump(tree)
    assert count > 500
