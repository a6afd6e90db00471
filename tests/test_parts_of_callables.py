"""The parts of cells and of bound methods are read without a call out."""

from types import CellType

import pytest

import pijit
from tests.modes import MODES, each_mode


class Counter:
    def step(self):
        return 1


@each_mode("evaluator", "O1")
def test_the_parts_of_cells_and_methods(mode):
    def read(cell, counter):
        total = 0
        for _ in range(5):
            method = counter.step
            total += cell.cell_contents + (method.__func__ is Counter.step) + (method.__self__ is counter)
        return total

    compiled, cell = pijit.compile(read, **MODES[mode]), CellType(3)
    assert [compiled(cell, Counter()) for _ in range(2)] == [25, 25]
    assert pijit.stats(compiled).compiled_runs and "calls out" not in str(pijit.explain(compiled))
    del cell.cell_contents
    with pytest.raises(ValueError, match="Cell is empty"):
        compiled(cell, Counter())
