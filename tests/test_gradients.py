"""The interface of gradients, the constructs that they follow, and what they refuse."""

import array
import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import operator
import queue
import runpy
import threading
import typing
from pathlib import Path

import numpy as np
import pytest

import pijit
from tests.harness import python
from tests.modes import each_mode, needs_llvmlite
from tests.slopes import FORCED, check


class Pair(typing.NamedTuple):
    first: float
    second: np.ndarray


@dataclasses.dataclass(frozen=True)
class Frozen:
    weight: float
    more: dict


def test_the_gradient_has_the_structure_and_the_types_of_the_argument():
    def f(tree):
        return tree.weight * tree.more["pair"].first + (tree.more["pair"].second ** 2).sum() + tree.more["list"][0]

    pair = Pair(np.float32(3.0), np.array([[1.0, 2.0]], np.float32))
    found = pijit.grad(f)(Frozen(2.0, {"pair": pair, "list": [1.0, np.zeros(2), None]}))
    assert (type(found), type(found.weight), found.weight, type(found.more["pair"])) == (Frozen, float, 3.0, Pair)
    assert repr(found.more["pair"]) == repr(Pair(np.float32(2.0), np.array([[2.0, 4.0]], np.float32)))
    assert repr(found.more["list"]) == repr([1.0, np.zeros(2), None])


def test_argnums_and_aux():
    def f(x, y, *, scale=1.0):
        return scale * x * y * y, {"product": x * y}

    assert pijit.grad(f, (1, 0), has_aux=True)(2.0, 3.0, scale=2.0) == ((24.0, 18.0), {"product": 6.0})
    assert pijit.value_and_grad(f, -1, True)(2.0, 3.0) == ((18.0, {"product": 6.0}), 12.0)


def test_one_object_in_two_roles_is_two_values():
    x, start = 3.0, np.ones(2)
    assert pijit.grad(lambda a, b: a * b * b, (0, 1))(x, x) == (9.0, 18.0)
    assert pijit.grad(lambda v: (v * start).sum())(start).tolist() == [1.0, 1.0]


def test_a_strided_argument_keeps_its_bits():
    view = np.random.default_rng(0).random((300, 90))[::-1, ::3]
    assert pijit.value_and_grad(np.sum)(view)[0] == view.sum()


