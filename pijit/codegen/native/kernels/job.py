"""How generated code describes one run of a kernel to the driver in `lowering/jobs.py`.

A job has a constant part, which is data in the region, and a part that changes, of which the process has one, and
copies for the jobs that wait for the rest of their chain. Axes are numbered from the innermost.
"""

from dataclasses import dataclass
from typing import NamedTuple

from pijit.arrays import abi, failures
from pijit.arrays.errors import FLAGS
from pijit.arrays.originals import np
from pijit.arrays.steps import MOST_AXES, Axis, Basic, DType, Plan, Reduce, Store, Term
from pijit.cpython.originals import struct

BLOCK = 512  # elements that a kernel with stages, or one that is reduced, does at a time; more if narrow
MOST_OPERANDS, MOST_NUMBERS = 64, 320
WIDEST = 16  # bytes of an element

# The constant part, in words. The role of each operand follows, and then the mask of leaves of each source.
RANK, COUNT, MODE, COST, SCRATCH, THREADS, FIRST, LAST, RESULT_SIZE, IDENTITY, _, SOURCES, AT_ONCE = range(0, 104, 8)
# Of a lone ufunc: its loop, the fewest elements of a dense row for which that is called, and how many inputs it has.
# Each operand of the loop has two words: one of ours, or the complement of a number's index; and the letters of
# the dtype that it has and the one that is wanted.
LOOP, LEAST_DENSE, LOOP_INPUTS, LOOP_OPERANDS = range(104, 136, 8)
MOST_LOOP_OPERANDS = 4
ROLES = LOOP_OPERANDS + 16 * MOST_LOOP_OPERANDS

# Bits of the mode.
STAGED, STORES, UNDOES, REDUCES, ALLOCATES = 1, 2, 4, 8, 16
PAIRWISE = 32  # the order of adding matters
BY_BUFFER = 64  # the pairwise sum starts afresh at each bufferful
IN_ORDER = 128  # the reduction cannot be split
SIGNED_ZEROS = 256  # which zero or NaN is the extreme depends on how NumPy's loop is called
OF_LEAF = 512  # what is reduced is an array that NumPy would iterate over as it is
AS_IS = 1024  # and it need not even be copied
COMPLEX = 2048
MOVES = 4096  # a vector is assigned to a vector, which NumPy does without a copy even if they overlap
QUIET = 8192  # NumPy would report nothing, whatever the flags
DEFERS = 16384  # the flags are no failure, but are left in UNREPORTED
REPEATS = 1 << 15  # a store that NumPy can repeat without an undoing, unless the target is among its operands
LONE = 1 << 16  # a store for which NumPy makes no temporary array
MASKED = 1 << 17  # it writes only the elements that a mask selects
COPIES = 1 << 18  # it assigns an array of the target's dtype
DECIDES = 1 << 19  # `any` or `all` of an array of bools, which ends at the first element that settles it
BY_LOOP = 1 << 20  # it is one ufunc, whose own loop can work on the operands where they are
WHOLE_ROWS = 1 << 21  # NumPy gives its loop a whole row at once, however long
CLONES = 1 << 22  # it only copies one array, with no cast
GATHERS = 1 << 23  # its vector loop is worth copying the operands that have gaps

# A role is the size of an element, and these bits.
ITEM_SIZE = 31
READ, NEW, VIEW, ROLLED = 32, 64, 128, 256
STRICT = 512  # it may not repeat an element
FORWARD = 1024  # it may not run backwards; as a target it may not overlap an operand either, nor be one element
MODEL = 2048  # a new array is made like it, so that even the strides of its axes of length 1 count
REUSES = 4096
STILL = 8192  # the vector loop expects it not to move along a row
UNREAD = 16384  # it only lends its layout

