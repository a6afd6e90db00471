"""Sizes and views of arrays, and the calls of kernels and of NumPy's own routines."""

from typing import Any, NamedTuple

from pijit.arrays import abi
from pijit.arrays.classes import storage_of
from pijit.arrays.originals import np
from pijit.arrays.steps import CALL_WORK, Axis, DType, Plan, Reduce, Routine, Rows, Store
from pijit.codegen.native import offsets
from pijit.codegen.native.function import Value
from pijit.codegen.native.kernels import job
from pijit.codegen.native.kernels.folds import fold_for
from pijit.codegen.native.kernels.loops import address_of
from pijit.codegen.native.kernels.tile import Kernel
from pijit.codegen.native.language import call, primitive, shared
from pijit.codegen.native.lowering import array_shelf, context, picking, plain, sequences, sharing, solving
from pijit.codegen.native.lowering.calls import shielded_call
from pijit.codegen.native.lowering.jobs import driver
from pijit.codegen.native.lowering.jobs.memory import get, operand, place, put
from pijit.codegen.native.lowering.jobs.reductions import finish_reduction, reduce_tasks
from pijit.codegen.native.lowering.jobs.setup import new_array, prepare_job
from pijit.codegen.native.lowering.jobs.stores import prepare_store
from pijit.codegen.native.lowering.jobs.sums import SUMS
from pijit.codegen.native.lowering.jobs.tiles import compute
from pijit.codegen.native.lowering.references import decref_harmless, require_nothing_doomed
from pijit.codegen.native.lowering.values import is_kind
from pijit.codegen.native.primitives import (
    Object,
    Operand,
    address,
    ask,
    c,
    entry_of,
    load,
    require,
    select,
    store,
    to_word,
    unlikely,
    word,
)
from pijit.cpython import layout
from pijit.cpython.originals import operator
from pijit.graph.kinds import ADDRESS, TUPLE, Kind, Rep

_FLOAT64 = np.dtype(np.float64)
_CONCATENATE = abi.implementation(np.concatenate)


def size_same(a: int, b: int) -> None:
    require(a == b)


def size_broadcast(a: int, b: int) -> int:
    require((a == b) | (a == 1) | (b == 1))
    return select(a == 1, b, a)


def size_dense(k: int, *words: int) -> None:
    rank = len(words) >> 1
    for axis in reversed(range(rank)):
        require((words[axis] > 0) & (words[rank + axis] == k))
        k *= words[axis]


def array_has_flag(array: Object, k: int) -> bool:
    return load("u32", array + layout.NDARRAY_FLAGS) & k != 0


def slice_start(size: int, start: int, stop: int, step: int) -> int:
    return sequences.span(size, start, stop, step)[0]


def slice_length(size: int, start: int, stop: int, step: int) -> int:
    return sequences.span(size, start, stop, step)[1]


def buffer_offset(start: int, index: int, stride: int) -> int:
    return start + index * stride


def buffer_window(root: Operand, *words: int) -> Any:
    return (root.value, *words)


def items_all_of_kind(sequence: Object, k: Kind) -> None:
    index = sequences.list_length(sequence)
    while index:
        index -= 1
        require(is_kind(word(plain.items_of(sequence) + 8 * index, "item"), k))


def array_pack(k: Rows, *items: float) -> int:
    for axis, size in enumerate(k.sizes):
        context.put(offsets.ARGUMENTS + 8 * axis, size)
    made = new_array(address(_FLOAT64), len(k.sizes), context.place(offsets.ARGUMENTS), 0)
    require(made)
    for index, item in enumerate(items):
        store("f64", word(made + layout.NDARRAY_DATA) + 8 * index, item, "buffer")
    return made


# Kernels.


class _Compiled(NamedTuple):
    entry: Value
    constants: Value
    ufuncs: list[Any]
    shape: job.OperandOrder


@primitive
def _compile(out: Any, plan: Plan, args: tuple[Any, ...]) -> _Compiled:
    table = out.table  # asked first, since that ends the recording of a template before the module has changed
    kernel = Kernel(out.module, plan)
    calls = plan.steps if kernel.least_dense else kernel.traits.calls
    windows = [(args[leaf], len(plan.leaves[leaf].axes or ())) for leaf in kernel.shape.arrays]
    rolled = [array.kind is ADDRESS and len(array.value) > 2 + 2 * rank for array, rank in windows]
    data = job.constant_part(plan, kernel.traits, rolled)
    constants = out.value("i64", f"add {table.descriptor(out.module, bytes(6) + data)}, 8")
    return _Compiled(address_of(kernel.symbol_name), constants, [term.function for term in calls], kernel.shape)


