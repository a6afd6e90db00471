"""Works through one job or a chain of them, on several threads if there is much to do.

The work is cut into units that do not depend on each other, so the number of threads changes no bit. A unit of a chain
is some rows, which go through all its jobs while they are in the cache. The threads last only for the run, so there is
nothing for `fork` to lose.
"""

import mmap
from typing import Any

from pijit.codegen.native import symbols
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import primitive, seldom
from pijit.codegen.native.lowering import system
from pijit.codegen.native.lowering.jobs import crew
from pijit.codegen.native.lowering.jobs.memory import (
    FLAGS,
    IS_GATHERED,
    JOB,
    OWN_UNITS,
    PARTS,
    constant,
    get,
    has,
    least,
    operand,
    place,
    put,
    role,
    use_job_of,
)
from pijit.codegen.native.lowering.jobs.reductions import columns_at_once
from pijit.codegen.native.lowering.jobs.tiles import clear_flags, divided_up, note_flags, raised
from pijit.codegen.native.primitives import (
    c,
    call_at,
    entry_of,
    memory_of,
    select,
    set_word,
    unsigned_quotient,
    unsigned_remainder,
    word,
)
from pijit.platform import cores

_COST_OF_A_UNIT = 25_000_000  # picoseconds; beside so much work, a system call to count page faults is lost
_IDLE_UNITS = 2  # without page faults, after which a thread stops counting them
_UNITS_FOR_EACH = 8
UNIT = 16_384  # elements; those of a few arrays fit the second-level cache
HANDLES = symbols.zeros("threads", crew.MOST_THREADS)


@primitive
def _atomic(out: Any, operation: str, target: Any, value: Any) -> Any:
    pointer = out.value("ptr", f"inttoptr {target} to ptr")
    return out.value("i64", f"atomicrmw {operation} {pointer}, i64 {getattr(value, 'text', value)} seq_cst")


def tasks() -> int:
    """How many things there are that can be done apart."""
    if not has(job.REDUCES):
        return get(job.TOTAL)
    if get(job.INNER) > 1:
        return get(job.OUTER) * divided_up(get(job.INNER), columns_at_once())
    return get(job.OUTER) * get(job.PIECES)


def _populate(start: int, stop: int) -> None:
    """Have the pages of these tasks' new elements mapped by one call, which costs half as much as a fault for each."""
    each, index = unsigned_quotient(get(job.TOTAL), tasks()), 0
    while index != constant(job.COUNT):
        width, first = role(index) & job.ITEM_SIZE, get(operand(index) + job.ADDRESS)
        low, high = first + start * each * width & -mmap.PAGESIZE, first + stop * each * width
        if role(index) & job.NEW and high - low > 4 * mmap.PAGESIZE:
            system.map_in_advance(low, high - low)
        index += 1


@seldom
def do_unit(state: int, start: int, stop: int, is_fresh: int) -> None:
    use_job_of(state)
    start, stop = start * get(job.TASKS_IN_UNIT), stop * get(job.TASKS_IN_UNIT)
    if system.COUNTS_FAULTS and is_fresh:
        _populate(start, stop)
    call_at("i64", get(job.DO_TASKS), state, start, stop)
    note_flags(state, raised())


def _aligned(memory: int) -> int:
    return memory + 63 & ~63


def state_in(memory: int) -> int:
    state = _aligned(memory)
    set_word(state + FLAGS, 0, "")
    set_word(state + IS_GATHERED, 0, "")
    set_word(state + JOB, place(0), "")
    clear_flags()
    return state


@seldom
def work_on_units(memory: int) -> int:
    """Take pieces of the job and do them, until none is left.

    Units that are taken one after the other lie in different lanes, so that threads do not share a huge page. Memory is
    taken to be fresh for as long as each unit has had page faults.
    """
    state, each = state_in(memory), get(job.UNIT_SIZE)
    lane = divided_up(divided_up(get(job.UNITS), each), get(job.LANES))
    may_be_fresh, before, faults = get(job.MAY_BE_FRESH), 0, 0
    ticket, done = _atomic("add", place(job.NEXT_UNIT), 1), 0
    while ticket < lane * get(job.LANES):
        start = (unsigned_remainder(ticket, get(job.LANES)) * lane + unsigned_quotient(ticket, get(job.LANES))) * each
        if system.COUNTS_FAULTS and may_be_fresh:
            before, faults = faults, system.page_faults(state + PARTS)
            may_be_fresh = select(faults == before, may_be_fresh - 1, _IDLE_UNITS)
        index = select(start < get(job.UNITS), 0, get(job.JOB_COUNT))
        while index != get(job.JOB_COUNT):
            set_word(state + JOB, get(job.FIRST_JOB) + index * job.JOB_BYTES, "")
            do_unit(state, start, least(start + each, get(job.UNITS)), (before != 0) & (faults > before + 1))
            index += 1
        done += select(start < get(job.UNITS), least(each, get(job.UNITS) - start), 0)
        ticket = _atomic("add", place(job.NEXT_UNIT), 1)
    set_word(state + OWN_UNITS, done, "")
    return word(state + FLAGS, "")


@seldom
def help_with_units(unused: int) -> int:
    """Do a helper thread's share of a job.

    Its memory is not from Python, whose allocator takes the GIL under `tracemalloc`.
    """
    memory = c.malloc(get(job.MEMORY_SIZE))
    flags = work_on_units(memory) if memory else 0
    c.free(memory)
    return flags


def _work_together(threads: int) -> int:
    handles, started, began = memory_of(HANDLES), 0, system.nanoseconds(cores.WALL_CLOCK)
    while started != threads - 1 and system.start_thread(handles + 8 * started, entry_of(help_with_units)):
        started += 1
    before = system.nanoseconds(cores.THREAD_CLOCK)
    flags = work_on_units(get(job.MEMORY))
    busy = system.nanoseconds(cores.THREAD_CLOCK) - before
    while started:
        started -= 1
        flags |= system.join_thread(handles + 8 * started)
    crew.judge_threads(began, busy, word(_aligned(get(job.MEMORY)) + OWN_UNITS, ""), get(job.UNITS))
    return flags


@seldom
def spread_jobs(first: int, count: int, units: int, cost: int) -> int:
    """The flags of all threads."""
    threads, most, modes, index = least(crew.thread_count(cost), units), 0, 0, 0
    while index != count:
        other = first + index * job.JOB_BYTES
        most = select(word(other + job.TOTAL, "") > most, word(other + job.TOTAL, ""), most)
        modes, index = modes | word(word(other + job.PLAN, "") + job.MODE), index + 1
    modes &= select(get(job.HAS_ALLOCATED), -1, ~job.ALLOCATES)
    put(job.HAS_ALLOCATED, 0)
    pieces = divided_up(most, UNIT)
    if count == 1:  # the cache gains nothing from units
        pieces = least(pieces, select(modes & job.ALLOCATES, unsigned_quotient(cost, _COST_OF_A_UNIT), 0) + 1)
    pieces = select((threads > 1) & (pieces < threads * _UNITS_FOR_EACH), threads * _UNITS_FOR_EACH, pieces)
    put(job.FIRST_JOB, first)
    put(job.JOB_COUNT, count)
    put(job.MAY_BE_FRESH, select(modes & job.ALLOCATES and pieces > _IDLE_UNITS, _IDLE_UNITS, 0))
    put(job.UNITS, units)
    put(job.UNIT_SIZE, divided_up(units, pieces))
    put(job.LANES, threads)
    put(job.NEXT_UNIT, 0)
    return _work_together(threads) if threads > 1 else work_on_units(get(job.MEMORY))
