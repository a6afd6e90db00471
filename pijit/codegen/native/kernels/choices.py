"""Decides from a plan how many lanes its loops have, and where NumPy's own loop would do as well as ours."""

from pijit.arrays import abi, failures
from pijit.arrays.exactness import is_exact
from pijit.arrays.originals import np
from pijit.arrays.steps import Basic, DType, Plan, Reduce, Store, Term
from pijit.codegen.native.kernels import job
from pijit.codegen.native.kernels.loops import vector_bytes
from pijit.codegen.native.kernels.vectors import is_direct

SHORT_ROW = 16  # elements; from here on a call of NumPy's loop for each row pays
_MIDDLE_ROW = 128  # from here on the last, partial vector of a dear function is lost in the work
_LONG_ROW = 2048  # from here on that call is lost in the work, even beside a vector loop of ours
_NEVER = 1 << 62
_FEW_STEPS = 4
_MOST_VECTORS = 8  # of the widest type, in one pass of a loop
_NARROW_IN_NUMPY = (np.sqrt, np.reciprocal)  # its loops have 16 bytes on every processor, and the divider sets the pace
_AS_FAST_SINGLY = (np.add, np.subtract, np.multiply, np.negative, np.square, Basic.COPY, Basic.FILL)


def _widest(plan: Plan, stored: list[DType]) -> int:
    computed = [term.dtype for term in plan.terms if not plan.is_number(term)]
    computed += [dtype for term in plan.steps for dtype in term.wanted]
    return max(dtype.itemsize for dtype in (*computed, *stored))


def usual_width(plan: Plan, stored: list[DType]) -> int:
    """Give the lanes that fill a vector with the widest type. `stored` has the dtypes of the operands."""
    return vector_bytes() // _widest(plan, stored)


def _is_reduced_as_it_is(plan: Plan) -> bool:
    """Whether the driver does without the kernel, but for very short rows."""
    return isinstance(plan.end, Reduce) and not plan.steps and plan.terms[plan.last].dtype == plan.end.dtype


def only_moves(plan: Plan) -> bool:
    is_copy = all(term.function in (Basic.COPY, Basic.FILL) for term in plan.steps)
    return plan.rank > 0 and is_copy and not _is_reduced_as_it_is(plan)


def widths(plan: Plan, stored: list[DType], has_stages: bool) -> list[int]:
    """List the lanes of the vector loops that take turns on a row, from the most."""
    width, found = usual_width(plan, stored), []
    if _is_reduced_as_it_is(plan):
        return [width]
    if len(plan.steps) <= _FEW_STEPS and not has_stages:  # short code is unrolled, until its narrowest type is packed
        dtypes = [*stored, plan.end.dtype] if plan.end else stored  # none, if it only fills with a number
        narrowest = min((dtype.itemsize for dtype in dtypes), default=_widest(plan, stored))
        found = [min(max(vector_bytes() // narrowest, width * (1 + (len(plan.steps) <= 1))), _MOST_VECTORS * width)]
    return list(dict.fromkeys([*found, width, *[width // 4] * (width >= 16)]))


def block(plan: Plan, stored: list[DType], has_formulas: bool) -> int:
    """Give the elements that go through the stages together. Narrow ones come in greater numbers."""
    has_stages = not all(map(is_direct, plan.terms))
    widest = max(_widest(plan, stored) if has_stages else 1, plan.end.dtype.itemsize if plan.end else 1)
    if (
        not has_stages and plan.end and plan.end.dtype.kind in "iu"
    ):  # only the tile is used, and a count takes little time
        return job.BLOCK * job.WIDEST // widest
    return job.BLOCK if has_formulas else job.BLOCK * max(8 // widest, 1)


def _is_lone(plan: Plan, term: Term) -> bool:
    """Whether the ufunc's loop can read the operands and write the result as they are."""
    end = plan.end
    if isinstance(end, Store):
        is_aliased_alike = end.is_out or is_exact(term.function, term.wanted[0])
        if plan.outputs or end.is_masked or end.dtype != term.dtype or not is_aliased_alike:
            return False
        if job.store_mode(plan) == job.UNDOES:
            return False
    elif end is not None or len(plan.outputs) != 1:
        return False
    inputs = [plan.input_of(arg, dtype) for arg, dtype in zip(term.args, term.wanted, strict=True)]
    # The driver converts a real number to any type but complex64.
    return all(given.dtype == given.wanted or (given.axes is None and given.wanted.char != "F") for given in inputs)


def least_dense(plan: Plan, has_formula: bool) -> int:
    """For a lone ufunc, give the length of a dense row from which its own loop does the work; for anything else, 0."""
    if len(plan.steps) != 1 or not plan.rank:
        return 0
    (term,) = plan.steps
    if isinstance(term.function, Basic) or len(term.args) >= job.MOST_LOOP_OPERANDS or not _is_lone(plan, term):
        return 0
    if failures.depends_on_layout(term.function, term.dtype):
        return 0
    if abi.loop_index(term.function, (*term.wanted, term.dtype)) is None:
        return 0
    if has_formula:  # that for `log` of doubles gains too little to repay the copying of an operand with gaps
        return _NEVER if term.function is np.log and term.dtype.itemsize == 8 and not plan.setting.relaxed else 0
    if not is_direct(term):  # the more lanes a loop has, the better short rows are joined, as NumPy joins them
        return _LONG_ROW if term.wanted[0].itemsize == 1 else _MIDDLE_ROW if term.dtype.kind == "f" else SHORT_ROW
    return _NEVER if term.function in _NARROW_IN_NUMPY else _LONG_ROW


def gathers(plan: Plan, stored: list[DType]) -> bool:
    """Whether single elements take so much longer than vectors that an operand with gaps is better copied first."""
    is_dear = any(term.function not in _AS_FAST_SINGLY for term in plan.steps)
    is_dear |= any(dtype.kind == "b" for dtype in stored) and any(term.dtype.kind == "f" for term in plan.steps)
    is_narrow = _widest(plan, stored) < 4 and len(plan.steps) > 1
    return plan.rank > 0 and (is_dear or is_narrow or len(plan.steps) > _FEW_STEPS * len(stored))