_fold_for = primitive(lambda out, step: fold_for(out.module, step))


def data_of(array: Operand) -> int:
    """Give the address of the first element of an array or a window."""
    return array.value[1] if array.kind is ADDRESS else word(array.value + layout.NDARRAY_DATA)


def root_of(array: Operand) -> int:
    return array.value[0] if array.kind is ADDRESS else array.value


def size_and_stride(array: Operand, rank: int, axis: int) -> tuple[int, int]:
    if array.kind is ADDRESS:
        return array.value[2 + axis], array.value[2 + rank + axis]
    return sequences.array_size(array.value, axis), sequences.array_stride(array.value, axis)


def _describe(index: int, array: Operand, axes: tuple[Axis, ...], rank: int) -> None:
    put(operand(index) + job.ADDRESS, data_of(array))
    for inner in range(rank):
        axis, step = len(axes) - 1 - inner, 0
        if axis >= 0 and axes[axis] is not Axis.ONE:
            own, step = size_and_stride(array, len(axes), axis)
            step = step if axes[axis] is Axis.SAME else select(own == 1, 0, step)
        put(operand(index) + job.STRIDES + 8 * inner, step)
        if array.kind is ADDRESS and len(array.value) > 2 + 2 * len(axes):
            put(operand(index) + job.SHIFTS + 8 * inner, array.value[2 + 2 * rank + axis])


def _put_number(index: int, number: Operand) -> None:
    at = place(job.NUMBERS + job.WIDEST * index)
    if number.kind.rep is Rep.PAIR:
        store("f64", at, number.value[0], "")
        store("f64", at + 8, number.value[1], "")
    else:
        store("f64" if number.kind.rep is Rep.REAL else "i64", at, number.value, "")


def _describe_reduction(step: Reduce, index: int, sizes: tuple[Operand, ...]) -> None:
    loop = 8 * abi.loop_index(step.function, (step.dtype, step.dtype, step.dtype))  # type: ignore[operator]
    put(job.FOLD, word(word(address(step.function) + abi.UFUNC_LOOPS) + loop))
    put(job.FOLD_DATA, word(word(address(step.function) + abi.UFUNC_LOOP_DATA) + loop))
    put(job.ROW_SUMS, entry_of(SUMS[step.dtype.char]) if step.function is np.add and step.dtype.kind == "f" else 0)
    put(job.FOLD_MANY, _fold_for(step))
    put(job.FINISH, entry_of(finish_reduction))
    put(operand(index) + job.OBJECT, address(step.dtype))
    put(job.RESULT_RANK, step.result_rank)
    position = job.RESULT_SIZES
    for axis, size in enumerate(sizes):
        if step.keepdims or axis not in step.axes:
            put(position, 1 if axis in step.axes else size.value)
            position += 8


def array_kernel(k: Plan, *args: Operand) -> Any:
    """Run a kernel, and give where its results stand in the job."""
    kernel, stores = _compile(k, args), isinstance(k.end, Store)
    shape, first = kernel.shape, len(k.leaves) + stores
    sizes, objects = args[slice(first, first + k.rank)], args[slice(first + k.rank, None)]
    put(job.PLAN, kernel.constants)
    put(job.KERNEL, kernel.entry)
    for inner, size in enumerate(reversed(sizes)):
        put(job.SIZES + 8 * inner, size.value)
    for index, leaf in enumerate(shape.arrays):
        _describe(index, args[leaf], k.leaves[leaf].axes, k.rank)
    for index, leaf in enumerate(shape.numbers):
        _put_number(index, args[leaf])
    for index, ufunc in enumerate(kernel.ufuncs):
        put(job.UFUNCS + 8 * index, address(ufunc))
    for index, term in zip(shape.outputs, k.outputs):
        put(operand(index) + job.OBJECT, address(k.terms[term].dtype))
        if term in k.spares:
            put(operand(index) + job.SPARE, args[k.spares[term]].value)
    if isinstance(k.end, Store):
        target = args[first - 1]
        _describe(shape.old, target, (Axis.SAME,) * k.rank, k.rank)
        put(job.TARGET_ROOT, root_of(target))
    elif k.end is not None:
        _describe_reduction(k.end, shape.count, sizes)
    put(job.DO_TASKS, entry_of(reduce_tasks if isinstance(k.end, Reduce) else compute))
    require(prepare_job(entry_of(prepare_store) if stores else 0))
    if not k.follows:
        driver.start_chain()
    shares = to_word(unlikely(driver.is_long()) and sharing.has_company())
    if unlikely(shares):
        sharing.begin(objects)
    succeeded = driver.run_job(shares, k.is_followed)
    if unlikely(shares):
        sharing.end(objects)
    require(succeeded)
    context.add_work(CALL_WORK + (len(k.steps) + bool(k.end)) * (get(job.TOTAL) >> 5))  # what is saved, at least
    return (shape.outputs.start,)