# The part that changes.
PLAN, KERNEL, AXES, TOTAL, OUTER, LENGTH, INNER, UNITS, UNIT_SIZE, NEXT_UNIT, STATUS, TEMPORARY = range(0, 96, 8)
FOLD, FOLD_DATA, IS_REVERSED, RESULT_RANK, MOST_AT_ONCE, PIECES, IN_PLACE, MEMORY, MEMORY_SIZE = range(96, 168, 8)
UNREPORTED, ROW_SUMS, FOLD_MANY, DO_TASKS, FINISH, COPY_BACK, ROWS, TASKS_IN_UNIT = range(168, 232, 8)
TARGET_ROOT = 232  # the array in whose memory a store's target lies
# These are of a run, not of one job.
WAITING, WAITING_COST, FIRST_JOB, JOB_COUNT, LANES, MAY_BE_FRESH = range(240, 288, 8)
OWN_KERNEL = 288  # the generated one, if KERNEL stands in for it
HAS_ALLOCATED = 296  # since the last large run, NumPy has made an array, whose pages may not be mapped yet
SIZES = 320
RESULT_SIZES = SIZES + 8 * MOST_AXES
NUMBERS = RESULT_SIZES + 8 * MOST_AXES
UFUNCS = NUMBERS + WIDEST * MOST_NUMBERS
PARTIALS = UFUNCS + 8 * MOST_NUMBERS
MOST_PIECES = 64
OPERANDS = PARTIALS + WIDEST * MOST_PIECES

# Each operand. The result of a reduction follows the last; an output of rank 0 stands in SCALAR.
ADDRESS, OBJECT, SCALAR, STRIDES = 0, 8, 16, 32
SPARE = SCALAR  # of an output with the role REUSES: the array that it may become
SHIFTS = STRIDES + 8 * MOST_AXES
OPERAND_BYTES = SHIFTS + 8 * MOST_AXES
JOB_BYTES = OPERANDS + OPERAND_BYTES * (MOST_OPERANDS + 1)

# The arguments of one of NumPy's inner loops: the operands' addresses, their steps, and the count.
LOOP_STEPS, LOOP_COUNT = 32, 64

# The processor's floating-point flags; and what a kernel answers if it met a value that it cannot cast.
ALL_FLAGS, REFUSED = sum(FLAGS.values()), 256

_EXACT_LOOPS = (np.maximum, np.minimum, np.fmax, np.fmin, abi.CLIP, np.floor, np.ceil, np.trunc, np.rint, np.sign)
_SLOW = (np.true_divide, np.sqrt, np.reciprocal)


@dataclass
class OperandOrder:
    """Which operand is which: the arrays that are read, the new ones, and for a store the target's old values, the
    copy of them, and its new values."""

    arrays: list[int]  # leaves
    numbers: list[int]
    outputs: range
    old: int
    count: int

    def __init__(self, plan: Plan) -> None:
        self.arrays = [n for n, leaf in enumerate(plan.leaves) if leaf.axes is not None]
        self.numbers = [n for n, leaf in enumerate(plan.leaves) if leaf.axes is None]
        self.outputs = range(len(self.arrays), len(self.arrays) + len(plan.outputs))
        self.old = self.outputs.stop
        self.count = self.old + 3 * isinstance(plan.end, Store)
        if self.count > MOST_OPERANDS or len(self.numbers) > MOST_NUMBERS or plan.rank > MOST_AXES:
            raise OverflowError("a kernel has too many operands or axes")


def dtypes_of(plan: Plan, shape: OperandOrder) -> list[DType]:
    found = [plan.leaves[n].dtype for n in shape.arrays] + [plan.terms[n].dtype for n in plan.outputs]
    return found + ([plan.end.dtype] * 3 if isinstance(plan.end, Store) else [])


def is_still(plan: Plan, leaf: int) -> bool:
    axes = plan.leaves[leaf].axes
    return not axes or axes[-1] is Axis.ONE


def unread_leaves(plan: Plan) -> list[int]:
    read = {arg for term in plan.steps for arg in term.args[: 1 if term.function is Basic.FILL else None]}
    read.update(plan.results)
    return [term.args[0] for n, term in enumerate(plan.terms) if term.function is Basic.LEAF and n not in read]


def decides(plan: Plan) -> bool:
    return isinstance(plan.end, Reduce) and not plan.steps and plan.end.dtype.kind == plan.terms[0].dtype.kind == "b"


