"""A ufunc's inner loop for doubles, on single floats.

NumPy's own are called in the region, which exits if there is anything to report. Those of other libraries are called
by a builtin, which takes small arrays too, and reports errors as NumPy does.
"""

from typing import Any

from pijit.arrays import abi, errors
from pijit.arrays.originals import np
from pijit.arrays.steps import Loop
from pijit.codegen.native import array_symbols
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import seldom, shared
from pijit.codegen.native.lowering import arithmetic, values
from pijit.codegen.native.lowering.jobs import driver, tiles
from pijit.codegen.native.lowering.jobs.memory import place
from pijit.codegen.native.lowering.picking import count_from
from pijit.codegen.native.lowering.references import has_type, incref
from pijit.codegen.native.lowering.sequences import array_size
from pijit.codegen.native.primitives import (
    Constants,
    Object,
    address,
    below,
    c,
    call_at,
    entry_of,
    load,
    memory_of,
    on_stack,
    real_function,
    real_of,
    require,
    select,
    set_word,
    store,
    unlikely,
    word,
)
from pijit.cpython import layout
from pijit.graph.kinds import SCALARS

_FUNCTION, _BUILTIN = 8, 32  # the latter follows the `PyMethodDef`
_MOST_WITH_GIL = 500  # elements; for more, NumPy lets other threads run
_SIZES = Constants("one_element", [1] + [0] * (abi.MOST_LOOP_INPUTS + 1))  # the count, and then the strides
_DOUBLE, _ANY_FLAG = np.dtype(np.float64).num, sum(errors.FLAGS.values())


def _loop_for_doubles(ufunc: int, operands: int) -> int:
    """Give its offset among the loops. Capture has seen that there is one."""
    types, offset, index = word(ufunc + abi.UFUNC_TYPES), 0, 0
    while index != operands:
        if load("u8", types + index) == _DOUBLE:
            index += 1
        else:
            types, offset, index = types + operands, offset + 8, 0
    return offset


def _raised() -> int:
    return c.fetestexcept(_ANY_FLAG) & _ANY_FLAG


@seldom
def report_flags(ufunc: int, flags: int) -> int:
    c.feclearexcept(_ANY_FLAG)
    raised = 0
    for name, flag in errors.FLAGS.items():
        raised |= select(flags & flag, errors.NUMPY_FLAGS[name], 0)
    return call_at("i32", word(memory_of(array_symbols.GIVE_ERRORS)), word(ufunc + abi.UFUNC_NAME), raised)


def _has_shape_of(array: int, model: int) -> bool:
    rank, axis = load("i32", model + layout.NDARRAY_RANK, ""), 0
    if load("i32", array + layout.NDARRAY_RANK, "") != rank:
        return False
    while axis != rank and array_size(array, axis) == array_size(model, axis):
        axis += 1
    return axis == rank


def _like(model: int) -> int:
    """Make a new array. It is not from the shelf, which belongs to a region."""
    dtype, shape = incref(word(model + layout.NDARRAY_DTYPE, "")), word(model + layout.NDARRAY_SHAPE, "")
    function, rank = word(memory_of(array_symbols.NEW_FROM_DESCR)), load("i32", model + layout.NDARRAY_RANK, "")
    return call_at("i64", function, address(np.ndarray), dtype, rank, shape, 0, 0, 0, 0)


