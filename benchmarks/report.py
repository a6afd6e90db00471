"""Check `pijit --report` on the programs of `benchmarks/programs`, against py-spy and against `--compare`.

The first screen of a first run must name the function in which py-spy finds the plain program most often. The speed
that a first and a second run report must be within 20% of what `--compare` measures with a store of its own. The exit
status is 1 if either fails.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

_FOLDER = Path(__file__).resolve().parent / "programs"
_ROOT = _FOLDER.parent.parent
_TOLERANCE = 0.2
_IMPORTING = "importing"


def _errors_of(*command, store=""):
    environment = os.environ | {"PIJIT_CACHE_DIR": str(store), "OPENBLAS_NUM_THREADS": "1", "NO_COLOR": "1"}
    done = subprocess.run(command, env=environment, cwd=_ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.stderr


def profiled(spy, program, folder):
    """Return the function that py-spy finds innermost most often, and its share. All imports count as one."""
    stacks, found = Path(folder, "stacks"), Counter()
    errors = _errors_of(spy, "record", "-r", "250", "-f", "raw", "-F", "-o", stacks, "--", sys.executable, program)
    if not stacks.exists():
        sys.exit(f"py-spy has failed on {program.name}: {errors}")
    for row in stacks.read_text().splitlines():
        stack, _, count = row.rpartition(" ")
        if stack:
            found[_IMPORTING if "<frozen importlib" in stack else stack.rpartition(";")[2]] += int(count)
    function, count = found.most_common(1)[0]
    return function.partition(" (")[0], count / found.total()


def _numbers(pattern, text):
    found = re.search(pattern, text)
    return map(float, found.groups()) if found else sys.exit(f"the run has failed:\n{text}")


def reported(program, store):
    """Return the first screen, the run's seconds, and those of plain Python as estimated."""
    screen = _errors_of(sys.executable, "-m", "pijit", "--report", program, store=store)
    return screen, *_numbers(r"ran for ([\d.]+) s; plain Python would take about ([\d.]+) s", screen)


def compared(program, store):
    text = _errors_of(sys.executable, "-m", "pijit", "--compare", program, store=store)
    plain, seconds = _numbers(r"plain +([\d.]+) s\npijit +([\d.]+) s", text)
    return seconds, plain


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=_FOLDER, help="of programs")
    parser.add_argument("--only", default="lib_,own_,sci_", metavar="PREFIXES", help="of names, with commas between")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="take the medians of so many tries")
    parser.add_argument("--show", action="store_true", help="print each report")
    args = parser.parse_args()
    programs = sorted(p.resolve() for p in args.folder.glob("*.py") if p.name.startswith(tuple(args.only.split(","))))
    spy = shutil.which("py-spy", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if not programs or args.repeat < 1 or spy is None:
        parser.error("py-spy is not installed" if spy is None else "there is nothing to run")
    unnamed = far = 0
    for program in programs:
        tries = []
        for _ in range(args.repeat):
            with tempfile.TemporaryDirectory() as folder:
                stores = Path(folder, "report"), Path(folder, "compare")
                tries.append([(*reported(program, stores[0]), *compared(program, stores[1])) for _ in range(2)])
        with tempfile.TemporaryDirectory() as folder:
            function, share = profiled(spy, program, folder)
        is_named = bool(re.search(rf"(?m)[ .]{re.escape(function)}(  |,| and |$)", tries[0][0][0]))
        cells = [f"{program.stem:23} {function[:24]:>24} {share:4.0%} {'named' if is_named else 'NOT NAMED':9}"]
        for name, runs in zip(("first", "second"), zip(*tries)):
            said, real = (statistics.median(run[at + 1] / run[at] for run in runs) for at in (1, 3))
            saved = (statistics.median(run[at + 1] - run[at] for run in runs) for at in (1, 3))
            is_far = abs(said / real - 1) > _TOLERANCE
            cells.append(f"{name} {said:5.2f}x of {real:5.2f}x, {next(saved):+5.1f} of {next(saved):+5.1f} s")
            cells[-1] += " FAR" if is_far else "    "
            far += is_far
        unnamed += not is_named
        print(*[screen for screen, *_ in tries[0]] * args.show, " | ".join(cells), sep="\n", flush=True)
    print(f"{unnamed} of {len(programs)} top causes are not named; {far} of {2 * len(programs)} speeds are 20% off")
    return int(bool(unnamed or far))


if __name__ == "__main__":
    sys.exit(main())
