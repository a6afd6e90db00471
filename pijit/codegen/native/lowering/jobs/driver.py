"""Runs a job that has been prepared, or has it wait for the rest of its chain, and judges the flags."""

from pijit.arrays import abi, errors
from pijit.codegen.native.kernels import job
from pijit.codegen.native.kernels.choices import SHORT_ROW
from pijit.codegen.native.language import seldom, shared
from pijit.codegen.native.lowering.array_shelf import shelve_array
from pijit.codegen.native.lowering.jobs.crew import thread_count
from pijit.codegen.native.lowering.jobs.memory import FLAGS, SCRATCH, constant, get, has, place, put, size
from pijit.codegen.native.lowering.jobs.reductions import may_divide_row
from pijit.codegen.native.lowering.jobs.setup import release_outputs
from pijit.codegen.native.lowering.jobs.substitutes import choose_substitute
from pijit.codegen.native.lowering.jobs.threads import UNIT, spread_jobs, state_in, tasks
from pijit.codegen.native.lowering.jobs.tiles import UNLIMITED, raised
from pijit.codegen.native.lowering.references import decref_harmless
from pijit.codegen.native.primitives import address, below, c, call_at, select, to_word, unsigned_quotient, word

_LONG = 100_000_000  # picoseconds, from which other Python threads may run
_FEW = 64  # elements; below this, choosing another kernel would take longer than it saves
_FEWEST_ROWS = 16  # with fewer, a chain would leave threads idle


@shared
def error_state(offset: int) -> int:
    """A word of NumPy's current error state."""
    slot = place(job.STATUS)
    c.PyContextVar_Get(address(abi.ERROR_STATE), 0, slot)
    found = word(word(word(slot, "") + abi.CAPSULE_POINTER) + offset)
    decref_harmless(word(slot, ""))
    return found


def is_reported(flags: int) -> bool:
    modes, wanted = error_state(abi.STATE_MODES), job.REFUSED
    for name, flag in errors.FLAGS.items():
        wanted |= select(modes >> abi.MODE_SHIFTS[name] & 7, flag, 0)
    return flags & wanted != 0


def _cost() -> int:
    return get(job.TOTAL) * constant(job.COST)


def is_long() -> bool:
    return _cost() + get(job.WAITING_COST) > _LONG


def start_chain() -> None:
    """Begin a chain of jobs, and forget any that an exit has left waiting."""
    put(job.WAITING, 0)
    put(job.WAITING_COST, 0)


def _has_memory(wanted: int) -> bool:
    """Try to get so much scratch memory for the region's thread, which keeps it from job to job."""
    if get(job.MEMORY_SIZE) < wanted:
        c.free(get(job.MEMORY))
        put(job.MEMORY, c.malloc(wanted))
        put(job.MEMORY_SIZE, select(get(job.MEMORY), wanted, 0))
    return get(job.MEMORY) != 0


def _run_small() -> int:
    put(job.PIECES, 1)
    state = state_in(get(job.MEMORY))
    call_at("i64", get(job.DO_TASKS), state, 0, tasks())
    return word(state + FLAGS, "") | raised()


@seldom
def run_alone(cost: int) -> int:
    """The flags of all threads."""
    put(job.PIECES, 1)
    is_one_row = has(job.REDUCES) and get(job.OUTER) * get(job.INNER) == 1 and may_divide_row()
    if is_one_row and get(job.LENGTH) > job.BLOCK * job.MOST_PIECES and thread_count(cost) > 1:
        put(job.PIECES, job.MOST_PIECES)
    put(job.TASKS_IN_UNIT, 1)
    flags = spread_jobs(place(0), 1, tasks(), cost) if get(job.TOTAL) else 0
    if not has(job.REDUCES) or (get(job.TOTAL) and get(job.PIECES) == 1):
        return flags
    state = state_in(get(job.MEMORY))
    call_at("i64", get(job.FINISH), state)
    return flags | word(state + FLAGS, "") | raised()


def _joins_chain(may_wait: int) -> bool:
    if get(job.WAITING):
        return get(job.ROWS) == get(job.JOB_BYTES + job.ROWS)
    return may_wait != 0 and get(job.ROWS) >= _FEWEST_ROWS and get(job.TOTAL) > 4 * UNIT


def _wait() -> None:
    put(job.PIECES, 1)
    put(job.TASKS_IN_UNIT, unsigned_quotient(tasks(), get(job.ROWS)))
    put(job.WAITING, get(job.WAITING) + 1)
    put(job.WAITING_COST, get(job.WAITING_COST) + _cost())
    c.memcpy(place(get(job.WAITING) * job.JOB_BYTES), place(0), job.JOB_BYTES)


def _run_chain() -> int:
    flags = spread_jobs(place(job.JOB_BYTES), get(job.WAITING), get(job.JOB_BYTES + job.ROWS), get(job.WAITING_COST))
    start_chain()
    return flags


@seldom
def run_large(shares: int, may_wait: int) -> int:
    """The flags, with those of the jobs that have waited."""
    joins = _joins_chain(may_wait)
    if joins:
        _wait()
        if may_wait:
            return 0
    thread = c.PyEval_SaveThread() if shares else 0
    flags = _run_chain() if get(job.WAITING) else 0
    flags |= 0 if joins else run_alone(_cost())
    if shares:
        c.PyEval_RestoreThread(thread)
    return flags


@shared
def run_any(shares: int, may_wait: int) -> int:
    is_small = below(get(job.TOTAL) - 1, 2 * UNIT) and not is_long() and not get(job.WAITING)
    return _run_small() if is_small else run_large(shares, may_wait)


@shared
def run_job(shares: int, may_wait: int) -> int:
    """0 if NumPy has to do the work after all; nothing has changed then. Other threads may run if it `shares`."""
    put(job.UNREPORTED, 0)
    if has(job.COPIES) and not get(job.TOTAL):  # it may have been done already, and so must not fail
        return 1
    uses_buffers = has(job.PAIRWISE) and get(job.LENGTH) > 1 and has(job.BY_BUFFER | job.OF_LEAF)
    failed = to_word(
        not _has_memory(SCRATCH + constant(job.SCRATCH) + 64)
        or (uses_buffers and error_state(abi.STATE_BUFFER_SIZE) != abi.BUFFER_SIZE)
    )
    if not failed:
        put(job.MOST_AT_ONCE, select(has(job.STAGED), constant(job.AT_ONCE), UNLIMITED))
        if get(job.TOTAL) >= _FEW and has(job.BY_LOOP | job.GATHERS | job.CLONES) and size(0) >= SHORT_ROW:
            choose_substitute()
        flags = run_any(shares, may_wait)
        failed = to_word(flags and not has(job.QUIET) and is_reported(flags))
        if failed and has(job.DEFERS):
            put(job.UNREPORTED, flags)
            failed = 0
        if get(job.TEMPORARY) and failed == get(job.IN_PLACE):  # undo, or finish
            put(job.KERNEL, get(job.COPY_BACK))
            put(job.MOST_AT_ONCE, UNLIMITED)
            run_any(shares, 0)
    if get(job.TEMPORARY) and not shelve_array(get(job.TEMPORARY)):
        decref_harmless(get(job.TEMPORARY))
    if failed:
        release_outputs(constant(job.COUNT) + 1)
    return 1 - failed