def _reduction_mode(plan: Plan, step: Reduce) -> int:
    last, is_real = plan.terms[plan.last], step.dtype.kind in "fc"
    of_leaf, casts = last.function is Basic.LEAF, last.dtype != step.dtype
    pairwise = is_real and step.function is np.add and not plan.setting.relaxed
    return (
        REDUCES
        | PAIRWISE * pairwise
        | BY_BUFFER * (pairwise and (casts or abi.sums_by_buffer()))
        | IN_ORDER * (is_real and step.function is np.multiply)
        | (DECIDES | IN_ORDER) * decides(plan)
        | SIGNED_ZEROS * (is_real and step.function.identity is None)
        | WHOLE_ROWS * (not abi.sums_by_buffer())
        | OF_LEAF * of_leaf
        | AS_IS * (of_leaf and not casts)
        | COMPLEX * (step.dtype.kind == "c")
    )


def _roles(plan: Plan, shape: OperandOrder, calls: list[Term], rolled: list[bool]) -> list[int]:
    roles = [dtype.itemsize for dtype in dtypes_of(plan, shape)]

    def mark(leaves: list[int], bit: int) -> None:
        for leaf in leaves:
            roles[shape.arrays.index(leaf)] |= bit

    mark(shape.arrays, READ)
    mark([leaf for leaf in shape.arrays if is_still(plan, leaf)], STILL)
    mark(unread_leaves(plan), UNREAD)
    mark([leaf for leaf in shape.arrays if plan.leaves[leaf].is_view], VIEW)
    mark([leaf for leaf, is_rolled in zip(shape.arrays, rolled, strict=True) if is_rolled], ROLLED)
    for term in plan.steps:
        if term.function in (Basic.COPY, Basic.FILL) and plan.rank > 1:
            mark(plan.leaves_of(term), STRICT)
        if term.function in (np.power, abi.CLIP) and term.dtype.kind == "f":
            mark(plan.leaves_of(term._replace(args=term.args[1:])), STRICT)
    for term in calls:
        if term.wanted[0].kind in "fc" and term.function not in _EXACT_LOOPS:
            mark(plan.leaves_of(term), FORWARD)
            if isinstance(plan.end, Store) and plan.end.is_out and term is plan.terms[plan.last]:
                roles[shape.old] |= FORWARD
    for term in (plan.terms[index] for index in plan.outputs):
        mark(plan.leaves_of(term) if term.function in (Basic.COPY, Basic.FILL) else [], MODEL)
    last = plan.terms[plan.last]
    if isinstance(plan.end, Reduce) and last.function is Basic.LEAF and plan.rank > 1:
        mark([last.args[0]], STRICT)
    for index, output in zip(shape.outputs, plan.outputs, strict=True):
        roles[index] |= NEW | REUSES * (output in plan.spares)
    return roles


def _sources(plan: Plan, shape: OperandOrder) -> list[int]:
    """Describe the operations that read only leaves. The layout of each temporary follows from theirs."""
    sources = [term for term in plan.steps if all(plan.terms[arg].function is Basic.LEAF for arg in term.args)]
    if not plan.steps:
        sources = [Term(Basic.COPY, (plan.last,), (), plan.terms[plan.last].dtype)]
    masks = [sum({1 << shape.arrays.index(leaf) for leaf in plan.leaves_of(term)}) for term in sources]
    return list(dict.fromkeys(masks))


def store_mode(plan: Plan) -> int:
    """What becomes of a store if there are flags."""
    assert isinstance(plan.end, Store)
    steps = [(term.function, [*map(plan.input_of, term.args, term.wanted)]) for term in plan.steps]
    if all(failures.is_quiet(*step) for step in (*steps, (Basic.COPY, [plan.input_of(plan.last, plan.end.dtype)]))):
        return QUIET
    if plan.is_disposable:
        return 0
    if not plan.is_lone_store:
        return UNDOES
    return DEFERS if plan.end.is_reported and plan.steps else REPEATS


def _store_bits(plan: Plan, step: Store, shape: OperandOrder) -> int:
    assigns = not step.is_out and not plan.steps and not step.is_masked and len(shape.arrays) == 1
    return (
        STORES
        | store_mode(plan)
        | LONE * plan.is_lone_store
        | MASKED * step.is_masked
        | MOVES * (assigns and plan.rank == 1)
        | COPIES * (assigns and plan.terms[plan.last].dtype == step.dtype)
    )


