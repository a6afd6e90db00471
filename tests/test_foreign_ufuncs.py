"""The ufuncs of other libraries on single numbers and small arrays: their loops are called without NumPy's search."""

import pytest

import pijit
from pijit.engine import numpy_support
from tests.harness import assert_ran, assert_same, compiled, load, outcome
from tests.modes import each_mode

pytest.importorskip("scipy")

SOURCE = """
import warnings
import numpy as np
from scipy import special
VALUES = np.array([2.5, 0.0, -1.0, 1e308, np.inf, 1e-310, 3.0, np.nan])
def run(n):
    found = []
    for i in range(n):
        x = VALUES[i]
        found.append((special.gammaln(x), special.gamma(i), special.beta(x, i / 2), special.xlog1py(i, x)))
        found.append((special.eval_legendre(i, x), special.inv_boxcox(x, 0.0), special.erf(np.float32(i))))
        grid = VALUES.reshape(2, 4)
        found.append((special.gammaln(VALUES), special.beta(grid, i), special.xlogy(grid, grid.copy(order="F"))))
        found.append((special.xlogy(grid, VALUES[:4]), special.ndtr(VALUES[i:]), special.expit(np.ones(501) * x)))
    return found
def reported(numpy_mode, scipy_mode):
    with warnings.catch_warnings(record=True) as caught, np.errstate(all=numpy_mode), special.errstate(all=scipy_mode):
        warnings.simplefilter("always")
        return run(len(VALUES)), [(str(each.message), each.filename, each.lineno) for each in caught]
"""


@each_mode("evaluator", "O1")
def test_results_warnings_and_errors_are_the_same(mode, monkeypatch):
    plain, module = load(SOURCE), compiled(mode, SOURCE)
    numpy_support.load()
    from pijit.capture.numpy import foreign

    quickened, call_of_loop = set(), foreign.call_of_loop

    def noting(cx, ufunc, args):
        if given := call_of_loop(cx, ufunc, args):
            quickened.add(ufunc.__name__)
        return given

    monkeypatch.setattr(foreign, "call_of_loop", noting)
    for modes in [("ignore", "ignore")] * 2 + [("warn", "warn"), ("raise", "ignore"), ("ignore", "raise")]:
        want, got = (outcome(each.reported, *modes) for each in (plain, module))
        assert_same(want, got)
    assert_ran(module.run, mode)
    assert quickened == {"gammaln", "gamma", "beta", "xlog1py", "inv_boxcox", "xlogy", "ndtr", "expit"}, str(
        pijit.explain(module.run)
    )