@shared
def call_inner_loop(unused: int, args: int, count: int) -> int:
    """The arguments are the ufunc and its floats or arrays. NumPy is asked unless those are small, dense and alike."""
    places, steps = on_stack(abi.MOST_LOOP_INPUTS + 1), on_stack(abi.MOST_LOOP_INPUTS + 1)
    size, number, ufunc, last, offset, model = on_stack(1), on_stack(1), word(args, ""), 8 * count - 8, 0, 0
    while offset != last:
        given = word(args + offset + 8, "")
        at, step = given + layout.FLOAT_VALUE, 0
        if not has_type(given, float):
            model = select(model, model, given)
            if not (below(count_from(given, 0) - 1, _MOST_WITH_GIL) and _has_shape_of(given, model)):
                return c.PyObject_Vectorcall(ufunc, args + 8, count - 1, 0)
            at, step = word(given + layout.NDARRAY_DATA, ""), 8
        set_word(places + offset, at, "")
        set_word(steps + offset, step, "")
        offset += 8
    result = _like(model) if model else 0
    if model and not result:
        return 0
    set_word(size, count_from(model, 0) if model else 1, "")
    set_word(places + last, word(result + layout.NDARRAY_DATA, "") if model else number, "")
    set_word(steps + last, select(model, 8, 0), "")
    loop, data = _loop_for_doubles(ufunc, count), word(ufunc + abi.UFUNC_LOOP_DATA, "")
    if unlikely(_raised()):
        c.feclearexcept(_ANY_FLAG)
    function = word(word(ufunc + abi.UFUNC_LOOPS, "") + loop, "")
    call_at("i64", function, places, size, steps, word(data + loop, "") if data else 0)
    flags = _raised()
    if unlikely(c.PyErr_Occurred() or (flags and report_flags(ufunc, flags) < 0)):
        c.Py_DecRef(result)
        return 0
    return result if model else values.box(SCALARS[np.float64], real_of(word(number, "")))


def _operand(index: int) -> int:
    """Loops take another way where their operands lie close together."""
    return place(job.NUMBERS + 128 * index)


@shared
def run_own_loop(ufunc: int, offset: int, count: int, stride: int) -> int:
    """Give 0 if NumPy would have something to report. The operands stand among a job's numbers, and then the result."""
    places, strides, index = on_stack(abi.MOST_LOOP_INPUTS + 1), on_stack(abi.MOST_LOOP_INPUTS + 1), 0
    while index <= count:
        set_word(places + 8 * index, _operand(index), "")
        set_word(strides + 8 * index, select(index == count, stride, 0), "")
        index += 1
    function, data = word(word(ufunc + abi.UFUNC_LOOPS, "") + offset, ""), word(ufunc + abi.UFUNC_LOOP_DATA, "")
    data = word(data + offset, "") if data else 0
    call_at("i64", function, places, memory_of(_SIZES), strides, data)
    if not tiles.raised():  # looking takes as long as most loops, so they are not looked at beforehand
        return 1
    c.feclearexcept(_ANY_FLAG)
    call_at("i64", function, places, memory_of(_SIZES), strides, data)
    flags = tiles.raised()
    c.feclearexcept(_ANY_FLAG)
    return 0 if flags and driver.is_reported(flags) else 1


def array_loop(k: Loop, *reals: float) -> Any:
    for index, real in enumerate(reals):
        store("f64", _operand(index), real, "")
    require(run_own_loop(address(k.function), 8 * k.index, len(reals), k.stride))
    result = _operand(len(reals))
    return load("u8", result, "") != 0 if k.dtype.kind == "b" else load("f64", result, "")


def scalar_underflowing(result: float, a: float, b: float, k: str) -> float:
    if unlikely(real_function("fabs", result) < 1e-300) and not driver.is_reported(errors.FLAGS["under"]):
        return result
    return arithmetic.scalar_quiet(result, a, b, k)


@seldom
def make_loop_caller() -> int:
    definition = memory_of(array_symbols.LOOP_CALLER)
    set_word(definition + _FUNCTION, entry_of(call_inner_loop), "")
    set_word(definition + _BUILTIN, c.PyCFunction_NewEx(definition, 0, 0), "")
    return word(definition + _BUILTIN, "")


def array_loop_caller(k: object) -> Object:
    if unlikely(not word(memory_of(array_symbols.LOOP_CALLER) + _BUILTIN, "")):
        require(make_loop_caller())
    return word(memory_of(array_symbols.LOOP_CALLER) + _BUILTIN, "")