class Traits(NamedTuple):
    """What the driver has to know of the code that was generated for a plan."""

    calls: list[Term]  # the terms that NumPy's loops compute
    scratch: int  # bytes
    at_once: int  # elements, if it has stages or is reduced
    least_dense: int  # 0 unless it is a lone ufunc that its own loop may do
    gathers: bool


def _cost(plan: Plan, roles: list[int], calls: list[Term]) -> int:
    """Estimate the picoseconds that an element takes. Too high a figure would start threads that do not pay."""
    sizes = [role & ITEM_SIZE for role in roles if not role & UNREAD]
    inexact = [term.dtype for term in calls if term.function not in _EXACT_LOOPS]
    dear = sum((300 if dtype.kind == "f" else 50) * dtype.itemsize for dtype in inexact)
    dear += sum(50 * term.dtype.itemsize for term in plan.steps if term.function in _SLOW)
    if plan.is_lone:  # memory sets the pace, and NumPy's loop may have wide vectors
        return max(20 * sum(sizes[: -2 if isinstance(plan.end, Store) else None]), 20) + dear // 2
    cheap = 50 * len(plan.steps) + 200 * isinstance(plan.end, Reduce) + 100
    cheap += 400 * sum(term.function in _EXACT_LOOPS for term in calls)
    widest = max(term.dtype.itemsize for term in plan.terms if not plan.is_number(term))
    return 20 * sum(sizes) + cheap * min(widest, 4) // 4 + dear


def _clones(plan: Plan, shape: OperandOrder) -> bool:
    if isinstance(plan.end, Reduce) or plan.mask is not None or len(plan.outputs) + bool(plan.end) != 1:
        return False
    is_copy = all(term.function is Basic.COPY for term in plan.steps) and shape.arrays == [0] and not is_still(plan, 0)
    return is_copy and len({*dtypes_of(plan, shape), *(term.dtype for term in plan.terms)}) == 1


def _loop_words(plan: Plan, shape: OperandOrder, least_dense: int) -> list[int]:
    words = []
    if least_dense:
        (term,) = plan.steps
        assert isinstance(term.function, np.ufunc)
        words = [abi.loop_index(term.function, (*term.wanted, term.dtype)) or 0, least_dense, len(term.args)]
        for arg, dtype in zip(term.args, term.wanted, strict=True):
            leaf = plan.terms[arg].args[0]
            index = shape.arrays.index(leaf) if leaf in shape.arrays else ~shape.numbers.index(leaf)
            words += [index, ord(plan.terms[arg].dtype.char) << 8 | ord(dtype.char)]
        words.append(shape.count - 1)
    return words + [0] * ((ROLES - LOOP) // 8 - len(words))


def constant_part(plan: Plan, traits: Traits, rolled: list[bool]) -> bytes:
    shape, end, calls = OperandOrder(plan), plan.end, traits.calls
    roles, sources = _roles(plan, shape, calls, rolled), _sources(plan, shape)
    mode = STAGED * bool(calls) | ALLOCATES * bool(plan.outputs)
    mode |= BY_LOOP * bool(traits.least_dense) | GATHERS * traits.gathers | CLONES * _clones(plan, shape)
    mode |= _store_bits(plan, end, shape) if isinstance(end, Store) else _reduction_mode(plan, end) if end else 0
    reduction = [0] * 5
    if isinstance(end, Reduce):
        identity = struct.unpack("2q", end.identity.tobytes().ljust(WIDEST, b"\0"))
        reduction = [plan.rank - end.axes.stop, plan.rank - end.axes.start, end.dtype.itemsize, *identity]
    words = [
        plan.rank,
        shape.count,
        mode,
        _cost(plan, roles, calls),
        traits.scratch + traits.gathers * sum(BLOCK * (role & ITEM_SIZE) for role in roles if role & READ),
        1 if decides(plan) else plan.setting.threads or 0,
        *reduction,
        len(sources),
        traits.at_once,
        *_loop_words(plan, shape, traits.least_dense),
    ]
    return struct.pack(f"{len(words) + len(roles) + len(sources)}q", *words, *roles, *sources)
