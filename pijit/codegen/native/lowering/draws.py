"""Random numbers from one of NumPy's generators. Every exit comes before the first number is drawn."""

from typing import Any

from pijit.arrays import generators
from pijit.arrays.generators import BINOMIAL, INTEGERS, UNIFORM, UNIT, Choice, Draw, Shuffle
from pijit.arrays.steps import CALL_WORK
from pijit.codegen.native import offsets, symbols
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import primitive, shared
from pijit.codegen.native.lowering import context, sampling, sequences, sharing
from pijit.codegen.native.lowering.jobs.memory import place, put
from pijit.codegen.native.lowering.jobs.setup import new_array
from pijit.codegen.native.lowering.picking import move
from pijit.codegen.native.lowering.references import decref_harmless, has_type
from pijit.codegen.native.primitives import (
    Operand,
    address,
    ask,
    below,
    bits_of,
    c,
    c_math,
    call_at,
    load,
    memory_of,
    real_function,
    require,
    select,
    store,
    unlikely,
    unsigned_remainder,
    word,
)
from pijit.cpython import layout

_WORK = 60  # what a method costs for one number, in instructions
_PYTHON_WORK = 8 * CALL_WORK  # and one that calls NumPy's Python code
_INFINITY = 0x7FF << 52
_BINOMIAL_STATE = symbols.zeros("binomial", generators.BINOMIAL_WORDS)
_NOTHING: tuple[Any, ...] = ()
_exported = primitive(lambda out, name: out.symbol(f"numpy.{name}"))


def _call_method(owner: int, name: str, count: int) -> int:
    context.put(offsets.ARGUMENTS, owner)
    context.put(offsets.ARGUMENTS + 8, address(False))
    answer = c.PyObject_VectorcallMethod(address(name), context.place(offsets.ARGUMENTS), count, 0)
    require(answer)
    decref_harmless(answer)
    return answer


def _bits_in(k: Draw, generator: Operand) -> int:
    """Give the `bitgen_t`, unless another thread is drawing. None can start to, since the region keeps the GIL."""
    owner = ask("borrow", generator)
    if unlikely(sharing.has_company_of_program()):
        lock = word(owner + k.places.lock, "")
        require(has_type(lock, k.places.lock_class))
        require(_call_method(lock, "acquire", 2) == address(True))
        _call_method(lock, "release", 1)
    return owner + k.places.bits


@shared
def polar_normal(legacy: int) -> float:
    """The normal numbers of a `RandomState` come in pairs, of which it keeps one for the next call."""
    if load("i32", legacy + generators.HAS_GAUSS, ""):
        spare = load("f64", legacy + generators.GAUSS, "")
        store("i32", legacy + generators.HAS_GAUSS, 0, "")
        store("f64", legacy + generators.GAUSS, 0.0, "")
        return spare
    x, y, square = 0.0, 0.0, 0.0
    while square >= 1.0 or square == 0.0:
        x = 2.0 * sampling.unit(word(legacy, "")) - 1.0
        y = 2.0 * sampling.unit(word(legacy, "")) - 1.0
        square = x * x + y * y
    factor = real_function("sqrt", -2.0 * c_math("log", square) / square)
    store("i32", legacy + generators.HAS_GAUSS, 1, "")
    store("f64", legacy + generators.GAUSS, factor * x, "")
    return factor * y


def _fill_integers(k: Draw, bits: int, low: int, high: int, count: int, target: int) -> None:
    width = 8 * k.dtype.itemsize
    mask, function = -1 if width == 64 else (1 << width) - 1, _exported(generators.FILL.format(width))
    call_at("i64", function, bits, low & mask, high - 1 - low & mask, count, int(bool(k.places.legacy)), target)


def _variate(k: Draw, bits: int, values: tuple[Any, ...]) -> Any:
    row = k.distribution
    if row is UNIT:
        return sampling.unit(bits)
    if k.is_polar:
        normal = polar_normal(bits + (k.places.legacy - k.places.bits))
        return values[0] + values[1] * normal if values else normal
    if row is INTEGERS:
        _fill_integers(k, bits, values[0], values[1], 1, context.place(offsets.ARGUMENTS))
        return word(context.place(offsets.ARGUMENTS), "")
    if row is BINOMIAL:
        values = (values[1], values[0], memory_of(_BINOMIAL_STATE))
    elif row is UNIFORM:
        values = (values[0], values[1] - values[0])
    return call_at("i64" if row.is_whole else "double", _exported(row.exported), bits, *values)


def _check(k: Draw, values: tuple[Any, ...]) -> None:
    row = k.distribution
    for parameter, value in zip(row.parameters, values):
        if parameter.limits:
            low, high = parameter.limits
            require(below((value if parameter.is_whole else bits_of(value)) - low, high - low + 1))
    if row is UNIFORM:
        require(below(bits_of(values[1] - values[0]), _INFINITY))
    elif row is INTEGERS:
        require(values[0] < values[1])


def array_draw(k: Draw, generator: Operand, *args: Operand) -> float:
    values = _values_at(k, _sources(k, args), 0)
    _check(k, values)
    bits = _bits_in(k, generator)
    context.add_work(CALL_WORK if k.distribution.is_whole else _WORK)
    return _variate(k, bits, values)


def array_draw_integer(k: Draw, generator: Operand, *args: Operand) -> Any:
    if not isinstance(k, Choice):
        return array_draw(k, generator, *args)
    require(_choose(k, _bits_in(k, generator), args, 1, context.place(offsets.ARGUMENTS)))
    return word(context.place(offsets.ARGUMENTS), "")


# Arrays.


