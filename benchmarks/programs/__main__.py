"""Time whole programs by the wall clock, start-up and compiling included, under `python -m pijit` with no flags.

The first run has an empty store, the second is the run after that, and a prepared one follows one with `--prepare`.
A run and its plain twin take turns of 0.1 s, so that both meet the same noise. The exit status is 1 if pijit changes a
program's output, or misses a given speed.
"""

import argparse
import contextlib
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_FOLDER = Path(__file__).resolve().parent
_ROOT = _FOLDER.parent.parent
_MODES = ("first", "second", "prepared")
_TURN_SECONDS, _MOST_SECONDS = 0.1, 120


class Run:
    """A process group that runs only during its turns. `python -m pijit` finds the pijit of `checkout`."""

    def __init__(self, *command, cache="", checkout=_ROOT):
        self.seconds, self.megabytes, self.outcome = 0.0, 0, None
        self._output = tempfile.TemporaryFile()  # noqa: SIM115  (closed when the process ends)
        environment = os.environ | {"PIJIT_CACHE_DIR": str(cache), "OPENBLAS_NUM_THREADS": "1"}
        self._ending, held = os.pipe()  # it closes when the process ends; conda's Python has no `os.pidfd_open`
        self._child = subprocess.Popen(
            command, stdout=self._output, env=environment, cwd=checkout, process_group=0, pass_fds=[held]
        )
        os.close(held)
        self.send(signal.SIGSTOP)

    def send(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)

    def take_turn(self):
        start = time.perf_counter()
        self.send(signal.SIGCONT)
        has_ended = bool(select.select([self._ending], [], [], _TURN_SECONDS)[0]) or self.seconds > _MOST_SECONDS
        self.seconds += time.perf_counter() - start
        self.send(signal.SIGKILL if has_ended else signal.SIGSTOP)
        if has_ended:
            os.close(self._ending)
            _, status, usage = os.wait4(self._child.pid, 0)
            self._child.returncode, self.megabytes = status, usage.ru_maxrss // 1024
            with self._output:
                self._output.seek(0)
                self.outcome = status, self._output.read()


def run_in_turns(runs):
    try:
        while waiting := [run for run in runs if run.outcome is None]:
            for run in waiting:
                run.take_turn()
    finally:  # Ctrl-C does not reach other process groups
        for run in runs:
            if run.outcome is None:
                run.send(signal.SIGKILL)


def measure(program, args):
    """Each column's run, with the plain run that it took turns with."""
    command, columns = (sys.executable, "-m", "pijit", program), {}
    with tempfile.TemporaryDirectory() as folder:
        for mode in _MODES[: max(map(_MODES.index, args.modes)) + 1]:
            if mode == "prepared":
                run_in_turns([Run(*command[:-1], "--prepare", program, cache=Path(folder, "ours"))])
            runs = {mode: Run(*command, cache=Path(folder, "ours"))}
            if args.against and mode != "prepared":
                runs[f"other {mode}"] = Run(*command, cache=Path(folder, "other"), checkout=args.against)
            if mode not in args.modes:  # it only fills the cache
                run_in_turns(runs.values())
                continue
            if args.peer and not columns:
                runs["peer"] = Run(args.peer, program)
            plain = Run(sys.executable, program)
            run_in_turns([plain, *runs.values()])
            columns |= {name: (plain, run) for name, run in runs.items()}
    return columns


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.programs", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path, default=[_FOLDER], metavar="FOLDER", help="of programs")
    parser.add_argument("--only", default="lib_,own_,sci_", metavar="PREFIXES", help="of names, with commas between")
    parser.add_argument("--modes", default=",".join(_MODES), help="default: %(default)s")
    parser.add_argument("--peer", metavar="PYTHON", help="also time this interpreter, such as pypy3")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="also time the pijit of this folder")
    parser.add_argument("--at-least", action="append", default=[], metavar="MODE=X", help="for the geometric mean")
    parser.add_argument("--floor", type=float, default=0, metavar="X", help="for every run")
    args = parser.parse_args()
    args.modes, prefixes = args.modes.split(","), tuple(args.only.split(","))
    args.programs = sorted(
        path.resolve() for folder in args.folders for path in folder.glob("*.py") if path.name.startswith(prefixes)
    )
    try:
        args.at_least = {mode: float(least) for mode, least in (wish.split("=") for wish in args.at_least)}
    except ValueError:
        parser.error("--at-least takes a mode and a speed, such as second=1.5")
    if not set(args.at_least) <= set(args.modes) <= set(_MODES):
        parser.error(f"the modes are {', '.join(_MODES)}, and --at-least must name one that is run")
    if not args.programs:
        parser.error(f"no program's name starts with {args.only!r}")
    if args.against and not (args.against / "pijit").is_dir():
        parser.error(f"{args.against} has no folder named pijit")
    if args.peer and os.sep in args.peer:
        args.peer = os.path.abspath(args.peer)
    return args


def main():
    args = parse_arguments()
    speeds, differing = {}, 0
    for program in args.programs:
        cells = []
        for column, (plain, run) in measure(program, args).items():
            is_same = run.outcome == plain.outcome and not plain.outcome[0]
            differing += not is_same and column in _MODES
            speed = speeds.setdefault(column, {})[program.stem] = plain.seconds / run.seconds if is_same else 1.0
            cells.append(f"{column} {speed:5.2f}x {run.megabytes:4} MB" + " DIFFERS" * (not is_same))
        print(f"{program.stem:24} {plain.seconds:5.1f} s {plain.megabytes:4} MB |", " | ".join(cells), flush=True)
    means = {column: statistics.geometric_mean(row.values()) for column, row in speeds.items()}
    worst, name = min((speed, name) for mode in args.modes for name, speed in speeds[mode].items())
    summary = ", ".join(f"{column} {mean:.2f}x" for column, mean in means.items())
    print(f"{summary}; worst {name} {worst:.2f}x; {differing} runs differ")
    is_short = worst < args.floor or any(means[mode] < least for mode, least in args.at_least.items())
    return int(bool(differing) or is_short)


if __name__ == "__main__":
    sys.exit(main())
