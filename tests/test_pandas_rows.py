"""A function of a pandas row runs in a region, but for the search of each label."""

from unittest import mock

import pytest

import pijit
from pijit.engine import compiler
from pijit.graph import ops
from tests.harness import assert_same, compiled, load, outcome
from tests.modes import each_mode, needs_llvmlite, users_policy

pd = pytest.importorskip("pandas")

SOURCE = "def run(row): return row['price'] * 2"


def table(columns=("price", "count"), rows=300):
    return pd.DataFrame([[0.5 * n, n] for n in range(rows)], columns=[*columns])


@needs_llvmlite
def test_rows():
    plain, run = load(SOURCE).run, pijit.compile(load(SOURCE).run, compile_with_try=False, perf_statistics=False)
    with users_policy() as has_run, mock.patch.object(compiler, "generate", wraps=compiler.generate) as generate:
        assert table().apply(run, axis=1).equals(table().apply(plain, axis=1)) and has_run()
        own = [call.args[1].program for call in generate.call_args_list if call.args[1].program.units[0].name == "run"]
        calls = [node for unit in own[-1].units for node in unit.nodes() if node.op is ops.CALL_OUT]
        assert "get_loc" in {node.place.listing.code.co_name for node in calls}
        assert {node.place.listing.code.co_name for node in calls}.isdisjoint({"run", "__getitem__", "_values"})
        for columns in (("count", "price"), ("price", "price"), ("cost", "count")):
            assert_same(*(outcome(lambda f=f: repr(f(table(columns, 2).iloc[1]))) for f in (plain, run)))  # noqa: B023


@each_mode("evaluator", "O0", "O1")
def test_a_property_that_fails_gives_way_to_getattr(mode):
    source = """
    import sys
    class Thing:
        @property
        def size(self): return 10 // self.parts[0]
        def __getattr__(self, name):
            if name == "parts" or self.is_strict: raise AttributeError(name)
            return name, sys.exc_info()[0]
    def make(parts, is_strict):
        thing = Thing()
        thing.is_strict = is_strict
        if parts is not None: thing.parts = parts
        return thing
    def run(thing): return thing.size
    """
    plain, module = load(source), compiled(mode, source)
    for given in [([2], False), *[(None, False), (None, True), ([0], False), ([3], True)] * 4]:
        assert_same(*(outcome(lambda each=each: each.run(each.make(*given))) for each in (plain, module)))  # noqa: B023
    assert mode == "O0" or pijit.stats(module.run).compilations
