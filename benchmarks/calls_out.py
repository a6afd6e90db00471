"""What a call out costs beyond the same call in CPython: `python -m benchmarks.calls_out`.

A loop is timed with the call and without it, both plainly and compiled. The four take turns, and each figure comes from
the least CPU time of any turn.
"""

import argparse
import time

import pijit

_PASSES, _TURNS, _WARM_UP_TURNS = 20_000, 40, 40

# The callees have no rule. Each frame holds objects and machine numbers, which a look at it would have to show.
_CALLS = {"C function": "sys.getswitchinterval()", "C method": "lock.locked()"}
_LOOP = """
import sys, threading

def third(lock, number):
    {call}
    return number + 1

def second(lock, number):
    return third(lock, number)

def run(passes, lock=threading.Lock()):
    total, scale = 0, 0.5
    for number in range(passes):
        {step}
        scale *= -1.0
    return total, scale
"""
_STEPS = {1: "{call}; total ^= number + 1", 3: "total ^= second(lock, number)"}


def _load(call, depth):
    namespace = {"__name__": "loop"}
    exec(_LOOP.format(call=call, step=_STEPS[depth].format(call=call)), namespace)
    return namespace["run"]


def _nanoseconds(loop):
    started = time.process_time()
    loop(_PASSES)
    return (time.process_time() - started) / _PASSES * 1e9


def measure(call, depth):
    """Return the nanoseconds that the call adds to a pass of the plain loop, and to one of the compiled loop."""
    plain = [_load(text, depth) for text in (call, "pass")]
    compiled = [pijit.compile(_load(text, depth), force=True) for text in (call, "pass")]
    for _ in range(_WARM_UP_TURNS):
        assert all(loop(_PASSES) == plain[1](_PASSES) for loop in compiled)
    assert "calls out" in str(pijit.explain(compiled[0])) and pijit.stats(compiled[0]).native_runs
    turns = [[_nanoseconds(loop) for loop in (*plain, *compiled)] for _ in range(_TURNS)]
    plain_with, plain_without, compiled_with, compiled_without = map(min, zip(*turns))
    return plain_with - plain_without, compiled_with - compiled_without


def main():
    argparse.ArgumentParser(prog="python -m benchmarks.calls_out", description=__doc__).parse_args()
    for name, call in _CALLS.items():
        for depth in _STEPS:
            before, after = measure(call, depth)
            print(f"{name:12} {depth} deep   plain {before:4.0f} ns   O1 {after:4.0f} ns   {after - before:+4.0f} ns")


if __name__ == "__main__":
    main()
