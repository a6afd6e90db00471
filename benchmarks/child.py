"""Measure one cell of the table, and write it to a file as JSON. PyPy runs this too, so it keeps to Python 3.9."""

import contextlib
import faulthandler
import hashlib
import json
import resource
import sys
from pathlib import Path

from benchmarks.peers import Refused
from benchmarks.pyperformance_suite import Benchmark
from benchmarks.timing import best_times, warm_up
from benchmarks.workload_suite import Workload
from tests.heap import first_difference


def measure(make_subject, column, warm_up_seconds):
    contender = make_subject(column)
    try:
        first, seen_first = contender.first_call()
    except Refused:
        return {"problem": "refused"}
    warm_up(contender.run, _compile_clock(column), contender.least_warm_up_seconds, warm_up_seconds - first)
    if column in ("plain", "pypy"):
        (steady,) = best_times(contender.run)
        return {"first": first, "steady": steady, "digest": _digest(contender.observe())}

    plain = make_subject("plain")
    steady, plain_steady = best_times(contender.run, plain.run)
    want = plain.observe()
    difference = first_difference(want, contender.observe())
    if difference is None and seen_first is not None:
        difference = first_difference(want, seen_first)
    return {"first": first, "steady": steady, "plain": plain_steady, "difference": difference}


def _compile_clock(column):
    if not column.startswith("O"):
        return lambda: 0
    import pijit

    return lambda: pijit.stats().compile_seconds


def _digest(description):
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


def main(suite, name, column, memory_limit, warm_up_seconds, pyperformance_folder, report):
    with contextlib.suppress(ValueError):  # a lower limit is in force already
        resource.setrlimit(resource.RLIMIT_AS, (int(memory_limit), int(memory_limit)))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()

    def make_subject(column):
        if suite == "pyperformance":
            return Benchmark(pyperformance_folder, name, column)
        return Workload(suite, name, column)

    Path(report).write_text(json.dumps(measure(make_subject, column, float(warm_up_seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
