"""A function that named code reaches only through a bounded `lru_cache` is compiled too."""

import itertools

import pijit
from tests.harness import load
from tests.modes import needs_llvmlite, users_policy

WAYS = """
@functools.lru_cache(maxsize=50)
def ways(amount, coin):
    total = int(amount == 0)
    for used in range(0, (amount + 1) * bool(coin), coin or 1):
        total += ways(amount - used, coin - 1)
    return total
"""
RUN = "def run(n):{}\n    ways.cache_clear()\n    return ways(n, 4), ways.cache_info()"
OUTSIDE = "import functools" + WAYS + RUN.format("")
INSIDE = "import functools\n" + RUN.format(WAYS.replace("\n", "\n    "))


def is_compiled(source, **options):
    expected, module = load(source).run(45), load(source)
    original = module.run.__code__
    constants = original.co_consts[:]
    run = pijit.compile(module.run, **options)
    with users_policy(itertools.count(0, 0.02).__next__) as has_run:
        assert all(run(45) == expected for _ in range(12))
        assert module.run.__code__ is original and original.co_consts == constants
        return has_run() and "native" in next(line for line in str(pijit.explain(run)).split("\n") if "+=" in line)


@needs_llvmlite
def test_cached_function_of_the_module_is_compiled():
    assert is_compiled(OUTSIDE)


@needs_llvmlite
def test_cached_inner_function_is_compiled():
    assert is_compiled(INSIDE)


def test_forbidden_function_keeps_its_code():
    module = load(OUTSIDE)
    wrapped = module.ways.__wrapped__
    code, run = wrapped.__code__, pijit.compile(module.run, pijit_forbidden=[wrapped])
    with users_policy():
        for _ in range(12):
            run(20)
    assert wrapped.__code__ is code


def test_functions_of_one_definition_share_their_code():
    module = load(INSIDE)
    first, second = pijit.compile(module.run), pijit.compile(module.run)
    assert first.__code__ is second.__code__ is pijit.compile(first).__code__
    assert first(9) == module.run(9)
