"""Writes the functions that `test_old_pickles.py` loads, as the pijit on the path pickles them with cloudpickle.

Run it with each Python, in a checkout of the release: `PYTHONPATH=. python this/make.py`.
"""

import gzip
import pickle
import sys
from pathlib import Path
from types import ModuleType

import cloudpickle

import pijit

SOURCE = """
def squares(n):
    total = 0
    for i in range(n):
        total += i * i
    return total
def scaled_by(scale):
    def scaled(n):
        return sum([scale * i * i for i in range(n)]) // scale
    return scaled
def with_closure(n):
    return scaled_by(3)(n)
def formula(n):
    return (n - 1) * n * (2 * n - 1) // 6 + ZERO
""".replace("ZERO", " + ".join(f"n * {k} - n * {k}" for k in range(10)))


def fresh():
    namespace = {"__name__": "sample"}
    exec(compile(SOURCE, "<sample>", "exec"), namespace)
    return namespace


def hooked(name, **options):
    """The module is taken out again, so that its functions are pickled by value."""
    sys.modules[name] = module = ModuleType(name)
    exec(compile(SOURCE, "<sample>", "exec"), vars(module))
    pijit.install_import_hook(name, **options)
    return vars(sys.modules.pop(name))


def main():
    """Each function gives the sum of the squares below its argument."""
    functions = {
        "compiled": pijit.compile(fresh()["squares"]),
        "forced": pijit.compile(fresh()["squares"], force=True, jit_level="O0"),
        "with options": pijit.compile(fresh()["squares"], max_inline_depth=3, pijit_forbidden=[pijit.Cell, len]),
        "closure": pijit.compile(fresh()["scaled_by"](3)),
        "timed": pijit.compile(fresh()["formula"], perf_statistics_count=10**6, perf_statistics_scale_10000x=10**9),
        "hooked": hooked("first")["squares"],
        "hooked, with inner code": hooked("second", force=True)["with_closure"],
    }
    pickles = {}
    for name, function in functions.items():
        pickles[f"{name}, cold"] = cloudpickle.dumps(function)
        assert {function(10) for _ in range(50)} == {285}
        pickles[f"{name}, warm"] = cloudpickle.dumps(function)
    target = Path(__file__).with_name(f"{sys.implementation.cache_tag}.pickle.gz")
    target.write_bytes(gzip.compress(pickle.dumps(pickles), mtime=0))


if __name__ == "__main__":
    main()
