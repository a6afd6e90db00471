"""Compile time and memory against the size of generated functions: `python -m benchmarks.scaling [SHAPE ...]`."""

import argparse
import multiprocessing
import resource
import time

import pijit


def _function(lines, before=()):
    """`run(x, xs)` takes an integer and a list of four."""
    body = ["total = x", *lines, "return total"]
    return "\n".join([*before, "def run(x, xs):", *(f" {line}" for line in body)])


def _repeated(*lines):
    return lambda size: _function(line.format(n=n) for n in range(size) for line in lines)


def _chain(size):
    branches = [f"{'el' * bool(n)}if x == {n + 9}: total += xs[{n % 4}] * {n}" for n in range(size)]
    return _function(branches)


def _locals(size):
    return _function([*(f"v{n} = xs[{n % 4}] + {n}" for n in range(size)), *(f"total += v{n}" for n in range(size))])


def _stored_locals(size):
    return _function(f"v{n} = xs[{n % 4}] = x + {n}" for n in range(size))


def _nested(*openers, closer=None):
    def make(size):
        lines = [" " * n + line.format(n=n) for n in range(size) for line in openers]
        closers = [" " * n + closer for n in reversed(range(size))] if closer else []
        return _function([*lines, " " * size + "total += xs[0]", *closers])

    return make


def _call_chain(size):
    callees = [f"def f{n}(x, xs): return f{n + 1}(x + 1, xs) + xs[{n % 4}]" for n in range(size)]
    return _function(["total += f0(x, xs)"], [*callees, f"def f{size}(x, xs): return x"])


def _call_tree(size):
    callees = [
        f"def f{n}(x): return f{n + 1}(x) + f{n + 1}(x + 1) + f{n + 1}(x + 2) if x > 99 else x" for n in range(size)
    ]
    return _function(["total += f0(x)"], [*callees, f"def f{size}(x): return x"])


def _calls(size):
    callees = [f"def f{n}(x, xs): return x + xs[{n % 4}] if x > {n} else x - 1" for n in range(size)]
    return _function([f"total = f{n}(total, xs)" for n in range(size)], callees)


def _display(opening, item, closing):
    def make(size):
        return _function([f"total = {opening}{', '.join(item.format(n=n) for n in range(size))}{closing}"])

    return make


# The source for a size, and the smaller of the two sizes that are compared.
SHAPES = {
    "straight": (_repeated("total = (total * 3 + {n}) % 1001"), 50),
    "formula": (lambda size: _function(["y = x / 2", "total = y" + " * 0.5 + y" * size]), 40),
    "unused": (lambda size: _function(["y = x / 9", *["y = y * y; xs[0] = x"] * size]), 50),
    "stores": (_repeated("xs[0] = xs[1] + {n}"), 50),
    "ifs": (_repeated("if total & 1: total += {n}"), 50),
    "elifs": (_chain, 50),
    "locals": (_locals, 50),
    "stored-locals": (_stored_locals, 20),
    "loops": (_repeated("for i in range(x):", " total += i + {n}"), 20),
    "locals-and-ifs": (_repeated("v{n} = total + {n}", "if v{n} & 1: total += xs[0]"), 20),
    "loops-and-locals": (_repeated("s{n} = 0", "for i{n} in range(x): s{n} += xs[i{n}]", "total += s{n}"), 10),
    "loops-and-breaks": (_repeated("for i in range(x): total += i + {n}", "globals()"), 10),
    "linked-tuples": (lambda size: _function(["t = ()", *["t = (t, x); xs[0] = x"] * size]), 9),
    "loops-in-loop": (lambda size: _function(["for j in xs:", *[" for i in range(x): total += i + j"] * size]), 10),
    "tries": (_repeated("try: total += xs[x]", "except IndexError: total -= {n}"), 30),
    "branches-in-loop": (
        lambda size: _function(["for j in xs:", *(f" if j & {n}: total += xs[j & 3]" for n in range(size))]),
        30,
    ),
    "nested-ifs": (_nested("total += {n}", "if total > {n}:"), 9),
    "nested-loops": (_nested("for i{n} in range(x - 2):"), 2),
    "nested-whiles": (_nested("i{n} = 2", "while (i{n} := i{n} + 1) <= x:"), 2),
    "nested-floats": (_nested("s{n} = 0", "for i{n} in range(x - 2):", " s{n} += 0.5; t{n} = (i{n}, x)"), 1),
    "nested-tries": (_nested("try:", closer="finally: total += 1"), 1),
    "call-chain": (_call_chain, 30),
    "call-tree": (_call_tree, 1),
    "calls": (_calls, 20),
    "list": (_display("[", "x + {n}", "]"), 100),
    "dict": (_display("{", "'k{n}': x + {n}", "}"), 50),
    "constants": (_display("[", "{n}", "]"), 1000),
}


def load(shape, size):
    namespace = {}
    exec(SHAPES[shape][0](size), namespace)
    return namespace["run"]


def compile_and_run(shape, size, level):
    """The function after its first call, which has compiled it."""
    options = {"force": True, "compile_with_try": False, "cache_dir": None, "reuse_graph": False}
    run = pijit.compile(load(shape, size), jit_level=level, **options)
    assert run(3, [1, 2, 3, 4]) == load(shape, size)(3, [1, 2, 3, 4])
    return run


def _measure(shape, size, level):
    compile_and_run(shape, 1, level)  # so that the pages that a new process touches are not counted
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    run = compile_and_run(shape, size, level)
    seconds, kib = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return seconds, kib / 1024, "" if pijit.stats(run).compilations else "past a limit"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--level", choices=("O0", "O1"), default="O1")
    parser.add_argument("--factor", type=int, default=10, help="by which the size grows")
    arguments = parser.parse_args()
    if unknown := set(arguments.shapes) - set(SHAPES):
        parser.error(f"no such shape: {', '.join(sorted(unknown))}")
    for shape in SHAPES:  # so that loading the compiler is not counted
        compile_and_run(shape, 1, arguments.level)
    print(f"{'':14}{'size':>6}{'CPU s':>8}{'MiB':>6}{'size':>8}{'CPU s':>8}{'MiB':>6}{'time':>8}")
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for shape in arguments.shapes or SHAPES:
            sizes = SHAPES[shape][1], SHAPES[shape][1] * arguments.factor
            small, large = (pool.apply(_measure, (shape, size, arguments.level)) for size in sizes)
            cells = f"{sizes[0]:6}{small[0]:8.2f}{small[1]:6.0f}{sizes[1]:8}{large[0]:8.2f}{large[1]:6.0f}"
            print(f"{shape:14}{cells}{large[0] / small[0]:7.1f}x {large[2]}".rstrip(), flush=True)


if __name__ == "__main__":
    main()
