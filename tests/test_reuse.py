"""Native code reuses the numbers, strings, tuples and lists that die in it, and lets the collector have its cycles."""

import gc

from tests.harness import assert_ran, assert_same, compiled, isolated, load, outcome
from tests.modes import each_mode

natively = each_mode("O1")


def agree(mode, source, *calls):
    plain, fast = load(source), compiled(mode, source)
    for arguments in calls:
        assert_same(outcome(plain.run, *arguments), outcome(fast.run, *arguments))
    assert_ran(fast.run, mode)


@natively
def test_a_reused_tuple_has_its_own_hash_and_is_known_to_the_collector(mode):
    source = """
    import gc
    def work(rows, kept):
        for n in range(0, len(rows), 2):
            rows[n] = rows[n + 1] = None
            kept.append((n + 0.5, kept))
            kept.append((n, 7))
    def run(count):
        rows, kept = [(n * 1000, n / 2) for n in range(count)], []
        gc.collect(0)  # it stops tracking these
        rows += [(n * 1000, n / 2) for n in range(count)]
        [*map(hash, rows)]
        work(rows, kept)
        return [(gc.is_tracked(cycle), cycle[0], hash(key)) for cycle, key in zip(kept[::2], kept[1::2])]
    """
    agree(mode, source, *[(40,)] * 4)


@natively
def test_a_reused_list_has_the_usual_capacity_and_is_known_to_the_collector(mode):
    source = """
    import gc, sys
    def work(base, kept):
        for round in range(4):
            for size in range(len(base)):
                grown = []
                for item in base[:size]:
                    grown.append([item * 1000])
                both = grown + base[size::-2]
                base.insert(size // 3, base.pop(size))
                if round == 3:
                    kept += grown, both, base[size:]
    def run(size):
        kept = []
        work(list(range(size)), kept)
        return kept, [*map(sys.getsizeof, kept)], all(map(gc.is_tracked, kept))
    """
    agree(mode, source, *[(45,)] * 3)


@natively
def test_a_reused_string_has_its_own_hash_and_is_not_the_interned_one(mode):
    source = """
    import sys
    def run(text):
        names, found = [sys.intern(text[:size] + "_") for size in range(len(text))], {}
        for first in range(len(text)):
            names.pop()
            for last in range(first, len(text)):
                found[text[first:last]] = hash(text[first + 1 : last] + str(-last)), text[first:last] in found
        return found, [sys.intern(text[:size] + "_") for size in range(len(text))]
    """
    agree(mode, source, *[("the quick brown fox jumps over a lazy dog",)] * 2, ("na\xefve text, but not \u20ac only",))


@natively
def test_a_reused_integer_has_its_own_sign_and_size(mode):
    source = """
    def run(values):
        seen, box = [], [10**6]
        for first in values:
            for second in values:
                box[0] = first - second
                seen.append([box[0] + 1, -box[0]][first < second])
        return seen, box, [value is 7 * (value // 7) for value in seen if 0 <= value < 100]
    """
    agree(mode, source, *[([0, 5, 257, -6, 2**30 - 1, 2**30, -(2**30), 2**45],)] * 3)


@natively
def test_a_name_that_is_put_together_again_and_again_stays_right(mode):
    source = """
    import sys
    def run(count):
        names, made = [sys.intern(f"name{n}") for n in range(count)], []
        for name in names * 2 + ["", "\xe9"]:
            first = "visit_" + name
            made.append((hash(first), name + "visit_"))
            first += "!"
            made.append(first)
        return made
    """
    agree(mode, source, (3,), (3,), (700,))


@natively
def test_the_items_of_a_tuple_die_last_to_first(mode):
    source = """
    class Noisy:
        def __init__(self, log, name): self.log, self.name = log, name
        def __del__(self): self.log.append(self.name)
    def rows_for(log):
        twice = Noisy(log, 'twice')
        rows = [(n / 3, str(n) * 2, log) for n in range(50)]
        return [(Noisy(log, 'a'), 1 / 7, Noisy(log, 'b'), 2 / 7), (twice, Noisy(log, 'c'), twice), *rows]
    def run():
        log = []
        rows = rows_for(log)
        while rows:
            log.append((len(rows.pop()), len(log) / 4))
        return log
    """
    agree(mode, source, *[()] * 4)


@natively
def test_mixed_numbers_round_only_where_python_does(mode):
    source = """
    def run(xs, y):
        return [(x * 0.5, y - x, x / y, x * x * 1.0, (x + x) / x, x > y) for x in xs]
    """
    large = 2**53 + 1
    agree(mode, source, *[([3, 2.5] * 20, 0.25)] * 3, *(([1, 0.5, x], 2.0**53) for x in (large, -large, 2**31 + 1)))


@natively
@isolated
def test_the_collector_runs_though_only_short_runs_make_containers(mode):
    source = """
    class Node:
        def __init__(self, parent): self.parent, self.children = parent, []
    def run(count):
        root = Node(None)
        for _ in range(count):
            root.children.append(Node(root))
    """
    run, counts = compiled(mode, source).run, []
    run(500), run(500)
    gc.callbacks.append(lambda phase, _: counts.append(gc.get_count()[0]))
    for _ in range(700):
        run(500)
    gc.collect()
    assert_ran(run, mode)
    assert max(counts) < 160_000
