"""Time the programs of `benchmarks/programs` in steady state, hooked as the command hooks them, with an empty store.

A program's main part is repeated in one process until compiling has stopped. It then takes turns with a plain process,
and the best CPU times are compared. The native share is a report's, of the time that is not spent in calls of C.
"""

import argparse
import ast
import contextlib
import io
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType

from benchmarks import pyperf_scripts

_FOLDER = Path(__file__).resolve().parent / "programs"
_QUIET_RUNS, _QUIET_SECONDS = 3, 3
_TURNS, _TURN_SECONDS = 3, 0.1


def _hook(path):
    from pijit import options
    from pijit.frontends.selection import Selection

    return Selection(str(path.parent), [], [], options.resolve({})).install()


def load(path, is_hooked):
    """Run the program's definitions. Return a function that runs the rest, and gives its output and CPU time."""
    tree, sys.argv = ast.parse(path.read_text()), [str(path)]
    work = pyperf_scripts.stand_in_for_pyperf(path) if path.name == "run_benchmark.py" else None
    has_main = isinstance(tree.body[-1], ast.If) and "__name__" in ast.dump(tree.body[-1].test)
    last = len(tree.body) if work is not None else -1 if has_main else 0
    definitions, main = (compile(ast.Module(body, []), path, "exec") for body in (tree.body[:last], tree.body[last:]))
    if is_hooked:
        definitions, main = map(_hook(path).arm_code, (definitions, main))
    sys.modules["__harness__"], sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    namespace = vars(sys.modules["__main__"])
    namespace["__file__"] = str(path)
    exec(definitions, namespace)

    def run():
        with contextlib.redirect_stdout(io.StringIO()) as output:
            started = time.process_time()
            exec(main, namespace)
            for piece in work or ():
                piece()
            return output.getvalue(), time.process_time() - started

    return run


def warm_up(run, most_seconds):
    """Return the seconds of compiling. The hook waits the longer the more it has spent, and so does this."""
    import pijit
    from pijit.engine.machine import MACHINE

    quiet, compiled, since = 0, 0.0, 0.0
    while quiet < _QUIET_RUNS or time.process_time() < since + _QUIET_SECONDS + compiled:
        run()
        before, compiled = compiled, pijit.stats().compile_seconds
        is_quiet = compiled == before and not MACHINE.budget.is_busy
        quiet, since = (quiet + 1, since) if is_quiet else (0, time.process_time())
        if time.process_time() > most_seconds:
            break
    return compiled


def _turn(run):
    runs = [run()]
    while sum(seconds for _, seconds in runs) < _TURN_SECONDS:
        runs.append(run())
    return runs[0][0], statistics.mean(seconds for _, seconds in runs)


def _native_share(run):
    from pijit.report import NATIVE, OWN, PLAIN
    from pijit.report.watcher import Watcher

    watcher = Watcher()
    _turn(run)
    _, sights, rows = watcher.stop()
    modes = [sights[number].mode for *_, number in rows]
    return modes.count(NATIVE) / max(1, sum(map(modes.count, (NATIVE, PLAIN, OWN))))


def _serve(pipe, path, most_seconds, store):
    os.environ["PIJIT_CACHE_DIR"] = store
    try:
        run = load(path, is_hooked=bool(most_seconds))
        pipe.send(warm_up(run, most_seconds) if most_seconds else run())
    except (Exception, SystemExit) as error:
        return pipe.send(repr(error))
    while pipe.recv():
        pipe.send(_turn(run))
    if most_seconds:
        pipe.send(_native_share(run))


def measure(path, most_seconds, store):
    """Return the speed-up, the rest of its line, and whether all outputs agree. None if it does not run plainly."""
    context, pipes = multiprocessing.get_context("spawn"), []

    def ask(pipe):
        pipe.send(True)
        return pipe.recv()

    for seconds in 0, most_seconds:
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, path, seconds, store), daemon=True)
        process.start()
        theirs.close()
        pipes.append(ours)
        if type(answer := ours.recv()) is str:
            return (1.0, answer, False) if seconds else None
    turns = [[ask(pipe) for pipe in pipes] for _ in range(_TURNS)]
    for pipe in pipes:
        pipe.send(False)
    remarks = f"after {answer:4.1f} s of compiling, {ours.recv():4.0%} native"
    plain, hooked = (min(seconds for _, seconds in runs) for runs in zip(*turns))
    return plain / hooked, remarks, len({output for turn in turns for output, _ in turn}) == 1


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steady", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=_FOLDER, help="of programs")
    parser.add_argument(
        "--only", default="lib_,own_", metavar="PREFIXES", help="of names, with commas between; bm_ for pyperformance"
    )
    parser.add_argument("--seconds", type=float, default=60, help="after which warming up ends anyway")
    args = parser.parse_args()
    paths = {path.stem: path for path in sorted(args.folder.glob("*.py"))}
    paths |= {path.parent.name: path for path in pyperf_scripts.others()} if "bm_" in args.only else {}
    paths = {name: path for name, path in paths.items() if name.startswith(tuple(args.only.split(",")))}
    if not paths:
        parser.error(f"no program's name starts with {args.only!r}")
    speeds, differing = {}, 0
    for name, path in paths.items():
        with tempfile.TemporaryDirectory() as store:
            result = measure(path, args.seconds, store)
        if result is None:
            print(f"{name:28} does not run here", flush=True)
            continue
        speed, remarks, is_same = result
        speeds.setdefault(name.partition("_")[0], []).append(speed)
        differing += not is_same
        print(f"{name:28} {speed:5.2f}x {remarks}" + " DIFFERS" * (not is_same), flush=True)
    print(", ".join(f"{group}_ {statistics.geometric_mean(row):.2f}x" for group, row in speeds.items()))
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