def array_kernel_store(k: Plan, *args: Operand) -> Any:
    return array_kernel(k, *args)


def array_unreported() -> int:
    return get(job.UNREPORTED)


def array_output(kernel: Any, k: int) -> int:
    return get(operand(kernel[0] + k) + job.OBJECT)


def array_product_output(product: Any) -> int:
    return array_output(product, 0)


def array_result(kernel: Any, k: tuple[int, DType]) -> Any:
    at = place(operand(kernel[0] + k[0]) + job.SCALAR)
    if k[1].kind == "c":
        return load("f64", at, ""), load("f64", at + 8, "")
    value = load(storage_of(k[1]), at, "")
    if k[1] == np.uint64:
        require(value >= 0)
    return value != 0 if k[1].kind == "b" else value


def array_settled() -> None:
    require_nothing_doomed()


# NumPy's own routines.


@shared
def call_strictly(function: int, count: int, keywords: int) -> int:
    """What NumPy would report it raises instead. Null, perhaps with no error, if the user wants to hear of more."""
    if driver.error_state(abi.STATE_MODES) >> abi.MODE_SHIFTS["under"] & 7:
        return 0
    token = c.PyContextVar_Set(address(abi.ERROR_STATE), address(abi.RAISING_STATE))
    if not token:
        return 0
    result = shielded_call(function, count, keywords)
    c.PyErr_Clear()
    c.PyContextVar_Reset(address(abi.ERROR_STATE), token)
    decref_harmless(token)
    return result


_pick = primitive(lambda out, function, width, *arrays: call(out, function, *map(out.borrow, arrays), width))


@primitive
def _shortcut(out: Any, k: Routine, args: tuple[Operand, ...]) -> Any:
    """Pick a quicker lowering for a copy or a subscript whose operands are all arrays; None if there is none."""
    operands = args[: k.count]
    if k.function is np.ndarray.copy and k.count == 1 and operands[0].kind.test == "ndarray":
        return picking.copy_of
    if k.function not in (operator.getitem, operator.setitem) or any(arg.kind.test != "ndarray" for arg in operands):
        return None
    (element, rank), (index, index_rank) = (arg.kind.detail for arg in operands[:2])
    if not index_rank or (
        k.function is operator.setitem and (index_rank, operands[2].kind.detail) != (rank, (element, 1))
    ):
        return None
    return picking.SHORTCUTS.get((k.function, index.detail.char))


def _checked(result: int) -> int:
    if not result:
        require(not c.PyErr_Occurred())
    return result


def _without_numpy(k: Routine, args: tuple[Operand, ...]) -> int:
    """Do a routine's work on small arrays, or give 0."""
    if k.function is _CONCATENATE and args[0].kind is TUPLE:
        return _checked(picking.join_vectors(args[0].value))
    if k.function is np.ndarray.copy:
        return _checked(picking.copy_in_order(args[0].value))
    loop = solving.loop_for(k.function, args)
    if loop is None or k.keywords:
        return 0
    return _checked(solving.solve(address(k.function), 8 * loop, k.count, args[0].value, args[k.count - 1].value))


def array_call(k: Routine, *args: Operand) -> int:
    objects, shortcut = args[slice(k.count, None)], _shortcut(k, args)
    context.add_work(CALL_WORK)
    if shortcut:
        result = _pick(shortcut, args[0].kind.detail[0].detail.itemsize, *args[slice(k.count)])
        if result:
            return result
        require(not c.PyErr_Occurred())
    result = _without_numpy(k, args)
    if result:
        return result
    for index in range(k.count):
        context.put(offsets.ARGUMENTS + 8 * index, ask("borrow", args[index]))
    is_reshaping = k.function in (np.ndarray.reshape, np.ndarray.ravel)
    if not (
        is_reshaping and load("i32", context.get(offsets.ARGUMENTS) + layout.NDARRAY_FLAGS, "") & layout.NDARRAY_C_ORDER
    ):
        array_shelf.make_room()
    sharing.begin(objects)  # NumPy decides for itself when to let others run, even a thread that C has just started
    call_it, keywords = call_strictly if k.may_warn else shielded_call, address(k.keywords) if k.keywords else 0
    result = call_it(address(k.function), k.count - len(k.keywords), keywords)
    sharing.end(objects)
    require(result)
    return result


def array_call_store(k: Routine, *args: Operand) -> int:
    return array_call(k, *args)
