"""Time the programs of `benchmarks/programs` in steady state, with their libraries under the hook.

A program's main part is repeated in one process until compiling has stopped. It then takes turns with a plain process,
and the best CPU times are compared.
"""

import argparse
import ast
import contextlib
import io
import multiprocessing
import statistics
import sys
import time
from pathlib import Path
from types import ModuleType

_FOLDER = Path(__file__).resolve().parent / "programs"
_QUIET_RUNS, _TURNS = 3, 3


def load(path, is_hooked):
    """Run the program's definitions. Return a function that runs the rest, and gives its output and CPU time."""
    tree = ast.parse(path.read_text())
    has_main = isinstance(tree.body[-1], ast.If) and "__name__" in ast.dump(tree.body[-1].test)
    parts = (tree.body[:-1], tree.body[-1:]) if has_main else ([], tree.body)
    definitions, main = (compile(ast.Module(body, []), path, "exec") for body in parts)
    if is_hooked:
        import pijit

        imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        names = {getattr(node, "module", node.names[0].name).partition(".")[0] for node in imports}
        hook = pijit.install_import_hook(sorted(names - {"numpy", "scipy", "sys"}))
        definitions, main = hook.arm_code(definitions), hook.arm_code(main)
    sys.modules["__harness__"], sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    sys.argv, namespace = [str(path)], vars(sys.modules["__main__"])
    exec(definitions, namespace)

    def run():
        with contextlib.redirect_stdout(io.StringIO()) as output:
            started = time.process_time()
            exec(main, namespace)
            return output.getvalue(), time.process_time() - started

    return run


def warm_up(run, most_seconds):
    import pijit

    quiet, compiled = 0, 0.0
    while quiet < _QUIET_RUNS and time.process_time() < most_seconds:
        run()
        before, compiled = compiled, pijit.stats().compile_seconds
        quiet = quiet + 1 if compiled == before else 0
    return compiled


def _serve(pipe, path, most_seconds):
    run = load(path, is_hooked=bool(most_seconds))
    pipe.send(warm_up(run, most_seconds) if most_seconds else 0.0)
    while pipe.recv():
        pipe.send(run())


def measure(path, most_seconds):
    """Return the speed-up, the seconds of compiling, and whether every run gave the same output."""
    context, pipes = multiprocessing.get_context("spawn"), []
    for seconds in 0, most_seconds:
        ours, theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs, path, seconds), daemon=True).start()
        theirs.close()
        pipes.append(ours)
    _, compiling = (pipe.recv() for pipe in pipes)

    def ask(pipe):
        pipe.send(True)
        return pipe.recv()

    turns = [[ask(pipe) for pipe in pipes] for _ in range(_TURNS)]
    for pipe in pipes:
        pipe.send(False)
    plain, hooked = (min(seconds for _, seconds in runs) for runs in zip(*turns))
    return plain / hooked, compiling, len({output for turn in turns for output, _ in turn}) == 1


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steady", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=_FOLDER, help="of programs")
    parser.add_argument("--only", default="lib_,own_", metavar="PREFIXES", help="of names, with commas between")
    parser.add_argument("--seconds", type=float, default=60, help="after which warming up ends anyway")
    args = parser.parse_args()
    paths = [path for path in sorted(args.folder.glob("*.py")) if path.name.startswith(tuple(args.only.split(",")))]
    if not paths:
        parser.error(f"no program's name starts with {args.only!r}")
    speeds, differing = {}, 0
    for path in paths:
        speed, compiling, is_same = measure(path, args.seconds)
        speeds.setdefault(path.name[:4], []).append(speed)
        differing += not is_same
        verdict = " DIFFERS" * (not is_same)
        print(f"{path.stem:24} {speed:5.2f}x after {compiling:4.1f} s of compiling{verdict}", flush=True)
    print(", ".join(f"{group} {statistics.geometric_mean(row):.2f}x" for group, row in speeds.items()))
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