def test_vjp_may_be_pulled_back_again_after_the_arrays_have_changed():
    matrix = np.arange(200.0).reshape(2, 100)
    (product, twice), pull = pijit.vjp(lambda v, s: (matrix @ v * s, [2 * s]), np.ones(100), 2.0)
    expected, matrix[...], product[...] = 2 * matrix[1], 0, 0
    assert twice == [4.0]
    for _ in range(2):
        by_vector, by_scale = pull((np.array([0.0, 1.0]), [1.0]))
        assert (by_vector.tolist(), by_scale) == (expected.tolist(), expected.sum() / 2 + 2)
    with pytest.raises(ValueError, match=r"the cotangent\[0\] should have the shape \(2,\), not \(3,\)"):
        pull((np.ones(3), [1.0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pijit.grad(abs)(1), "argument 0 is of type int"),
        (lambda: pijit.grad(abs)({"n": [np.arange(2)]}), r"argument 0\['n'\]\[0\] is an array of int64"),
        (lambda: pijit.grad(np.exp)(np.ones(2)), r"one float, but this is an array of float64 with the shape \(2,\)"),
        (lambda: pijit.grad(lambda x: (x, x))(1.0), "one float, but this is of type tuple"),
        (lambda: pijit.grad(abs, has_aux=True)(1.0), "should return a pair"),
        (lambda: pijit.grad(abs, 1)(1.0), "the call has 1 positional arguments"),
        (lambda: pijit.grad(abs, "x"), "argnums takes an integer"),
        (lambda: pijit.grad(3), "pijit.grad takes a function"),
        (lambda: pijit.vjp(lambda x: Vector(x, x), 1.0), "the result should be made of floats"),
    ],
)
def test_bad_arguments_and_results(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_effects_happen_once_and_see_ordinary_values(capsys):
    seen, rng = [], np.random.default_rng(0)

    def f(x):
        total = 0.0
        for _ in range(4):
            total += x[0] * rng.normal()
            seen.append(total)
        print(f"{np.percentile(x, 30):.1f}", type(total).__name__, type(x).__name__, sorted(locals())[:1])
        return total

    gradient, draws = pijit.grad(f), np.random.default_rng(0).normal(size=(3, 4))
    assert [gradient(np.ones(2))[0] for _ in range(3)] == pytest.approx(draws.sum(axis=1))
    assert seen == draws.cumsum(axis=1).ravel().tolist()
    assert capsys.readouterr().out == "1.0 float64 ndarray ['_']\n" * 3


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vector(scale * self.x, scale * self.y)

    def __neg__(self):
        return -1.0 * self

    def __abs__(self):
        return math.hypot(self.x, self.y)

    def __getitem__(self, index):
        return (self.x, self.y)[index] * 1.5

    def __call__(self, t, offset=0.5):
        return self.x * t + offset

    @property
    def area(self):
        return self.x * self.y

    @area.setter
    def area(self, area):
        self.y = area / self.x

    @functools.cached_property
    def cached(self):
        return self.x**3


class Scaled(Vector):
    def __init__(self, x):
        super().__init__(x * x, x + 1)

    def __getattr__(self, name):
        return self.x * len(name)

    @property
    def area(self):
        return 2 * super().area

    @classmethod
    def of(cls, x):
        return cls(x / 2)


class Countdown:
    def __init__(self, x):
        self.x, self.left = x, 3

    def __iter__(self):
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return self.x**self.left

    def __enter__(self):
        return self.x * self.x

    def __exit__(self, *raised):
        self.x *= 3


@dataclasses.dataclass
class Derived:
    x: float

    def __post_init__(self):
        self.twice = 2 * self.x


def operators(x):
    position, velocity = Vector(x[0], x[1]), Vector(1.0, x[2])
    for _ in range(4):
        position += 0.1 * velocity
        velocity = velocity + -(position.area * position) + x[0] * velocity
    return abs(position) + velocity[0] + sum(velocity) + position(x[1])


def properties(x):
    vector, scaled = Vector(x[0], x[1]), Scaled.of(x[2])
    vector.area = x[2] ** 2
    return vector.y + vector.cached * vector.cached + scaled.area + scaled.missing + getattr(vector, "area", 0)


def records(x):
    derived = dataclasses.replace(Derived(1.0), x=x[0])
    pair = Pair(x[1] * 2, x)._replace(second=x * x)
    return derived.twice * pair.first + copy.deepcopy(pair).second.sum() + Frozen(x[2], {}).weight * copy.copy(x)[0]


def closures(x):
    total = 0.0

    def add(term, *more, scale=x[0]):
        nonlocal total
        total += scale * term + sum(more)

    for term in x:
        add(term)
        add(*x, scale=total)
    return total + functools.partial(lambda a, b: a / b, x[1])(x[2])


def recursion(x, depth=4):
    return x[0] if depth == 0 else math.sin(recursion(x, depth - 1)) * recursion(x[::-1], depth - 1)


def generators(x):
    def powers(base):
        power = 1.0
        while True:
            power *= base
            base += (yield power) or 0.0

    def both():
        yield from x
        yield from itertools.islice(powers(x[0]), 3)

    sent = powers(x[1])
    next(sent)
    return sum(a * b for a, b in zip(both(), both())) + sent.send(x[2]) + sum(Countdown(x[2])) + next(Countdown(x[0]))


def comprehensions(x):
    table = {n: value * value for n, value in enumerate(x)}
    rows = [[a * b for a in table.values()] for b in reversed(x)]
    first, *rest = rows[0]
    return first + max(rest) + sorted({*rows[1]}, key=lambda value: -value)[0] + min(map(math.exp, x))


def containers(x):
    heap, sums, recent = [], collections.defaultdict(float), collections.deque(maxlen=2)
    for n, value in enumerate(x):
        heapq.heappush(heap, (value * 2, n))
        sums[n % 2] += value * value
        recent.append(value)
    running = list(itertools.accumulate(x))
    return heapq.heappop(heap)[0] + sums[0] * recent[0] + functools.reduce(operator.mul, running)


@contextlib.contextmanager
def doubled(values):
    values *= 2
    try:
        yield values[0] ** 2
    finally:
        values[1] *= values[2]


def handlers(x):
    total = 0.0
    for n in range(-2, 3):
        try:
            total += x[0] ** 2
            total += math.log(n * x[1])
            x[n + 1] = total / 7
        except ValueError:
            total *= x[2]
        except IndexError as error:
            total -= len(error.args) * x[1]
        finally:
            total *= 0.9
    counter = Countdown(total)
    with doubled(x) as square, counter as other, np.errstate(all="ignore"):
        total += square * other
    return total + x[1] * counter.x


def branches(x):
    guess, steps = x[0] + 1, 0
    while abs(guess * guess - x[1]) > 1e-13:
        guess, steps = (guess + x[1] / guess) / 2, steps + 1
    match [guess, Vector(x[2], steps)]:
        case [root, Vector(x=other)] if root > 0:
            return root * other if other > 0 and steps else -root


def reused_buffer(x):
    buffer, total = np.empty(100), 0.0
    rng = np.random.default_rng(0)
    for _ in range(3):
        rng.random(out=buffer)
        total += (x[0] * buffer).sum()
        buffer[:5] = 7.0
        total += np.sin(x[1] * buffer).sum()
        buffer.sort()
    return total


def other_stores(x):
    square = np.zeros((3, 3))
    row = square[1]
    np.fill_diagonal(square, x)
    square[square == 0] = x[0] * x[1]
    square[0, :2] = [x[2], 1.0]
    np.copyto(square[2], x * x)
    square[:, 2].fill(x[1])
    square @= square
    square[0].sort()
    np.floor(square[2, :1], out=square[2, :1])
    return (square**2).sum() + row @ x


def values_that_do_not_matter(x):
    wide = np.tile(x, 5)
    for _ in range(3):
        zero = np.sqrt(wide - wide)
        length = np.linalg.norm(x - x)
        wide = wide * x[0]
        if length > 1 or zero[0] > np.percentile(wide, 50):
            break
    return wide.sum()


def coroutines(x):
    async def product(a, b):
        return a * b

    async def both():
        return await product(x[0], x[1]) + await product(x[2], x[2])

    try:
        both().send(None)
    except StopIteration as stop:
        return stop.value


def inner_class(x):
    class Local:
        weight = x[0] * x[1]

    return Local.weight * Local().weight


PROGRAMS = [operators, properties, records, closures, recursion, generators, comprehensions, containers, handlers]
PROGRAMS += [branches, reused_buffer, other_stores, values_that_do_not_matter, coroutines, inner_class]
POINT = np.array([0.3, 0.7, 0.5])


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_construct(program):
    check(program, POINT)


@each_mode("O0", "O1")
def test_floats_keep_their_addresses_through_compiled_code(mode):
    def f(x):
        items, held = [x[0], 1.0], Vector(x[1], 0.5)
        last = x[2]
        for n in range(40):
            chosen = items[n % 2] if n % 3 else last
            items[0], last = held.x, chosen
            held.x = math.sin(chosen * 1.0 + last) + held.y
            items.append(held.x)
        return sum(items) * last

    check(f, POINT.tolist(), jit_level=mode, **FORCED)


def test_functions_that_are_compiled_or_changed():
    def helper(x):
        return x * x

    compiled = pijit.compile(lambda x: x**3, jit_level="O0", force=True)
    gradient = pijit.grad(lambda x: helper(x) + compiled(x))
    assert [compiled(2.0)] + [gradient(2.0) for _ in range(3)] == [8.0, 16.0, 16.0, 16.0]
    helper.__code__ = (lambda x: 5 * x).__code__
    assert gradient(2.0) == 17.0


def test_a_generator_that_outlives_its_call():
    def scaling():
        value = yield
        while True:
            value = yield value * 3.0

    kept = []

    def f(x):
        if not kept:
            kept.append(scaling())
            next(kept[0])
        return kept[0].send(x)

    assert pijit.grad(f)(2.0) == 3.0
    assert [kept[0].send(2.0) for _ in range(3)] == [6.0] * 3
    with pytest.raises(TypeError, match=r"generator\.send"):
        pijit.grad(f)(2.0)


def test_an_error_has_the_programs_line():
    def f(x):
        for n in (3.0, 2.0, 1.0, 0.0):
            x = x / n
        return x

    with pytest.raises(ZeroDivisionError) as caught:
        pijit.grad(f)(1.0)
    assert [entry.lineno + 1 for entry in caught.traceback if entry.name == "f"] == [f.__code__.co_firstlineno + 2]


def shuffled(x):
    np.random.default_rng(1).shuffle(x)
    return x[0]


def in_a_thread(x):
    thread = threading.Thread(target=lambda: x[0] * 2)
    thread.start()


def stored_in(target, value):
    target[0] = value
    return target[0]


def caught(x):
    try:
        return np.fft.fft(x).real.sum()
    except TypeError:
        return 0.0


def by_pattern(x):
    match Vector(x[0], x[1]):
        case Vector(area=area):
            return area


@pytest.mark.parametrize(
    ("function", "operation"),
    [
        (lambda x: np.percentile(x, 30), "numpy.percentile has no derivative rule"),
        (lambda x: np.linalg.eigvalsh(np.outer(x, x))[0] * 2, "numpy.linalg.eigvalsh"),
        (lambda x: np.fft.fft(x).real.sum(), "numpy.fft.fft"),
        (lambda x: abs(x[0] * 1j), "mul"),
        (lambda x: abs((-float(x[0])) ** 0.5), "pow"),
        (lambda x: math.ldexp(x[0], 2), "math.ldexp"),
        (lambda x: np.sum(x, where=x > 0), "numpy.sum"),
        (lambda x: np.arange(x[0], 3.0).sum(), "numpy.arange"),
        (lambda x: np.ma.masked_array(x).sum(), "MaskedArray"),
        (lambda x: np.vectorize(lambda v: v * v)(x).sum(), "<lambda>"),
        (lambda x: np.apply_along_axis(lambda v: v * x[0], 0, np.ones(2)).sum(), "numpy.apply_along_axis"),
        (lambda x: np.array(list(x), dtype=object).sum(), "numpy.array"),
        (lambda x: np.frombuffer(x.tobytes())[0], "ndarray.tobytes"),
        (lambda x: x.flat[0], "ndarray.flat"),
        (lambda x: memoryview(x)[0], "memoryview"),
        (lambda x: operator.truediv(*x[0].as_integer_ratio()), "as_integer_ratio"),
        (lambda x: eval("x[0] * 2"), "eval"),
        (lambda x: operator.attrgetter("area")(Vector(x[0], x[1])), "attrgetter"),
        (lambda x: functools.cache(lambda v: v * v)(x[0]), "<lambda>"),
        (lambda x: pijit.grad(math.sin)(x[0]), "sin"),
        (lambda x: np.random.default_rng(0).normal(x[0]), "normal"),
        (lambda x: queue.SimpleQueue().put(x), "SimpleQueue.put"),
        (lambda x: stored_in(array.array("d", [0.0]), x[0]), "array.__setitem__"),
        (lambda x: stored_in(np.zeros(1, complex), x[0]).real, "ndarray.__setitem__"),
        (shuffled, "shuffle has changed an array"),
        (caught, "numpy.fft.fft"),
        (in_a_thread, "thread"),
        (by_pattern, "the property area"),
    ],
)
def test_what_has_no_rule_raises_and_names_the_line(function, operation):
    for _ in range(3):
        with pytest.raises(TypeError, match=rf"test_gradients\.py, line \d+, in .*{operation}.*stop_gradient"):
            pijit.grad(function)(POINT)


def test_stop_gradient():
    def f(x):
        frozen = pijit.stop_gradient({"all": x, "one": x[0]})
        return np.percentile(frozen["all"], 50) * x[0] + frozen["one"] * x[1]

    assert [pijit.grad(f)(POINT).tolist() for _ in range(3)] == [[0.5, 0.3, 0.0]] * 3
    assert pijit.stop_gradient(POINT) is POINT


def test_a_rule_of_ones_own():
    @pijit.custom_vjp
    def largest_eigenvalue(matrix, scale):
        return scale * np.linalg.eigvalsh(matrix)[-1]

    def f(x):
        return largest_eigenvalue(np.outer(x, x) + np.diag(x), 2) ** 2

    with pytest.raises(TypeError, match="has been given no rule"):
        pijit.grad(f)(POINT)

    def forward(matrix, scale):
        return largest_eigenvalue(matrix, scale), (np.linalg.eigh(matrix)[1][:, -1], scale)

    largest_eigenvalue.defvjp(forward, lambda kept, g: (g * kept[1] * np.outer(kept[0], kept[0]), None))
    check(f, POINT)
    largest_eigenvalue.defvjp(forward, lambda kept, g: (kept[0], None))
    with pytest.raises(ValueError, match=r"adjoint 0 should have the shape \(3, 3\)"):
        pijit.grad(f)(POINT)


LOOP = """
import math, sys, pijit
def f(x):
    total = 0.0
    for n in range(300):
        total += math.sin(x * n)
    return total
gradient = pijit.grad(f, force=True)
assert all(abs(gradient(0.0) - 44850) < 1e-9 for _ in range(2))
"""


def test_a_patched_function_does_not_get_the_real_ones_rule():
    source = """
import math, numpy as np, pijit
math.sin, np.tanh = (lambda x: 5.0 * x), (lambda x: 2.0 * x)
gradient = pijit.grad(lambda x: math.sin(x) + np.tanh(x))
assert [gradient(1.0) for _ in range(3)] == [7.0] * 3
"""
    done = python("-c", source)
    assert done.returncode == 0, done.stderr


def test_without_llvmlite():
    done = python("-c", "import sys; sys.modules['llvmlite'] = None" + LOOP + "assert not pijit.stats().native_regions")
    assert done.returncode == 0, done.stderr


NOTE_INSTALLED = """
from pijit.store import parcels
installed, unpack = set(), parcels.unpack
def noting(parcel, given, options):
    found = unpack(parcel, given, options)
    installed.add(given.code.co_name)
    return found
parcels.unpack = noting
"""


@needs_llvmlite
def test_compiled_code_is_stored(tmp_path):
    arrays = "import numpy as np\npijit.grad(lambda v: np.sum(v * v * v), force=True)(np.ones(100))\n"
    (tmp_path / "model.py").write_text(NOTE_INSTALLED + LOOP + arrays + "print(*sorted(installed))")
    first, second = [python("model.py", cwd=tmp_path, PIJIT_CACHE_DIR=str(tmp_path / "store")) for _ in range(2)]
    assert first.stdout == "\n", first.stderr
    assert all(name in second.stdout for name in ("<forward", "<backward", " f ", "sweep_edges")), second.stdout


@needs_llvmlite
def test_a_compiled_caller_does_not_take_the_tape_in():
    gradient = pijit.grad(lambda x: x[0] * x[1] ** 2)

    def descend(a, b):
        for _ in range(30):
            slopes = gradient([a * 1.0, b + 0.0])
            a, b = a - 0.01 * slopes[0], b - 0.01 * slopes[1]
        return a, b

    compiled = pijit.compile(descend, **FORCED)
    assert [compiled(1.0, 2.0) for _ in range(3)] == [pytest.approx(descend(1.0, 2.0), rel=1e-12)] * 3
    assert pijit.stats(compiled).native_runs


def test_a_result_is_computed_before_the_store_that_follows_it():
    def f(x, fixed):
        for _ in range(3):
            shifted, doubled = x + 1.0, fixed * 2.0
            x[0] = 0.5
            tripled = fixed * 3.0
            fixed[1] = 7.0 + fixed[1]
            x = shifted * x * doubled / tripled
        return x.sum()

    for size in (3, 20):
        check(f, np.linspace(0.1, 0.9, size), np.ones(size))


def test_the_example_finds_the_rates():
    pytest.importorskip("scipy")
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "fit.py"))
    assert example["fit"](example["observe"]()) == pytest.approx([0.3, 0.1, 0.002], rel=0.05)


def carried(x, y, count):
    for _ in range(count):
        x = x * 1.001
    return x + y


def carried_through_calls(x, y, count):
    for n in range(count):
        x = x * 1.001
        if n % 3 == 0:
            x = sum([x])
        elif n % 7 == 0:
            x, y = sorted([x, y], reverse=True)
    return x + y


@needs_llvmlite
@pytest.mark.parametrize("function", [carried, carried_through_calls])
@pytest.mark.parametrize("prelude", [False, True])
def test_a_float_that_the_tape_knows_keeps_its_identity_in_a_compiled_loop(function, prelude):
    def with_new_floats(x, y, count):
        return function(x * 1.0, y * 1.0, count)

    gradient = pijit.grad(with_new_floats if prelude else function, (0, 1), **FORCED)
    for count in (50, 50, 0, 1, 50, 2000, 0, 50):
        assert gradient(2.0, 1.0, count) == pytest.approx((1.001**count, 1.0), rel=1e-12)
    assert pijit.stats(gradient).native_runs
