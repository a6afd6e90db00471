"""What `O0` gains on functions without loops, under the users' policy: `python -m benchmarks.short_calls [name ...]`.

One call is too short to time, so plain code makes many. The plain and the compiled function take turns, and each figure
is the least CPU time of a call in any turn.
"""

import argparse
import time
from pathlib import Path

import pijit
from benchmarks import workload_suite
from benchmarks.loading import load_copy

_CALLS, _TURNS, _WARM_UP_SECONDS = 10_000, 15, 0.5
_PATH = Path(__file__).parent / "workloads" / "straight.py"


def _caller(function, arguments):
    """Make a function that times calls from a site of its own, with no starred arguments."""
    names = ", ".join(f"a{n}" for n in range(len(arguments)))
    namespace = {}
    exec(f"def repeat(function, {names}):\n for _ in range({_CALLS}): function({names})", namespace)

    def seconds():
        started = time.process_time()
        namespace["repeat"](function, *arguments)
        return time.process_time() - started

    return seconds


def measure(name):
    """Return the nanoseconds of a plain call and of a compiled one, and whether anything is compiled."""
    plain, fast = (load_copy(_PATH, f"{column}_{name}") for column in ("plain", "O0"))
    function = pijit.compile(getattr(fast, name), jit_level="O0")
    plain_arguments, arguments = (getattr(module, f"{name}_args")() for module in (plain, fast))
    callers = _caller(getattr(plain, name), plain_arguments), _caller(function, arguments)
    spent = 0.0
    while spent < _WARM_UP_SECONDS:
        spent += callers[1]()
    assert function(*arguments) == getattr(plain, name)(*plain_arguments)
    turns = [[seconds() for seconds in callers] for _ in range(_TURNS)]
    before, after = (min(column) / _CALLS * 1e9 for column in zip(*turns))
    return before, after, bool(pijit.stats(function).entries)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=workload_suite.names("straight"))
    for name in parser.parse_args().names:
        before, after, is_compiled = measure(name)
        remark = "" if is_compiled else "  left plain"
        print(f"{name:12} plain {before:6.0f} ns   O0 {after:6.0f} ns   {before / after:.2f}x{remark}")


if __name__ == "__main__":
    main()
