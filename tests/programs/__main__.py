"""Compare many generated programs plain and compiled, or show or shrink one."""

import argparse
import contextlib
import os
import sys
import tempfile

from tests.modes import MODES
from tests.programs.generator import (
    SIZES,
    generate,
    generate_suspending,
    generate_with_calls_out,
    generate_with_deferred_writes,
    generate_with_hazard,
)
from tests.programs.hazards import HAZARDS
from tests.programs.shrink import shrink
from tests.programs.worker import Reloading, Worker

_PROGRESS_EVERY = 500


def run_many(worker, seeds, make, levels):
    failed = []
    compiled = native = called_out = stored = 0
    for done, seed in enumerate(seeds, 1):
        outcome = worker.check(make(seed), levels)
        compiled += outcome.ran_compiled
        native += outcome.ran_native
        called_out += outcome.called_out
        stored += outcome.was_stored
        if outcome.failure:
            failed.append(seed)
            print(f"seed {seed}: {outcome}", flush=True)
        if done % _PROGRESS_EVERY == 0 or done == len(seeds):
            shares = f"{compiled / done:.0%} ran compiled code, {native / done:.0%} native code"
            shares += f", {called_out / done:.0%} were seen to call out" * bool(called_out)
            shares += f", {stored / done:.0%} ran stored code" * bool(stored)
            print(f"{done - len(failed)} of {done} programs exact; {shares}", flush=True)
    if failed:
        print("failing seeds:", *failed)
    return int(bool(failed))


def shrink_one(worker, seed, make, levels):
    program = make(seed)
    original = worker.check(program, levels)
    if not original.failure:
        print(f"seed {seed} does not fail")
        return 1
    levels = [] if original.level == "plain" else [original.level]

    def still_fails(candidate):
        outcome = worker.check(candidate, levels)
        return (outcome.failure, outcome.level) == (original.failure, original.level)

    program = shrink(program, still_fails)
    print(f"{program}\n\n{worker.check(program, levels)}")
    return 0


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.programs", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--start", type=int, default=0, metavar="SEED", help="the first seed")
    parser.add_argument("--levels", nargs="+", choices=MODES, default=["evaluator", "O0", "O1"])
    parser.add_argument("--size", choices=SIZES, default="large")
    parser.add_argument("--hazard", choices=HAZARDS, help="what every program is to meet")
    parser.add_argument("--calls-out", action="store_true", help="every program has operations without a rule")
    parser.add_argument("--deferred-writes", action="store_true", help="every program exits after each write of a loop")
    parser.add_argument("--suspending", action="store_true", help="every main loop yields or awaits")
    parser.add_argument("--reload", action="store_true", help="store each program, and run it again in another process")
    parser.add_argument("--compilations", type=int, default=6, help="the most at one entry point")
    parser.add_argument("--optimised", action="store_true", help="optimise native code at once, and not only draft it")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one program at one level")
    parser.add_argument("--show", type=int, metavar="SEED", help="print this program")
    parser.add_argument("--shrink", type=int, metavar="SEED", help="print the least of this program that still fails")
    args = parser.parse_args()

    def make(seed):
        if args.deferred_writes:
            return generate_with_deferred_writes(seed)
        if args.suspending:
            return generate_suspending(seed, args.size)
        if args.calls_out:
            return generate_with_calls_out(seed, args.size)
        return generate_with_hazard(seed, args.hazard) if args.hazard else generate(seed, args.size)

    is_untouched = bool(args.hazard) and HAZARDS[args.hazard].meets_first_import
    settings = args.timeout, args.compilations, args.optimised, is_untouched
    if args.show is not None:
        print(make(args.show))
        return 0
    with (
        tempfile.TemporaryDirectory() as cache,
        contextlib.closing((Reloading if args.reload else Worker)(*settings)) as worker,
    ):
        os.environ["PIJIT_CACHE_DIR"] = cache
        # On a machine with many cores, the buffers of OpenBLAS's threads alone would pass the memory limit.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if args.shrink is not None:
            return shrink_one(worker, args.shrink, make, args.levels)
        return run_many(worker, range(args.start, args.start + args.count), make, args.levels)


if __name__ == "__main__":
    sys.exit(main())