def _data(array: int) -> int:
    return word(array + layout.NDARRAY_DATA, "")


def _is_in_c_order(array: int) -> int:
    return load("i32", array + layout.NDARRAY_FLAGS, "") & layout.NDARRAY_C_ORDER


def _run_of(array: int, rank: int) -> tuple[int, int, int]:
    """Give the start, the step and the count of the elements, which a vector or an array in C order has."""
    count = 1
    for axis in range(rank):
        count *= sequences.array_size(array, axis)
    if rank > 1:
        require(_is_in_c_order(array))
    return _data(array), sequences.array_stride(array, 0) if rank == 1 else 8, count


def _sources(k: Draw, args: tuple[Operand, ...]) -> tuple[Any, ...]:
    found = _NOTHING
    for arg, rank in zip(args, k.ranks):
        found = (*found, _run_of(arg.value, rank) if rank else arg.value)
    return found


def _values_at(k: Draw, sources: tuple[Any, ...], index: int) -> tuple[Any, ...]:
    """An array of parameters has the last axes of the result, and so is repeated whole along the others."""
    found = _NOTHING
    for source, rank, parameter in zip(sources, k.ranks, k.distribution.parameters):
        value = source
        if rank:
            at = source[0] + (index if rank == k.rank else unsigned_remainder(index, source[2])) * source[1]
            value = load("i64" if parameter.is_whole else "f64", at, "")
        found = (*found, value)
    return found


def _count(k: Draw, args: tuple[Operand, ...]) -> int:
    count = 1
    for size in args[slice(len(k.ranks), k.count - 1)]:
        count *= size.value
        require(below(size.value, k.most + 1) & below(count, k.most + 1))
    return count


def _result(k: Draw, args: tuple[Operand, ...]) -> int:
    for axis, size in enumerate(args[slice(len(k.ranks), k.count - 1)]):
        put(job.RESULT_SIZES + 8 * axis, size.value)
    result = new_array(address(k.dtype), k.rank, place(job.RESULT_SIZES), 0)
    require(result)
    return result


def _variates(k: Draw, bits: int, args: tuple[Operand, ...]) -> int:
    count, sources, index = _count(k, args), _sources(k, args), 0
    if any(k.ranks):
        require(count != 0)
    while index != (count if any(k.ranks) else 1):
        _check(k, _values_at(k, sources, index))
        index += 1
    result, index = _result(k, args), 0
    target = _data(result)
    if k.distribution is INTEGERS and not any(k.ranks):  # narrow integers share words of the stream
        _fill_integers(k, bits, sources[0], sources[1], count, target)
    else:
        while index != count:
            variate = _variate(k, bits, _values_at(k, sources, index))
            store("i64" if k.distribution.is_whole else "f64", target + 8 * index, variate, "")
            index += 1
    context.add_work(_PYTHON_WORK if any(k.ranks) or k.distribution is INTEGERS else CALL_WORK)
    return result


def _population(k: Draw, args: tuple[Operand, ...]) -> int:
    return sequences.array_size(args[0].value, 0) if k.ranks[0] else args[0].value


def _choose(k: Choice, bits: int, args: tuple[Operand, ...], count: int, target: int) -> int:
    """Draw the indexes. 0 if NumPy has to, and nothing has been drawn."""
    size = _population(k, args)
    context.add_work(_PYTHON_WORK)
    if size <= 0:
        return 0
    if len(k.ranks) > 1:
        weights = args[1].value
        if sequences.array_size(weights, 0) != size or size > k.most:
            return 0
        step = sequences.array_stride(weights, 0)
        return sampling.choose_by_weight(bits, target, count, size, _data(weights), step, k.tolerance)
    if k.replaces:
        call_at("i64", _exported(INTEGERS.exported), bits, 0, size - 1, count, int(bool(k.places.legacy)), target)
        return 1
    if count > size:
        return 0
    if k.places.legacy:
        return 0 if size > k.most else sampling.choose_first(bits, target, count, size, _exported(generators.INTERVAL))
    return sampling.choose_distinct(bits, target, count, size, _exported(generators.BOUNDED))


def _choices(k: Choice, bits: int, args: tuple[Operand, ...]) -> int:
    count = _count(k, args)
    require(count != 0)
    result = _result(k, args)
    indexes = c.malloc(8 * count) if k.ranks[0] else _data(result)
    is_done = indexes != 0 and _choose(k, bits, args, count, indexes)
    if k.ranks[0]:
        source, step, index = _data(args[0].value), sequences.array_stride(args[0].value, 0), 0
        while index != select(is_done, count, 0):
            at = source + word(indexes + 8 * index, "") * step
            move(_data(result) + index * k.dtype.itemsize, at, k.dtype.itemsize)
            index += 1
        c.free(indexes)
    if not is_done:
        decref_harmless(result)
    require(is_done)
    return result


def array_draw_array(k: Draw, generator: Operand, *args: Operand) -> int:
    bits = _bits_in(k, generator)
    return _choices(k, bits, args) if isinstance(k, Choice) else _variates(k, bits, args)


def array_shuffle(k: Shuffle, generator: Operand, array: Operand, *objects: Operand) -> None:
    bits, rank, rows = _bits_in(k, generator), k.ranks[0], sequences.array_size(array.value, 0)
    start, step, count = _run_of(array.value, rank)
    require(below(count - 1, k.most))
    row = k.dtype.itemsize
    for axis in range(1, rank):
        row *= sequences.array_size(array.value, axis)
    context.add_work(CALL_WORK * (rows if rank > 1 else 1))
    sampling.shuffle_rows(bits, start, rows, step if rank == 1 else row, row, _exported(generators.INTERVAL), rank > 1)
